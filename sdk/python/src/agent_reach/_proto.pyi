# Made by sdk/python/generate.py from proto/. Do not edit.
# ruff: noqa
# fmt: off
from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer as _Messages
from google.protobuf.internal.containers import RepeatedScalarFieldContainer as _Scalars
from google.protobuf.message import Message as _Message
from google.protobuf.timestamp_pb2 import Timestamp

_Request = TypeVar("_Request", bound=_Message)
_Response = TypeVar("_Response", bound=_Message)

class Rpc(Generic[_Request, _Response]):
    path: str
    request: type[_Request]
    response: type[_Response]
    verb: str
    route: str
    document_field: str
    event_oneof: str

CHOICES: dict[str, dict[int, str]]

class Json(_Message):
    text: str
    def __init__(self, *, text: str | bytes | None = ...) -> None: ...

class Error(_Message):
    code: str
    message: str
    details: Json
    def __init__(self, *, code: str | bytes | None = ..., message: str | bytes | None = ..., details: Json | None = ...) -> None: ...

class RetryPolicy(_Message):
    max_retries: int
    backoff: int
    backoff_base_ms: int
    backoff_multiplier: float
    def __init__(self, *, max_retries: int | None = ..., backoff: int | None = ..., backoff_base_ms: int | None = ..., backoff_multiplier: float | None = ...) -> None: ...

class Routing(_Message):
    semantic_weight: float
    constraint_weight: float
    min_score: float
    def __init__(self, *, semantic_weight: float | None = ..., constraint_weight: float | None = ..., min_score: float | None = ...) -> None: ...

class Progress(_Message):
    note: str
    data: Json
    def __init__(self, *, note: str | bytes | None = ..., data: Json | None = ...) -> None: ...

class Team(_Message):
    agents: _Messages[TeamAgent]
    roles: Mapping[str, Any]
    graphs: _Scalars[str]
    def __init__(self, *, agents: Iterable[TeamAgent] | None = ..., roles: Mapping[str, Any] | None = ..., graphs: Iterable[str] | None = ...) -> None: ...

class TeamRole(_Message):
    command: Json
    def __init__(self, *, command: Json | None = ...) -> None: ...

class TeamAgent(_Message):
    card: str
    command: Json
    def __init__(self, *, card: str | bytes | None = ..., command: Json | None = ...) -> None: ...

class AgentConfig(_Message):
    agent: AgentSection
    protocol: ProtocolSection
    routing: RoutingSection
    observability: ObservabilitySection
    def __init__(self, *, agent: AgentSection | None = ..., protocol: ProtocolSection | None = ..., routing: RoutingSection | None = ..., observability: ObservabilitySection | None = ...) -> None: ...

class AgentSection(_Message):
    id: str
    registry_url: str
    heartbeat_interval_ms: int
    heartbeat_timeout_ms: int
    max_task_concurrency: int
    drain_timeout_ms: int
    suspend_after_ms: int
    def __init__(self, *, id: str | bytes | None = ..., registry_url: str | bytes | None = ..., heartbeat_interval_ms: int | None = ..., heartbeat_timeout_ms: int | None = ..., max_task_concurrency: int | None = ..., drain_timeout_ms: int | None = ..., suspend_after_ms: int | None = ...) -> None: ...

class ProtocolSection(_Message):
    transport: str
    request_timeout_ms: int
    retry: RetryPolicy
    def __init__(self, *, transport: str | bytes | None = ..., request_timeout_ms: int | None = ..., retry: RetryPolicy | None = ...) -> None: ...

class RoutingSection(_Message):
    semantic_weight: float
    constraint_weight: float
    min_score: float
    max_hops: int
    def __init__(self, *, semantic_weight: float | None = ..., constraint_weight: float | None = ..., min_score: float | None = ..., max_hops: int | None = ...) -> None: ...

class ObservabilitySection(_Message):
    enable_tracing: bool
    metrics_port: int
    log_level: str
    def __init__(self, *, enable_tracing: bool | None = ..., metrics_port: int | None = ..., log_level: str | bytes | None = ...) -> None: ...

class Request(_Message):
    req_id: str
    type: str
    to: str
    payload: Json
    status: int
    response_payload: Json
    created_at: Timestamp
    expires_at: Timestamp
    decided_by: str
    decided_at: Timestamp
    reason: str
    bound_epoch: int
    revises: str
    delivery: int
    trace_id: str
    parent_span_id: str
    answer_schema: Json
    edits: str
    asker_epoch: int
    answer_id: str
    def __init__(self, *, req_id: str | bytes | None = ..., type: str | bytes | None = ..., to: str | bytes | None = ..., payload: Json | None = ..., status: int | None = ..., response_payload: Json | None = ..., created_at: Timestamp | None = ..., expires_at: Timestamp | None = ..., decided_by: str | bytes | None = ..., decided_at: Timestamp | None = ..., reason: str | bytes | None = ..., bound_epoch: int | None = ..., revises: str | bytes | None = ..., delivery: int | None = ..., trace_id: str | bytes | None = ..., parent_span_id: str | bytes | None = ..., answer_schema: Json | None = ..., edits: str | bytes | None = ..., asker_epoch: int | None = ..., answer_id: str | bytes | None = ...) -> None: ...

class CreateRequestRequest(_Message):
    type: str
    to: str
    payload: Json
    expires_in_ms: int
    idempotency_key: str
    bound: bool
    revises: str
    trace_id: str
    answer_schema: Json
    parent_context: str
    def __init__(self, *, type: str | bytes | None = ..., to: str | bytes | None = ..., payload: Json | None = ..., expires_in_ms: int | None = ..., idempotency_key: str | bytes | None = ..., bound: bool | None = ..., revises: str | bytes | None = ..., trace_id: str | bytes | None = ..., answer_schema: Json | None = ..., parent_context: str | bytes | None = ...) -> None: ...

class ListRequestsRequest(_Message):
    to: str
    type: str
    status: int
    page_size: int
    page_token: str
    trace_id: str
    newest_first: bool
    omit_payloads: bool
    def __init__(self, *, to: str | bytes | None = ..., type: str | bytes | None = ..., status: int | None = ..., page_size: int | None = ..., page_token: str | bytes | None = ..., trace_id: str | bytes | None = ..., newest_first: bool | None = ..., omit_payloads: bool | None = ...) -> None: ...

class ListRequestsResponse(_Message):
    requests: _Messages[Request]
    next_page_token: str
    def __init__(self, *, requests: Iterable[Request] | None = ..., next_page_token: str | bytes | None = ...) -> None: ...

class WatchRequestsRequest(_Message):
    to: str
    type: str
    status: int
    after_revision: int
    def __init__(self, *, to: str | bytes | None = ..., type: str | bytes | None = ..., status: int | None = ..., after_revision: int | None = ...) -> None: ...

class WatchRequestsResponse(_Message):
    revision: int
    requests: _Messages[Request]
    keepalive: bool
    def __init__(self, *, revision: int | None = ..., requests: Iterable[Request] | None = ..., keepalive: bool | None = ...) -> None: ...

class GetRequestRequest(_Message):
    req_id: str
    wait_ms: int
    def __init__(self, *, req_id: str | bytes | None = ..., wait_ms: int | None = ...) -> None: ...

class RespondRequest(_Message):
    req_id: str
    decision: int
    payload: Json
    answer_id: str
    def __init__(self, *, req_id: str | bytes | None = ..., decision: int | None = ..., payload: Json | None = ..., answer_id: str | bytes | None = ...) -> None: ...

class CancelRequestRequest(_Message):
    req_id: str
    def __init__(self, *, req_id: str | bytes | None = ...) -> None: ...

class GetPendingRequest(_Message):
    omit_payloads: bool
    def __init__(self, *, omit_payloads: bool | None = ...) -> None: ...

class GetPendingResponse(_Message):
    requests: _Messages[Request]
    block: str
    def __init__(self, *, requests: Iterable[Request] | None = ..., block: str | bytes | None = ...) -> None: ...

class SendMessageRequest(_Message):
    to: str
    content: Json
    idempotency_key: str
    def __init__(self, *, to: str | bytes | None = ..., content: Json | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

class SendMessageResponse(_Message):
    receipts: _Messages[Receipt]
    delivery: int
    def __init__(self, *, receipts: Iterable[Receipt] | None = ..., delivery: int | None = ...) -> None: ...

class Receipt(_Message):
    to: str
    id: str
    delivery: int
    def __init__(self, *, to: str | bytes | None = ..., id: str | bytes | None = ..., delivery: int | None = ...) -> None: ...

class InboxMessage(_Message):
    id: str
    type: str
    content: Json
    req_id: str
    status: int
    created_at: Timestamp
    def __init__(self, *, id: str | bytes | None = ..., type: str | bytes | None = ..., content: Json | None = ..., req_id: str | bytes | None = ..., status: int | None = ..., created_at: Timestamp | None = ...) -> None: ...

class ReadInboxRequest(_Message):
    wait_ms: int
    page_size: int
    page_token: str
    def __init__(self, *, wait_ms: int | None = ..., page_size: int | None = ..., page_token: str | bytes | None = ...) -> None: ...

class ReadInboxResponse(_Message):
    messages: _Messages[InboxMessage]
    next_page_token: str
    def __init__(self, *, messages: Iterable[InboxMessage] | None = ..., next_page_token: str | bytes | None = ...) -> None: ...

class AckMessagesRequest(_Message):
    ids: _Scalars[str]
    def __init__(self, *, ids: Iterable[str] | None = ...) -> None: ...

class AckMessagesResponse(_Message):
    acknowledged: int
    def __init__(self, *, acknowledged: int | None = ...) -> None: ...

CREATE_REQUEST: Rpc[CreateRequestRequest, Request]

LIST_REQUESTS: Rpc[ListRequestsRequest, ListRequestsResponse]

WATCH_REQUESTS: Rpc[WatchRequestsRequest, WatchRequestsResponse]

GET_REQUEST: Rpc[GetRequestRequest, Request]

RESPOND: Rpc[RespondRequest, Request]

CANCEL_REQUEST: Rpc[CancelRequestRequest, Request]

GET_PENDING: Rpc[GetPendingRequest, GetPendingResponse]

SEND_MESSAGE: Rpc[SendMessageRequest, SendMessageResponse]

READ_INBOX: Rpc[ReadInboxRequest, ReadInboxResponse]

ACK_MESSAGES: Rpc[AckMessagesRequest, AckMessagesResponse]

class JournalEntry(_Message):
    kind: int
    name: str
    state: int
    attempt: int
    result: Json
    error: Error
    started_at: Timestamp
    finished_at: Timestamp
    id: str
    due_at: Timestamp
    req_id: str
    request: Request
    call: NestedCall
    order: int
    replayed: bool
    kept: bool
    def __init__(self, *, kind: int | None = ..., name: str | bytes | None = ..., state: int | None = ..., attempt: int | None = ..., result: Json | None = ..., error: Error | None = ..., started_at: Timestamp | None = ..., finished_at: Timestamp | None = ..., id: str | bytes | None = ..., due_at: Timestamp | None = ..., req_id: str | bytes | None = ..., request: Request | None = ..., call: NestedCall | None = ..., order: int | None = ..., replayed: bool | None = ..., kept: bool | None = ...) -> None: ...

class NestedCall(_Message):
    idempotency_key: str
    agent_id: str
    attempts: int
    guarded: bool
    def __init__(self, *, idempotency_key: str | bytes | None = ..., agent_id: str | bytes | None = ..., attempts: int | None = ..., guarded: bool | None = ...) -> None: ...

class Card(_Message):
    agent_id: str
    role: str
    max_task_concurrency: int
    skills: _Messages[Skill]
    def __init__(self, *, agent_id: str | bytes | None = ..., role: str | bytes | None = ..., max_task_concurrency: int | None = ..., skills: Iterable[Skill] | None = ...) -> None: ...

class Skill(_Message):
    name: str
    description: str
    examples: _Scalars[str]
    input_schema: Json
    output_schema: Json
    delivery: int
    requires_approval: str
    timeout_ms: int
    max_duration_ms: int
    fill_defaults: bool
    suspend_after_ms: int
    concurrency: Concurrency
    rate: Rate
    def __init__(self, *, name: str | bytes | None = ..., description: str | bytes | None = ..., examples: Iterable[str] | None = ..., input_schema: Json | None = ..., output_schema: Json | None = ..., delivery: int | None = ..., requires_approval: str | bytes | None = ..., timeout_ms: int | None = ..., max_duration_ms: int | None = ..., fill_defaults: bool | None = ..., suspend_after_ms: int | None = ..., concurrency: Concurrency | None = ..., rate: Rate | None = ...) -> None: ...

class Concurrency(_Message):
    limit: int
    by: str
    def __init__(self, *, limit: int | None = ..., by: str | bytes | None = ...) -> None: ...

class Rate(_Message):
    limit: int
    per_ms: int
    by: str
    name: str
    def __init__(self, *, limit: int | None = ..., per_ms: int | None = ..., by: str | bytes | None = ..., name: str | bytes | None = ...) -> None: ...

class Agent(_Message):
    agent_id: str
    role: str
    status: int
    skills: _Messages[Skill]
    max_task_concurrency: int
    epoch: int
    slots_in_use: int
    slots_stuck: int
    updated_at: Timestamp
    def __init__(self, *, agent_id: str | bytes | None = ..., role: str | bytes | None = ..., status: int | None = ..., skills: Iterable[Skill] | None = ..., max_task_concurrency: int | None = ..., epoch: int | None = ..., slots_in_use: int | None = ..., slots_stuck: int | None = ..., updated_at: Timestamp | None = ...) -> None: ...

class ListAgentsRequest(_Message):
    page_size: int
    page_token: str
    def __init__(self, *, page_size: int | None = ..., page_token: str | bytes | None = ...) -> None: ...

class ListAgentsResponse(_Message):
    agents: _Messages[Agent]
    next_page_token: str
    def __init__(self, *, agents: Iterable[Agent] | None = ..., next_page_token: str | bytes | None = ...) -> None: ...

class GetAgentRequest(_Message):
    agent_id: str
    def __init__(self, *, agent_id: str | bytes | None = ...) -> None: ...

class RemoveAgentRequest(_Message):
    agent_id: str
    def __init__(self, *, agent_id: str | bytes | None = ...) -> None: ...

class WatchAgentsRequest(_Message):
    after_revision: int
    def __init__(self, *, after_revision: int | None = ...) -> None: ...

class WatchAgentsResponse(_Message):
    revision: int
    snapshot: bool
    agents: _Messages[Agent]
    removed: _Scalars[str]
    keepalive: bool
    def __init__(self, *, revision: int | None = ..., snapshot: bool | None = ..., agents: Iterable[Agent] | None = ..., removed: Iterable[str] | None = ..., keepalive: bool | None = ...) -> None: ...

class Member(_Message):
    name: str
    status: int
    def __init__(self, *, name: str | bytes | None = ..., status: int | None = ...) -> None: ...

class ListMembersRequest(_Message):
    page_size: int
    page_token: str
    def __init__(self, *, page_size: int | None = ..., page_token: str | bytes | None = ...) -> None: ...

class ListMembersResponse(_Message):
    members: _Messages[Member]
    next_page_token: str
    def __init__(self, *, members: Iterable[Member] | None = ..., next_page_token: str | bytes | None = ...) -> None: ...

class AddMemberRequest(_Message):
    name: str
    idempotency_key: str
    def __init__(self, *, name: str | bytes | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

class GetIdentityRequest(_Message):
    def __init__(self) -> None: ...

class Identity(_Message):
    name: str
    team: str
    role: str
    groups: _Scalars[str]
    prefix: bool
    uses_tokens: bool
    expires_at: Timestamp
    now: Timestamp
    def __init__(self, *, name: str | bytes | None = ..., team: str | bytes | None = ..., role: str | bytes | None = ..., groups: Iterable[str] | None = ..., prefix: bool | None = ..., uses_tokens: bool | None = ..., expires_at: Timestamp | None = ..., now: Timestamp | None = ...) -> None: ...

class RevokeTokenRequest(_Message):
    token: str
    name: str
    idempotency_key: str
    def __init__(self, *, token: str | bytes | None = ..., name: str | bytes | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

class Revocation(_Message):
    name: str
    revoked_at: Timestamp
    def __init__(self, *, name: str | bytes | None = ..., revoked_at: Timestamp | None = ...) -> None: ...

LIST_AGENTS: Rpc[ListAgentsRequest, ListAgentsResponse]

GET_AGENT: Rpc[GetAgentRequest, Agent]

REMOVE_AGENT: Rpc[RemoveAgentRequest, Agent]

WATCH_AGENTS: Rpc[WatchAgentsRequest, WatchAgentsResponse]

LIST_MEMBERS: Rpc[ListMembersRequest, ListMembersResponse]

ADD_MEMBER: Rpc[AddMemberRequest, Member]

GET_IDENTITY: Rpc[GetIdentityRequest, Identity]

REVOKE_TOKEN: Rpc[RevokeTokenRequest, Revocation]

class Chunk(_Message):
    data: Json
    skill: str
    idempotency_key: str
    def __init__(self, *, data: Json | None = ..., skill: str | bytes | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

class Reset(_Message):
    after: int
    def __init__(self, *, after: int | None = ...) -> None: ...

class UsageGroup(_Message):
    name: str
    usage: Json
    steps: _Messages[UsageStep]
    def __init__(self, *, name: str | bytes | None = ..., usage: Json | None = ..., steps: Iterable[UsageStep] | None = ...) -> None: ...

class UsageStep(_Message):
    start: Timestamp
    usage: Json
    def __init__(self, *, start: Timestamp | None = ..., usage: Json | None = ...) -> None: ...

class CallRequest(_Message):
    reach: CallHeader
    to: str
    intent: str
    payload: Json
    idempotency_key: str
    priority: int
    strategy: int
    routing: Routing
    parent: Parent
    wait: bool
    labels: Mapping[str, Any]
    budget: Json
    after_id: int
    nested: bool
    skip_chunks: bool
    def __init__(self, *, reach: CallHeader | None = ..., to: str | bytes | None = ..., intent: str | bytes | None = ..., payload: Json | None = ..., idempotency_key: str | bytes | None = ..., priority: int | None = ..., strategy: int | None = ..., routing: Routing | None = ..., parent: Parent | None = ..., wait: bool | None = ..., labels: Mapping[str, Any] | None = ..., budget: Json | None = ..., after_id: int | None = ..., nested: bool | None = ..., skip_chunks: bool | None = ...) -> None: ...

class CallHeader(_Message):
    version: str
    trace_id: str
    span_id: str
    parent_span_id: str
    max_hops: int
    timeout_ms: int
    max_duration_ms: int
    queue_timeout_ms: int
    retry_policy: RetryPolicy
    def __init__(self, *, version: str | bytes | None = ..., trace_id: str | bytes | None = ..., span_id: str | bytes | None = ..., parent_span_id: str | bytes | None = ..., max_hops: int | None = ..., timeout_ms: int | None = ..., max_duration_ms: int | None = ..., queue_timeout_ms: int | None = ..., retry_policy: RetryPolicy | None = ...) -> None: ...

class Parent(_Message):
    context: str
    occurrence: int
    step_id: str
    def __init__(self, *, context: str | bytes | None = ..., occurrence: int | None = ..., step_id: str | bytes | None = ...) -> None: ...

class CallResponse(_Message):
    result: Json
    skill: str
    agent_id: str
    attempts: int
    deduplicated: bool
    trace_id: str
    state: int
    error: Error
    idempotency_key: str
    route: Candidate
    reason: str
    unreceived: _Messages[Json]
    usage: Json
    labels: Mapping[str, Any]
    budget: Json
    created_at: Timestamp
    finished_at: Timestamp
    progress: Progress
    req_id: str
    def __init__(self, *, result: Json | None = ..., skill: str | bytes | None = ..., agent_id: str | bytes | None = ..., attempts: int | None = ..., deduplicated: bool | None = ..., trace_id: str | bytes | None = ..., state: int | None = ..., error: Error | None = ..., idempotency_key: str | bytes | None = ..., route: Candidate | None = ..., reason: str | bytes | None = ..., unreceived: Iterable[Json] | None = ..., usage: Json | None = ..., labels: Mapping[str, Any] | None = ..., budget: Json | None = ..., created_at: Timestamp | None = ..., finished_at: Timestamp | None = ..., progress: Progress | None = ..., req_id: str | bytes | None = ...) -> None: ...

class CallEvent(_Message):
    id: int
    started: Started
    progress: Progress
    waiting: str
    response: CallResponse
    error: Error
    keepalive: bool
    only_waits: bool
    chunk: Chunk
    reset: Reset
    event_id: int
    def __init__(self, *, id: int | None = ..., started: Started | None = ..., progress: Progress | None = ..., waiting: str | bytes | None = ..., response: CallResponse | None = ..., error: Error | None = ..., keepalive: bool | None = ..., only_waits: bool | None = ..., chunk: Chunk | None = ..., reset: Reset | None = ..., event_id: int | None = ...) -> None: ...

class Started(_Message):
    agent_id: str
    skill: str
    attempt: int
    def __init__(self, *, agent_id: str | bytes | None = ..., skill: str | bytes | None = ..., attempt: int | None = ...) -> None: ...

class CallBatchRequest(_Message):
    calls: _Messages[BatchCall]
    hang_ups: _Scalars[int]
    def __init__(self, *, calls: Iterable[BatchCall] | None = ..., hang_ups: Iterable[int] | None = ...) -> None: ...

class BatchCall(_Message):
    id: int
    call: CallRequest
    watch: bool
    def __init__(self, *, id: int | None = ..., call: CallRequest | None = ..., watch: bool | None = ...) -> None: ...

class CallBatchResponse(_Message):
    events: _Messages[CallEvent]
    def __init__(self, *, events: Iterable[CallEvent] | None = ...) -> None: ...

class GetCallRequest(_Message):
    idempotency_key: str
    wait_ms: int
    def __init__(self, *, idempotency_key: str | bytes | None = ..., wait_ms: int | None = ...) -> None: ...

class CancelCallRequest(_Message):
    idempotency_key: str
    def __init__(self, *, idempotency_key: str | bytes | None = ...) -> None: ...

class SendToCallRequest(_Message):
    key: str
    data: Json
    idempotency_key: str
    def __init__(self, *, key: str | bytes | None = ..., data: Json | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

class SendToCallResponse(_Message):
    deduplicated: bool
    def __init__(self, *, deduplicated: bool | None = ...) -> None: ...

class GetJournalRequest(_Message):
    idempotency_key: str
    page_size: int
    page_token: str
    def __init__(self, *, idempotency_key: str | bytes | None = ..., page_size: int | None = ..., page_token: str | bytes | None = ...) -> None: ...

class GetJournalResponse(_Message):
    entries: _Messages[JournalEntry]
    next_page_token: str
    def __init__(self, *, entries: Iterable[JournalEntry] | None = ..., next_page_token: str | bytes | None = ...) -> None: ...

class WatchCallRequest(_Message):
    idempotency_key: str
    after_id: int
    nested: bool
    progress: bool
    stored_only: bool
    def __init__(self, *, idempotency_key: str | bytes | None = ..., after_id: int | None = ..., nested: bool | None = ..., progress: bool | None = ..., stored_only: bool | None = ...) -> None: ...

class WatchCallResponse(_Message):
    id: int
    chunk: Chunk
    reset: Reset
    end: CallResponse
    progress: Progress
    keepalive: bool
    def __init__(self, *, id: int | None = ..., chunk: Chunk | None = ..., reset: Reset | None = ..., end: CallResponse | None = ..., progress: Progress | None = ..., keepalive: bool | None = ...) -> None: ...

class CreateWatchLinkRequest(_Message):
    idempotency_key: str
    expires_in_ms: int
    nested: bool
    def __init__(self, *, idempotency_key: str | bytes | None = ..., expires_in_ms: int | None = ..., nested: bool | None = ...) -> None: ...

class WatchLink(_Message):
    path: str
    expires_at: Timestamp
    def __init__(self, *, path: str | bytes | None = ..., expires_at: Timestamp | None = ...) -> None: ...

class WatchByLinkRequest(_Message):
    link: str
    after_id: int
    def __init__(self, *, link: str | bytes | None = ..., after_id: int | None = ...) -> None: ...

class ListCallsRequest(_Message):
    page_size: int
    page_token: str
    state: int
    agent_id: str
    skill: str
    label: _Scalars[str]
    since: str
    def __init__(self, *, page_size: int | None = ..., page_token: str | bytes | None = ..., state: int | None = ..., agent_id: str | bytes | None = ..., skill: str | bytes | None = ..., label: Iterable[str] | None = ..., since: str | bytes | None = ...) -> None: ...

class ListCallsResponse(_Message):
    calls: _Messages[CallResponse]
    next_page_token: str
    def __init__(self, *, calls: Iterable[CallResponse] | None = ..., next_page_token: str | bytes | None = ...) -> None: ...

class GetUsageRequest(_Message):
    by: str
    since: str
    step_ms: int
    def __init__(self, *, by: str | bytes | None = ..., since: str | bytes | None = ..., step_ms: int | None = ...) -> None: ...

class GetUsageResponse(_Message):
    groups: _Messages[UsageGroup]
    total: Json
    def __init__(self, *, groups: Iterable[UsageGroup] | None = ..., total: Json | None = ...) -> None: ...

class RouteRequest(_Message):
    intent: str
    payload: Json
    to: str
    routing: Routing
    def __init__(self, *, intent: str | bytes | None = ..., payload: Json | None = ..., to: str | bytes | None = ..., routing: Routing | None = ...) -> None: ...

class RouteResponse(_Message):
    chosen: Chosen
    candidates: _Messages[Candidate]
    error: Error
    def __init__(self, *, chosen: Chosen | None = ..., candidates: Iterable[Candidate] | None = ..., error: Error | None = ...) -> None: ...

class Chosen(_Message):
    skill: str
    agent_id: str
    def __init__(self, *, skill: str | bytes | None = ..., agent_id: str | bytes | None = ...) -> None: ...

class Candidate(_Message):
    skill: str
    semantic: float
    constraint: float
    score: float
    verdict: int
    reason: str
    description: str
    input_schema: Json
    def __init__(self, *, skill: str | bytes | None = ..., semantic: float | None = ..., constraint: float | None = ..., score: float | None = ..., verdict: int | None = ..., reason: str | bytes | None = ..., description: str | bytes | None = ..., input_schema: Json | None = ...) -> None: ...

ROUTE: Rpc[RouteRequest, RouteResponse]

CALL: Rpc[CallRequest, CallResponse]

STREAM_CALL: Rpc[CallRequest, CallEvent]

CALL_BATCH: Rpc[CallBatchRequest, CallBatchResponse]

GET_CALL: Rpc[GetCallRequest, CallResponse]

CANCEL_CALL: Rpc[CancelCallRequest, CallResponse]

SEND_TO_CALL: Rpc[SendToCallRequest, SendToCallResponse]

GET_JOURNAL: Rpc[GetJournalRequest, GetJournalResponse]

WATCH_CALL: Rpc[WatchCallRequest, WatchCallResponse]

CREATE_WATCH_LINK: Rpc[CreateWatchLinkRequest, WatchLink]

WATCH_BY_LINK: Rpc[WatchByLinkRequest, WatchCallResponse]

LIST_CALLS: Rpc[ListCallsRequest, ListCallsResponse]

GET_USAGE: Rpc[GetUsageRequest, GetUsageResponse]

class ConnectRequest(_Message):
    hello: Hello
    started: _Scalars[str]
    progress: _Messages[AttemptProgress]
    lending: _Messages[Lending]
    results: _Messages[AttemptResult]
    bids: _Messages[Bid]
    drain: bool
    goodbye: Goodbye
    confirm: int
    entries: _Messages[EntryRequest]
    output: _Messages[Output]
    def __init__(self, *, hello: Hello | None = ..., started: Iterable[str] | None = ..., progress: Iterable[AttemptProgress] | None = ..., lending: Iterable[Lending] | None = ..., results: Iterable[AttemptResult] | None = ..., bids: Iterable[Bid] | None = ..., drain: bool | None = ..., goodbye: Goodbye | None = ..., confirm: int | None = ..., entries: Iterable[EntryRequest] | None = ..., output: Iterable[Output] | None = ...) -> None: ...

class Output(_Message):
    attempt_id: str
    number: int
    step_id: str
    chunk: Json
    usage: Json
    def __init__(self, *, attempt_id: str | bytes | None = ..., number: int | None = ..., step_id: str | bytes | None = ..., chunk: Json | None = ..., usage: Json | None = ...) -> None: ...

class OutputAck(_Message):
    attempt_id: str
    number: int
    def __init__(self, *, attempt_id: str | bytes | None = ..., number: int | None = ...) -> None: ...

class Hello(_Message):
    card: Card
    process_id: str
    epoch: int
    held: _Scalars[str]
    heartbeat_interval_ms: int
    heartbeat_timeout_ms: int
    draining: bool
    stream_number: int
    def __init__(self, *, card: Card | None = ..., process_id: str | bytes | None = ..., epoch: int | None = ..., held: Iterable[str] | None = ..., heartbeat_interval_ms: int | None = ..., heartbeat_timeout_ms: int | None = ..., draining: bool | None = ..., stream_number: int | None = ...) -> None: ...

class AttemptProgress(_Message):
    attempt_id: str
    note: str
    data: Json
    def __init__(self, *, attempt_id: str | bytes | None = ..., note: str | bytes | None = ..., data: Json | None = ...) -> None: ...

class Lending(_Message):
    attempt_id: str
    waiting: bool
    step_running: bool
    def __init__(self, *, attempt_id: str | bytes | None = ..., waiting: bool | None = ..., step_running: bool | None = ...) -> None: ...

class EntryRequest(_Message):
    attempt_id: str
    request_id: int
    entry_id: str
    step_began: str
    step_ended: StepEnding
    sleep_ms: int
    ask: CreateRequestRequest
    receive: Receive
    call: CallRequest
    keep: bool
    repeat: bool
    abandon: bool
    check_budget: bool
    def __init__(self, *, attempt_id: str | bytes | None = ..., request_id: int | None = ..., entry_id: str | bytes | None = ..., step_began: str | bytes | None = ..., step_ended: StepEnding | None = ..., sleep_ms: int | None = ..., ask: CreateRequestRequest | None = ..., receive: Receive | None = ..., call: CallRequest | None = ..., keep: bool | None = ..., repeat: bool | None = ..., abandon: bool | None = ..., check_budget: bool | None = ...) -> None: ...

class StepEnding(_Message):
    name: str
    result: Json
    error: Error
    took_us: int
    def __init__(self, *, name: str | bytes | None = ..., result: Json | None = ..., error: Error | None = ..., took_us: int | None = ...) -> None: ...

class Receive(_Message):
    timeout_ms: int
    def __init__(self, *, timeout_ms: int | None = ...) -> None: ...

class EntryAnswer(_Message):
    attempt_id: str
    request_id: int
    ended: JournalEntry
    refusal: Error
    done: bool
    wait: EntryWait
    def __init__(self, *, attempt_id: str | bytes | None = ..., request_id: int | None = ..., ended: JournalEntry | None = ..., refusal: Error | None = ..., done: bool | None = ..., wait: EntryWait | None = ...) -> None: ...

class EntryWait(_Message):
    only_waits: bool
    remaining_ms: int
    def __init__(self, *, only_waits: bool | None = ..., remaining_ms: int | None = ...) -> None: ...

class AttemptResult(_Message):
    attempt_id: str
    result: Json
    failure: Failure
    declined: str
    suspended: Suspension
    skipped_entry_id: str
    def __init__(self, *, attempt_id: str | bytes | None = ..., result: Json | None = ..., failure: Failure | None = ..., declined: str | bytes | None = ..., suspended: Suspension | None = ..., skipped_entry_id: str | bytes | None = ...) -> None: ...

class Suspension(_Message):
    entry_ids: _Scalars[str]
    def __init__(self, *, entry_ids: Iterable[str] | None = ...) -> None: ...

class Failure(_Message):
    message: str
    permanent: bool
    cause_code: str
    oversized_bytes: int
    retry_after_ms: int
    outcome_unknown: bool
    def __init__(self, *, message: str | bytes | None = ..., permanent: bool | None = ..., cause_code: str | bytes | None = ..., oversized_bytes: int | None = ..., retry_after_ms: int | None = ..., outcome_unknown: bool | None = ...) -> None: ...

class Bid(_Message):
    offer_id: str
    value: float
    declined: bool
    def __init__(self, *, offer_id: str | bytes | None = ..., value: float | None = ..., declined: bool | None = ...) -> None: ...

class Goodbye(_Message):
    shutdown: bool
    def __init__(self, *, shutdown: bool | None = ...) -> None: ...

class ConnectResponse(_Message):
    welcome: Welcome
    deliveries: _Messages[Attempt]
    cancels: _Scalars[str]
    acks: _Scalars[str]
    offers: _Messages[Offer]
    drained: bool
    reconnect: bool
    stop: Stop
    requests: _Messages[Request]
    confirmed: int
    entries: _Messages[EntryAnswer]
    output_acks: _Messages[OutputAck]
    def __init__(self, *, welcome: Welcome | None = ..., deliveries: Iterable[Attempt] | None = ..., cancels: Iterable[str] | None = ..., acks: Iterable[str] | None = ..., offers: Iterable[Offer] | None = ..., drained: bool | None = ..., reconnect: bool | None = ..., stop: Stop | None = ..., requests: Iterable[Request] | None = ..., confirmed: int | None = ..., entries: Iterable[EntryAnswer] | None = ..., output_acks: Iterable[OutputAck] | None = ...) -> None: ...

class Welcome(_Message):
    epoch: int
    heartbeat_interval_ms: int
    heartbeat_timeout_ms: int
    max_result_bytes: int
    def __init__(self, *, epoch: int | None = ..., heartbeat_interval_ms: int | None = ..., heartbeat_timeout_ms: int | None = ..., max_result_bytes: int | None = ...) -> None: ...

class Attempt(_Message):
    attempt_id: str
    skill: str
    payload: Json
    idempotency_key: str
    attempt: int
    trace_id: str
    span_id: str
    intent: str
    context: str
    has_journal: bool
    lineage: str
    at_most_once: bool
    has_budget: bool
    submitted_by: str
    def __init__(self, *, attempt_id: str | bytes | None = ..., skill: str | bytes | None = ..., payload: Json | None = ..., idempotency_key: str | bytes | None = ..., attempt: int | None = ..., trace_id: str | bytes | None = ..., span_id: str | bytes | None = ..., intent: str | bytes | None = ..., context: str | bytes | None = ..., has_journal: bool | None = ..., lineage: str | bytes | None = ..., at_most_once: bool | None = ..., has_budget: bool | None = ..., submitted_by: str | bytes | None = ...) -> None: ...

class Offer(_Message):
    offer_id: str
    skill: str
    intent: str
    payload: Json
    score: float
    def __init__(self, *, offer_id: str | bytes | None = ..., skill: str | bytes | None = ..., intent: str | bytes | None = ..., payload: Json | None = ..., score: float | None = ...) -> None: ...

class Stop(_Message):
    reason: int
    message: str
    def __init__(self, *, reason: int | None = ..., message: str | bytes | None = ...) -> None: ...

CONNECT: Rpc[ConnectRequest, ConnectResponse]

class CreateRunRequest(_Message):
    graph_name: str
    input: Json
    nodes: _Messages[Node]
    data_mapping: Json
    timeout_ms: int
    max_duration_ms: int
    idempotency_key: str
    trace_id: str
    document: str
    labels: Mapping[str, Any]
    budget: Json
    description: str
    examples: _Scalars[str]
    input_schema: Json
    output: Json
    schedule: Schedule
    on_failure: Fallback
    open: bool
    def __init__(self, *, graph_name: str | bytes | None = ..., input: Json | None = ..., nodes: Iterable[Node] | None = ..., data_mapping: Json | None = ..., timeout_ms: int | None = ..., max_duration_ms: int | None = ..., idempotency_key: str | bytes | None = ..., trace_id: str | bytes | None = ..., document: str | bytes | None = ..., labels: Mapping[str, Any] | None = ..., budget: Json | None = ..., description: str | bytes | None = ..., examples: Iterable[str] | None = ..., input_schema: Json | None = ..., output: Json | None = ..., schedule: Schedule | None = ..., on_failure: Fallback | None = ..., open: bool | None = ...) -> None: ...

class Schedule(_Message):
    cron: str
    timezone: str
    overlap: int
    def __init__(self, *, cron: str | bytes | None = ..., timezone: str | bytes | None = ..., overlap: int | None = ...) -> None: ...

class Node(_Message):
    id: str
    intent: str
    depends_on: _Scalars[str]
    payload: Json
    data_mapping: Json
    to: str
    strategy: int
    priority: int
    idempotency_key: str
    timeout_ms: int
    max_duration_ms: int
    queue_timeout_ms: int
    retry_policy: RetryPolicy
    routing: Routing
    max_hops: int
    fallback: Fallback
    for_each: str
    when: str
    approval: Approval
    tolerate: Json
    task: TaskDescription
    def __init__(self, *, id: str | bytes | None = ..., intent: str | bytes | None = ..., depends_on: Iterable[str] | None = ..., payload: Json | None = ..., data_mapping: Json | None = ..., to: str | bytes | None = ..., strategy: int | None = ..., priority: int | None = ..., idempotency_key: str | bytes | None = ..., timeout_ms: int | None = ..., max_duration_ms: int | None = ..., queue_timeout_ms: int | None = ..., retry_policy: RetryPolicy | None = ..., routing: Routing | None = ..., max_hops: int | None = ..., fallback: Fallback | None = ..., for_each: str | bytes | None = ..., when: str | bytes | None = ..., approval: Approval | None = ..., tolerate: Json | None = ..., task: TaskDescription | None = ...) -> None: ...

class TaskDescription(_Message):
    title: str
    description: str
    role: str
    def __init__(self, *, title: str | bytes | None = ..., description: str | bytes | None = ..., role: str | bytes | None = ...) -> None: ...

class Approval(_Message):
    to: str
    type: str
    expires_in_ms: int
    answer_schema: Json
    on_reject: int
    def __init__(self, *, to: str | bytes | None = ..., type: str | bytes | None = ..., expires_in_ms: int | None = ..., answer_schema: Json | None = ..., on_reject: int | None = ...) -> None: ...

class Fallback(_Message):
    intent: str
    payload: Json
    data_mapping: Json
    to: str
    strategy: int
    priority: int
    idempotency_key: str
    timeout_ms: int
    max_duration_ms: int
    queue_timeout_ms: int
    retry_policy: RetryPolicy
    routing: Routing
    max_hops: int
    def __init__(self, *, intent: str | bytes | None = ..., payload: Json | None = ..., data_mapping: Json | None = ..., to: str | bytes | None = ..., strategy: int | None = ..., priority: int | None = ..., idempotency_key: str | bytes | None = ..., timeout_ms: int | None = ..., max_duration_ms: int | None = ..., queue_timeout_ms: int | None = ..., retry_policy: RetryPolicy | None = ..., routing: Routing | None = ..., max_hops: int | None = ...) -> None: ...

class Run(_Message):
    run_id: str
    graph_name: str
    state: int
    trace_id: str
    nodes: _Messages[RunNode]
    next_page_token: str
    error: Error
    created_at: Timestamp
    finished_at: Timestamp
    node_count: int
    labels: Mapping[str, Any]
    budget: Json
    usage: Json
    graph_version: int
    output: Json
    open: bool
    board: str
    parent_call: str
    scheduled_for: Timestamp
    def __init__(self, *, run_id: str | bytes | None = ..., graph_name: str | bytes | None = ..., state: int | None = ..., trace_id: str | bytes | None = ..., nodes: Iterable[RunNode] | None = ..., next_page_token: str | bytes | None = ..., error: Error | None = ..., created_at: Timestamp | None = ..., finished_at: Timestamp | None = ..., node_count: int | None = ..., labels: Mapping[str, Any] | None = ..., budget: Json | None = ..., usage: Json | None = ..., graph_version: int | None = ..., output: Json | None = ..., open: bool | None = ..., board: str | bytes | None = ..., parent_call: str | bytes | None = ..., scheduled_for: Timestamp | None = ...) -> None: ...

class RunNode(_Message):
    id: str
    state: int
    agent_id: str
    attempts: int
    output: Json
    error: Error
    ready_at: Timestamp
    started_at: Timestamp
    finished_at: Timestamp
    intent: str
    skill: str
    depends_on: _Scalars[str]
    reason: str
    input_sources: Mapping[str, Any]
    used_fallback: bool
    items: int
    items_ended: int
    req_id: str
    input: Json
    items_failed: int
    task: TaskDescription
    idempotency_key: str
    def __init__(self, *, id: str | bytes | None = ..., state: int | None = ..., agent_id: str | bytes | None = ..., attempts: int | None = ..., output: Json | None = ..., error: Error | None = ..., ready_at: Timestamp | None = ..., started_at: Timestamp | None = ..., finished_at: Timestamp | None = ..., intent: str | bytes | None = ..., skill: str | bytes | None = ..., depends_on: Iterable[str] | None = ..., reason: str | bytes | None = ..., input_sources: Mapping[str, Any] | None = ..., used_fallback: bool | None = ..., items: int | None = ..., items_ended: int | None = ..., req_id: str | bytes | None = ..., input: Json | None = ..., items_failed: int | None = ..., task: TaskDescription | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

class RunItem(_Message):
    index: int
    state: int
    item: Json
    input: Json
    output: Json
    error: Error
    used_fallback: bool
    reason: str
    attempts: int
    def __init__(self, *, index: int | None = ..., state: int | None = ..., item: Json | None = ..., input: Json | None = ..., output: Json | None = ..., error: Error | None = ..., used_fallback: bool | None = ..., reason: str | bytes | None = ..., attempts: int | None = ...) -> None: ...

class RunEvent(_Message):
    seq: int
    at: Timestamp
    node_id: str
    item: int
    state: int
    run_state: int
    agent_id: str
    skill: str
    attempts: int
    error: Error
    reason: str
    input_sources: Mapping[str, Any]
    fallback: bool
    items: int
    skips_descendants: bool
    generation: int
    progress: Progress
    keepalive: bool
    req_id: str
    fresh: bool
    forced: bool
    added_nodes: int
    closed: bool
    holder_epoch: int
    def __init__(self, *, seq: int | None = ..., at: Timestamp | None = ..., node_id: str | bytes | None = ..., item: int | None = ..., state: int | None = ..., run_state: int | None = ..., agent_id: str | bytes | None = ..., skill: str | bytes | None = ..., attempts: int | None = ..., error: Error | None = ..., reason: str | bytes | None = ..., input_sources: Mapping[str, Any] | None = ..., fallback: bool | None = ..., items: int | None = ..., skips_descendants: bool | None = ..., generation: int | None = ..., progress: Progress | None = ..., keepalive: bool | None = ..., req_id: str | bytes | None = ..., fresh: bool | None = ..., forced: bool | None = ..., added_nodes: int | None = ..., closed: bool | None = ..., holder_epoch: int | None = ...) -> None: ...

class ListRunsRequest(_Message):
    page_size: int
    page_token: str
    state: int
    graph_name: str
    label: _Scalars[str]
    since: str
    def __init__(self, *, page_size: int | None = ..., page_token: str | bytes | None = ..., state: int | None = ..., graph_name: str | bytes | None = ..., label: Iterable[str] | None = ..., since: str | bytes | None = ...) -> None: ...

class ListRunsResponse(_Message):
    runs: _Messages[Run]
    next_page_token: str
    def __init__(self, *, runs: Iterable[Run] | None = ..., next_page_token: str | bytes | None = ...) -> None: ...

class GetRunRequest(_Message):
    run_id: str
    wait_ms: int
    page_size: int
    page_token: str
    def __init__(self, *, run_id: str | bytes | None = ..., wait_ms: int | None = ..., page_size: int | None = ..., page_token: str | bytes | None = ...) -> None: ...

class RunBatchRequest(_Message):
    questions: _Messages[RunQuestion]
    def __init__(self, *, questions: Iterable[RunQuestion] | None = ...) -> None: ...

class RunQuestion(_Message):
    id: int
    create: CreateRunRequest
    get: GetRunRequest
    def __init__(self, *, id: int | None = ..., create: CreateRunRequest | None = ..., get: GetRunRequest | None = ...) -> None: ...

class RunBatchResponse(_Message):
    answers: _Messages[RunAnswer]
    def __init__(self, *, answers: Iterable[RunAnswer] | None = ...) -> None: ...

class RunAnswer(_Message):
    id: int
    run: Run
    error: Error
    def __init__(self, *, id: int | None = ..., run: Run | None = ..., error: Error | None = ...) -> None: ...

class GetRunNodeRequest(_Message):
    run_id: str
    node_id: str
    def __init__(self, *, run_id: str | bytes | None = ..., node_id: str | bytes | None = ...) -> None: ...

class ListRunItemsRequest(_Message):
    run_id: str
    node_id: str
    state: int
    page_size: int
    page_token: str
    def __init__(self, *, run_id: str | bytes | None = ..., node_id: str | bytes | None = ..., state: int | None = ..., page_size: int | None = ..., page_token: str | bytes | None = ...) -> None: ...

class ListRunItemsResponse(_Message):
    items: _Messages[RunItem]
    next_page_token: str
    def __init__(self, *, items: Iterable[RunItem] | None = ..., next_page_token: str | bytes | None = ...) -> None: ...

class AddNodesRequest(_Message):
    run_id: str
    nodes: _Messages[Node]
    idempotency_key: str
    document: str
    def __init__(self, *, run_id: str | bytes | None = ..., nodes: Iterable[Node] | None = ..., idempotency_key: str | bytes | None = ..., document: str | bytes | None = ...) -> None: ...

class CloseRunRequest(_Message):
    run_id: str
    def __init__(self, *, run_id: str | bytes | None = ...) -> None: ...

class WatchRunRequest(_Message):
    run_id: str
    after_seq: int
    stored_only: bool
    def __init__(self, *, run_id: str | bytes | None = ..., after_seq: int | None = ..., stored_only: bool | None = ...) -> None: ...

class CancelRunRequest(_Message):
    run_id: str
    force: bool
    def __init__(self, *, run_id: str | bytes | None = ..., force: bool | None = ...) -> None: ...

class RetryRunRequest(_Message):
    run_id: str
    force: bool
    fresh: bool
    budget: Json
    def __init__(self, *, run_id: str | bytes | None = ..., force: bool | None = ..., fresh: bool | None = ..., budget: Json | None = ...) -> None: ...

class GetTraceRequest(_Message):
    trace_id: str
    failed: bool
    def __init__(self, *, trace_id: str | bytes | None = ..., failed: bool | None = ...) -> None: ...

class Trace(_Message):
    trace_id: str
    spans: _Messages[Span]
    truncated: bool
    def __init__(self, *, trace_id: str | bytes | None = ..., spans: Iterable[Span] | None = ..., truncated: bool | None = ...) -> None: ...

class Span(_Message):
    kind: str
    id: str
    name: str
    state: str
    to: str
    started_at: Timestamp
    finished_at: Timestamp
    error: Error
    attempts: int
    span_id: str
    parent_span_id: str
    children: _Messages[Span]
    def __init__(self, *, kind: str | bytes | None = ..., id: str | bytes | None = ..., name: str | bytes | None = ..., state: str | bytes | None = ..., to: str | bytes | None = ..., started_at: Timestamp | None = ..., finished_at: Timestamp | None = ..., error: Error | None = ..., attempts: int | None = ..., span_id: str | bytes | None = ..., parent_span_id: str | bytes | None = ..., children: Iterable[Span] | None = ...) -> None: ...

class ListToolsRequest(_Message):
    def __init__(self) -> None: ...

class ListToolsResponse(_Message):
    tools: _Messages[Tool]
    def __init__(self, *, tools: Iterable[Tool] | None = ...) -> None: ...

class Tool(_Message):
    name: str
    description: str
    input_schema: Json
    def __init__(self, *, name: str | bytes | None = ..., description: str | bytes | None = ..., input_schema: Json | None = ...) -> None: ...

class CallToolRequest(_Message):
    name: str
    input: Json
    idempotency_key: str
    parent_context: str
    brief: bool
    def __init__(self, *, name: str | bytes | None = ..., input: Json | None = ..., idempotency_key: str | bytes | None = ..., parent_context: str | bytes | None = ..., brief: bool | None = ...) -> None: ...

class CallToolResponse(_Message):
    result: Json
    error: Error
    pending: str
    text: str
    open_call: str
    def __init__(self, *, result: Json | None = ..., error: Error | None = ..., pending: str | bytes | None = ..., text: str | bytes | None = ..., open_call: str | bytes | None = ...) -> None: ...

class WatchChangesRequest(_Message):
    def __init__(self) -> None: ...

class WatchChangesResponse(_Message):
    changed: _Scalars[str]
    def __init__(self, *, changed: Iterable[str] | None = ...) -> None: ...

CREATE_RUN: Rpc[CreateRunRequest, Run]

LIST_RUNS: Rpc[ListRunsRequest, ListRunsResponse]

GET_RUN: Rpc[GetRunRequest, Run]

RUN_BATCH: Rpc[RunBatchRequest, RunBatchResponse]

GET_RUN_NODE: Rpc[GetRunNodeRequest, RunNode]

LIST_RUN_ITEMS: Rpc[ListRunItemsRequest, ListRunItemsResponse]

ADD_NODES: Rpc[AddNodesRequest, Run]

CLOSE_RUN: Rpc[CloseRunRequest, Run]

WATCH_RUN: Rpc[WatchRunRequest, RunEvent]

CANCEL_RUN: Rpc[CancelRunRequest, Run]

RETRY_RUN: Rpc[RetryRunRequest, Run]

GET_TRACE: Rpc[GetTraceRequest, Trace]

WATCH_CHANGES: Rpc[WatchChangesRequest, WatchChangesResponse]

LIST_TOOLS: Rpc[ListToolsRequest, ListToolsResponse]

CALL_TOOL: Rpc[CallToolRequest, CallToolResponse]

class SavedGraph(_Message):
    graph_name: str
    version: int
    description: str
    examples: _Scalars[str]
    input_schema: Json
    schedule: Schedule
    paused: bool
    next_times: _Messages[Timestamp]
    skips: _Messages[ScheduleSkip]
    last_run_id: str
    runs_as: str
    saved_by: str
    saved_at: Timestamp
    document: str
    versions: _Messages[GraphVersion]
    changed: bool
    def __init__(self, *, graph_name: str | bytes | None = ..., version: int | None = ..., description: str | bytes | None = ..., examples: Iterable[str] | None = ..., input_schema: Json | None = ..., schedule: Schedule | None = ..., paused: bool | None = ..., next_times: Iterable[Timestamp] | None = ..., skips: Iterable[ScheduleSkip] | None = ..., last_run_id: str | bytes | None = ..., runs_as: str | bytes | None = ..., saved_by: str | bytes | None = ..., saved_at: Timestamp | None = ..., document: str | bytes | None = ..., versions: Iterable[GraphVersion] | None = ..., changed: bool | None = ...) -> None: ...

class GraphVersion(_Message):
    version: int
    saved_by: str
    saved_at: Timestamp
    def __init__(self, *, version: int | None = ..., saved_by: str | bytes | None = ..., saved_at: Timestamp | None = ...) -> None: ...

class ScheduleSkip(_Message):
    first_time: Timestamp
    last_time: Timestamp
    reason: str
    def __init__(self, *, first_time: Timestamp | None = ..., last_time: Timestamp | None = ..., reason: str | bytes | None = ...) -> None: ...

class SaveGraphRequest(_Message):
    document: str
    def __init__(self, *, document: str | bytes | None = ...) -> None: ...

class ListGraphsRequest(_Message):
    page_size: int
    page_token: str
    def __init__(self, *, page_size: int | None = ..., page_token: str | bytes | None = ...) -> None: ...

class ListGraphsResponse(_Message):
    graphs: _Messages[SavedGraph]
    next_page_token: str
    def __init__(self, *, graphs: Iterable[SavedGraph] | None = ..., next_page_token: str | bytes | None = ...) -> None: ...

class GetGraphRequest(_Message):
    graph_name: str
    version: int
    def __init__(self, *, graph_name: str | bytes | None = ..., version: int | None = ...) -> None: ...

class PauseGraphRequest(_Message):
    graph_name: str
    def __init__(self, *, graph_name: str | bytes | None = ...) -> None: ...

class ResumeGraphRequest(_Message):
    graph_name: str
    def __init__(self, *, graph_name: str | bytes | None = ...) -> None: ...

class RemoveGraphRequest(_Message):
    graph_name: str
    def __init__(self, *, graph_name: str | bytes | None = ...) -> None: ...

class StartGraphRequest(_Message):
    graph_name: str
    input: Json
    idempotency_key: str
    labels: Mapping[str, Any]
    budget: Json
    def __init__(self, *, graph_name: str | bytes | None = ..., input: Json | None = ..., idempotency_key: str | bytes | None = ..., labels: Mapping[str, Any] | None = ..., budget: Json | None = ...) -> None: ...

SAVE_GRAPH: Rpc[SaveGraphRequest, SavedGraph]

LIST_GRAPHS: Rpc[ListGraphsRequest, ListGraphsResponse]

GET_GRAPH: Rpc[GetGraphRequest, SavedGraph]

PAUSE_GRAPH: Rpc[PauseGraphRequest, SavedGraph]

RESUME_GRAPH: Rpc[ResumeGraphRequest, SavedGraph]

REMOVE_GRAPH: Rpc[RemoveGraphRequest, SavedGraph]

START_GRAPH: Rpc[StartGraphRequest, Run]

class Task(_Message):
    id: str
    title: str
    description: str
    role: str
    state: int
    holder: str
    depends_on: _Scalars[str]
    blocked_by: _Scalars[str]
    result: Json
    error: Error
    reason: str
    run_id: str
    parent_results: Json
    large_parents: _Scalars[str]
    input: Json
    def __init__(self, *, id: str | bytes | None = ..., title: str | bytes | None = ..., description: str | bytes | None = ..., role: str | bytes | None = ..., state: int | None = ..., holder: str | bytes | None = ..., depends_on: Iterable[str] | None = ..., blocked_by: Iterable[str] | None = ..., result: Json | None = ..., error: Error | None = ..., reason: str | bytes | None = ..., run_id: str | bytes | None = ..., parent_results: Json | None = ..., large_parents: Iterable[str] | None = ..., input: Json | None = ...) -> None: ...

class NewTask(_Message):
    id: str
    title: str
    description: str
    role: str
    depends_on: _Scalars[str]
    def __init__(self, *, id: str | bytes | None = ..., title: str | bytes | None = ..., description: str | bytes | None = ..., role: str | bytes | None = ..., depends_on: Iterable[str] | None = ...) -> None: ...

class AddTasksRequest(_Message):
    board: str
    tasks: _Messages[NewTask]
    idempotency_key: str
    def __init__(self, *, board: str | bytes | None = ..., tasks: Iterable[NewTask] | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

class AddTasksResponse(_Message):
    run_id: str
    added: _Scalars[str]
    def __init__(self, *, run_id: str | bytes | None = ..., added: Iterable[str] | None = ...) -> None: ...

class ListTasksRequest(_Message):
    board: str
    page_size: int
    page_token: str
    def __init__(self, *, board: str | bytes | None = ..., page_size: int | None = ..., page_token: str | bytes | None = ...) -> None: ...

class ListTasksResponse(_Message):
    tasks: _Messages[Task]
    next_page_token: str
    run_id: str
    closed_run_ids: _Scalars[str]
    def __init__(self, *, tasks: Iterable[Task] | None = ..., next_page_token: str | bytes | None = ..., run_id: str | bytes | None = ..., closed_run_ids: Iterable[str] | None = ...) -> None: ...

class ClaimTaskRequest(_Message):
    board: str
    id: str
    wait_ms: int
    idempotency_key: str
    def __init__(self, *, board: str | bytes | None = ..., id: str | bytes | None = ..., wait_ms: int | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

class ClaimTaskResponse(_Message):
    task: Task
    def __init__(self, *, task: Task | None = ...) -> None: ...

class FinishTaskRequest(_Message):
    board: str
    id: str
    outcome: int
    result: Json
    idempotency_key: str
    def __init__(self, *, board: str | bytes | None = ..., id: str | bytes | None = ..., outcome: int | None = ..., result: Json | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

class ReleaseTaskRequest(_Message):
    board: str
    id: str
    idempotency_key: str
    def __init__(self, *, board: str | bytes | None = ..., id: str | bytes | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

class CloseBoardRequest(_Message):
    board: str
    idempotency_key: str
    def __init__(self, *, board: str | bytes | None = ..., idempotency_key: str | bytes | None = ...) -> None: ...

ADD_TASKS: Rpc[AddTasksRequest, AddTasksResponse]

LIST_TASKS: Rpc[ListTasksRequest, ListTasksResponse]

CLAIM_TASK: Rpc[ClaimTaskRequest, ClaimTaskResponse]

FINISH_TASK: Rpc[FinishTaskRequest, Task]

RELEASE_TASK: Rpc[ReleaseTaskRequest, Task]

CLOSE_BOARD: Rpc[CloseBoardRequest, Run]
