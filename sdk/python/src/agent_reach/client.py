"""The async client: calls, runs, requests, inboxes and the team tools. It inherits saved graphs and tasks."""

import contextlib
import os
from collections.abc import AsyncGenerator, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from typing_extensions import Self, Unpack

from . import _json, _tracing, _watching
from . import _proto as pb
from ._amounts import Amounts, budget_field
from ._call_options import CallOptions, Routing, build_envelope, envelope_from_options
from ._filters import Since, label_texts, since_text
from ._hub_connection import HubConnection
from ._inbox import Inbox
from ._keys import new_key
from ._messages.reader import as_list, read_message
from ._messages.to_python import json_value, to_dict, to_model
from ._running_handler import parent_context
from ._saved_graphs import SavedGraphMethods
from ._tasks import TaskMethods
from ._team_tools import use_tool
from ._timing import poll_waits_ms
from ._transport.endpoint import Endpoint, TransportName
from ._watching import StreamEvent
from ._yaml import idempotency_key_in, read_text
from .errors import InvalidArgumentError, TaskError, TaskFailedError, TaskTimeoutError, TimedOutError
from .models import (
    CallResult,
    ErrorInfo,
    Journal,
    JournalEntry,
    Message,
    Receipt,
    Request,
    RequestStatus,
    Route,
    Run,
    RunItem,
    Teammate,
    Usage,
)

_MAX_NODES_IN_MESSAGE = 20
_MAX_CALLS_IN_PAGE = 1000


class Orchestrator(SavedGraphMethods, TaskMethods):
    """A client of a hub. It connects at first use, works from any event loop, and need not be closed.

    `registry_url` and `team` default to `REACH_URL` and `REACH_TEAM`, and `name` to the token's, or else `lead`. The
    token is the first of `token`, `token_file`, `REACH_TOKEN_FILE` and `REACH_TOKEN`; a file is read again as it
    changes. `call_defaults` are options for every call. While the hub is away or overloaded, a request is sent again
    under its key for up to `resend_for_ms`.
    """

    def __init__(
        self,
        registry_url: str | None = None,
        name: str | None = None,
        token: str | None = None,
        *,
        token_file: str | os.PathLike[str] | None = None,
        team: str | None = None,
        transport: TransportName = "grpc",
        call_defaults: CallOptions | None = None,
        resend_for_ms: int = 60_000,
    ) -> None:
        endpoint = Endpoint.from_arguments(registry_url, name, team, token, token_file, transport)
        self._hub = HubConnection(endpoint, resend_for_ms)
        self._inbox = Inbox(self._hub)
        self._call_defaults = envelope_from_options(call_defaults or {})

    async def close(self) -> None:
        """Acknowledges the messages that were read, and closes the connections. The next use opens new ones."""
        await self._inbox.close()
        await self._hub.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def call(self, intent: str, payload: Any = None, **options: Unpack[CallOptions]) -> Any:
        """Calls a skill, by its name or by what is wanted in any words, and returns its result.

        Cancelling the awaiting task only hangs up; `cancel_call` stops the work.
        """
        request = self._build_call(intent, payload, options)
        response = await self._hub.call(request)
        return json_value(response.result)

    async def stream(
        self, intent: str, payload: Any = None, *, nested: bool = False, **options: Unpack[CallOptions]
    ) -> AsyncGenerator[StreamEvent, None]:
        """Like `call`, for `async for`: each `Chunk`, `Reset` and `Progress`, and then one `CallResult`.

        With `nested`, it gives the chunks of nested calls too. A cut connection loses and repeats no chunk.
        """
        request = self._build_call(intent, payload, options)
        request.nested = bool(nested)
        async with contextlib.aclosing(_watching.stream_call(self._hub, request)) as events:
            async for event in events:
                yield event

    async def watch_call(self, key: str, after_id: int = 0, nested: bool = False) -> AsyncGenerator[StreamEvent, None]:
        """Like `stream`, for the call with this `key`, also once it has ended.

        To go on with an earlier stream, give the `id` of its last `Chunk` or `Reset`, and the same `nested`.
        """
        request = read_message(
            pb.WatchCallRequest, "the request", idempotency_key=key, after_id=after_id, nested=nested, progress=True
        )
        async with contextlib.aclosing(_watching.watch_call(self._hub, request)) as events:
            async for event in events:
                yield event

    async def watch_url(self, key: str, expires_in_ms: int | None = None, nested: bool = False) -> str:
        """A URL that gives a call's server-sent events and nothing else, with no token, to a page of any origin.

        It works for an hour, unless `expires_in_ms` says otherwise.
        """
        link = await self._rpc(pb.CREATE_WATCH_LINK, idempotency_key=key, expires_in_ms=expires_in_ms, nested=nested)
        return f"{self._hub.endpoint}{link.path}"

    async def start_call(self, intent: str, payload: Any = None, **options: Unpack[CallOptions]) -> CallResult:
        """Stores a call, and returns its `idempotency_key` and `state` at once. The call needs no caller to stay."""
        request = self._build_call(intent, payload, options)
        request.wait = False
        response = await self._hub.unary(pb.CALL, request)
        return to_model(CallResult, response)

    async def send_to_call(self, key: str, data: Any, *, idempotency_key: str | None = None) -> None:
        """Keeps a message for the handler of the call with this `key`, which gets it from `context.receive`."""
        if data is None:
            raise InvalidArgumentError("a message's data cannot be None, which is what `receive` gives at a timeout")
        await self._rpc(pb.SEND_TO_CALL, key=key, data=data, idempotency_key=idempotency_key or new_key())

    async def get_journal(self, key: str) -> Journal:
        """The steps, sleeps, asks, receives and nested calls of the call with this `key`."""
        pages = await self._all_pages(pb.GET_JOURNAL, {"idempotency_key": key})
        return Journal([to_model(JournalEntry, entry) for page in pages for entry in page.entries])

    async def get_call(self, idempotency_key: str, *, wait_ms: int = 0) -> CallResult:
        """Where a call stands, after waiting up to `wait_ms` (25 s at most) for it to end."""
        response = await self._rpc(pb.GET_CALL, idempotency_key=idempotency_key, wait_ms=wait_ms)
        return to_model(CallResult, response)

    async def cancel_call(self, idempotency_key: str) -> CallResult:
        """Cancels a call and its nested calls, even before it arrives. Returns whichever ending came first."""
        response = await self._rpc(pb.CANCEL_CALL, idempotency_key=idempotency_key)
        return to_model(CallResult, response)

    async def list_calls(
        self,
        *,
        state: str | None = None,
        agent_id: str | None = None,
        skill: str | None = None,
        from_: str | None = None,
        labels: Mapping[str, str] | None = None,
        since: Since | None = None,
        limit: int = 100,
    ) -> list[CallResult]:
        """The team's newest calls that match, without their results. `from_` is the name of who made them.

        `since` is a `datetime`, a `timedelta` before now, or text such as `"1h"`.
        """
        if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
            raise InvalidArgumentError(f"`limit` must be a whole number from 1, not {limit!r:.40}")
        filters = {
            "state": state,
            "agent_id": agent_id,
            "skill": skill,
            "from": from_,
            "label": label_texts(labels),
            "since": since_text(since),
        }
        request = read_message(pb.ListCallsRequest, "the request", **filters)
        calls: list[CallResult] = []
        while len(calls) < limit:
            request.page_size = min(limit - len(calls), _MAX_CALLS_IN_PAGE)
            page = await self._hub.unary(pb.LIST_CALLS, request)
            calls.extend(to_model(CallResult, call) for call in page.calls)
            if not page.next_page_token:
                break
            request.page_token = page.next_page_token
        return calls

    async def get_usage(self, *, by: str = "skill", since: Since | None = None) -> Usage:
        """Adds up what the team's handlers have reported, by `skill`, by `agent`, or by the label of that name."""
        response = await self._rpc(pb.GET_USAGE, by=by, since=since_text(since))
        groups = {group.name: json_value(group.usage) or {} for group in response.groups}
        return Usage(groups, json_value(response.total) or {})

    async def route(
        self, intent: str, payload: Any = None, *, to: str | None = None, routing: Routing | None = None
    ) -> Route:
        """Explains where a call would go, and calls nothing."""
        call = build_envelope(intent, payload, {"to": to, "routing": routing}, self._call_defaults)
        payload_field = call.payload if call.HasField("payload") else None
        request = pb.RouteRequest(intent=call.intent, payload=payload_field, to=call.to, routing=call.routing)
        response = await self._hub.unary(pb.ROUTE, request)
        return to_model(Route, response)

    async def create_task_graph(
        self,
        graph_name: str | None = None,
        nodes: Iterable[Mapping[str, Any]] = (),
        data_mapping: Mapping[str, Any] | None = None,
        timeout_ms: int | None = None,
        *,
        input: Any = None,
        max_duration_ms: int | None = None,
        idempotency_key: str | None = None,
        trace_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        budget: Amounts | None = None,
        input_schema: Mapping[str, Any] | None = None,
        output: Mapping[str, Any] | None = None,
        on_failure: Mapping[str, Any] | None = None,
        open: bool | None = None,
    ) -> Run:
        """Starts a run, and returns at once. Each node is a dict, as in a graph's file.

        An `open` run takes more nodes from `add_nodes`, and ends only after `close_run`.
        """
        arguments = {
            "graph_name": graph_name,
            "nodes": list(nodes),
            "data_mapping": data_mapping,
            "input": input,
            "timeout_ms": timeout_ms,
            "max_duration_ms": max_duration_ms,
            "trace_id": trace_id,
            "input_schema": input_schema,
            "output": output,
            "on_failure": on_failure,
            "open": open,
        }
        graph = {name: value for name, value in arguments.items() if value is not None}
        request = pb.CreateRunRequest(
            document=_json.dump(graph, "the graph"), idempotency_key=idempotency_key or new_key()
        )
        return await self._create_run(request, labels, budget)

    async def create_task_graph_from_file(
        self,
        path: str | os.PathLike[str],
        *,
        input: Any = None,
        idempotency_key: str | None = None,
        labels: Mapping[str, str] | None = None,
        budget: Amounts | None = None,
    ) -> Run:
        """Starts a run of a YAML or JSON file, which the hub reads. The other arguments replace the file's."""
        document = read_text(Path(path))
        key = idempotency_key or idempotency_key_in(document) or new_key()
        request = read_message(pb.CreateRunRequest, "the request", document=document, input=input, idempotency_key=key)
        return await self._create_run(request, labels, budget)

    async def wait_for_completion(self, task_id: str, timeout_ms: int | None = None) -> Run:
        """Returns the run once it has succeeded, or raises `TaskFailedError` or `TaskTimeoutError`.

        `timeout_ms` limits only this wait: the run goes on.
        """
        for wait_ms in poll_waits_ms(timeout_ms):
            first_page = await self._rpc(pb.GET_RUN, run_id=task_id, wait_ms=wait_ms)
            if pb.CHOICES["RunState"].get(first_page.state) != "RUNNING":
                break
        run = await self._run_with_all_nodes(first_page)
        if run.state != "SUCCEEDED":
            raise _task_error(run, timeout_ms)
        return run

    async def get_run(self, task_id: str) -> Run:
        """A run as it stands, with all its nodes."""
        first_page = await self._rpc(pb.GET_RUN, run_id=task_id)
        return await self._run_with_all_nodes(first_page)

    async def cancel_run(self, task_id: str) -> Run:
        """Cancels what is left of a run."""
        await self._rpc(pb.CANCEL_RUN, run_id=task_id)
        return await self.get_run(task_id)

    async def retry_run(self, task_id: str, *, force: bool = False, budget: Amounts | None = None) -> Run:
        """Runs again what did not succeed in an ended run. A node whose outcome is unknown needs `force`.

        The amounts of `budget` replace those of the same names. What the run has used so far still counts.
        """
        request = read_message(pb.RetryRunRequest, "the request", run_id=task_id, force=force)
        request.MergeFrom(pb.RetryRunRequest(budget=budget_field(budget)))
        await self._hub.unary(pb.RETRY_RUN, request)
        return await self.get_run(task_id)

    async def add_nodes(
        self, task_id: str, nodes: Iterable[Mapping[str, Any]], *, idempotency_key: str | None = None
    ) -> Run:
        """Adds all of the nodes to an open run, or none. The answer lists no nodes."""
        document = _json.dump({"nodes": as_list(nodes, "nodes")}, "the nodes").decode()
        key = idempotency_key or new_key()
        response = await self._rpc(pb.ADD_NODES, run_id=task_id, document=document, idempotency_key=key)
        return Run(response, nodes=())

    async def close_run(self, task_id: str) -> Run:
        """Lets an open run end once its nodes have. The answer lists no nodes."""
        response = await self._rpc(pb.CLOSE_RUN, run_id=task_id)
        return Run(response, nodes=())

    async def list_items(self, task_id: str, node_id: str, *, state: str | None = None) -> list[RunItem]:
        """The items of a node that has `for_each`, in its list's order. `state` is a node's, such as `FAILED`."""
        pages = await self._all_pages(pb.LIST_RUN_ITEMS, {"run_id": task_id, "node_id": node_id, "state": state})
        return [to_model(RunItem, item) for page in pages for item in page.items]

    async def create_request(
        self,
        type: str,
        to: str,
        payload: Any = None,
        *,
        expires_in_ms: int | None = None,
        revises: str | None = None,
        bound: bool = False,
        answer_schema: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
    ) -> Request:
        """Asks a member to approve or reject. If `bound`, it expires when the addressee's process leaves.

        `answer_schema` lists the fields that an approval may have besides `reason`, as JSON Schema or the short form.
        Inside a handler, the request is part of that call, and is withdrawn if the attempt ends without a result.
        """
        response = await self._rpc(
            pb.CREATE_REQUEST,
            type=type,
            to=to,
            idempotency_key=idempotency_key or new_key(),
            payload=payload,
            expires_in_ms=expires_in_ms,
            revises=revises,
            bound=bound,
            answer_schema=answer_schema,
            parent_context=parent_context(self._hub.endpoint),
        )
        return to_model(Request, response)

    async def request_shutdown(self, agent_id: str, reason: str | None = None) -> Request:
        """Asks an agent to finish its work and leave. It may refuse."""
        payload = {"reason": reason} if reason else None
        return await self.create_request("shutdown", agent_id, payload)

    async def submit_plan(self, plan: str | Mapping[str, Any], to: str = "lead", revises: str | None = None) -> Request:
        """Asks for a plan's approval. It is text, or has `summary`, `files`, `risk` and `change_count`."""
        return await self.create_request("plan", to, plan, revises=revises)

    async def get_request(self, id: str) -> Request:
        """A request as it stands."""
        response = await self._rpc(pb.GET_REQUEST, req_id=id)
        return to_model(Request, response)

    async def wait_for_response(self, id: str, timeout_ms: int | None = None) -> Request:
        """Returns the request once it has ended, in any way. After `timeout_ms` it raises `TimedOutError`."""
        for wait_ms in poll_waits_ms(timeout_ms):
            response = await self._rpc(pb.GET_REQUEST, req_id=id, wait_ms=wait_ms)
            request = to_model(Request, response)
            if request.status is not RequestStatus.PENDING:
                return request
        raise TimedOutError(f"`{request.to_agent}` has not answered {id} within {timeout_ms} ms", {"req_id": id})

    async def get_pending(self) -> list[Request]:
        """The requests that wait for this member: the oldest 1,000 at most."""
        response = await self._rpc(pb.GET_PENDING)
        return [to_model(Request, request) for request in response.requests]

    async def list_requests(
        self,
        *,
        to: str | None = None,
        from_agent: str | None = None,
        type: str | None = None,
        status: RequestStatus | str | None = None,
    ) -> list[Request]:
        """The team's requests that match, oldest first."""
        filters = {"to": to, "from": from_agent, "type": type, "status": status}
        pages = await self._all_pages(pb.LIST_REQUESTS, filters)
        return [to_model(Request, request) for page in pages for request in page.requests]

    async def respond(self, id: str, decision: Literal["approve", "reject"], payload: Any = None) -> Request:
        """Answers a request. A rejection's payload usually has a `reason` and a `suggestion`."""
        response = await self._rpc(pb.RESPOND, req_id=id, decision=decision, payload=payload)
        return to_model(Request, response)

    async def cancel_request(self, id: str) -> Request:
        """Withdraws a pending request of this member's."""
        response = await self._rpc(pb.CANCEL_REQUEST, req_id=id)
        return to_model(Request, response)

    async def send_message(self, to: str, content: Any, *, idempotency_key: str | None = None) -> Receipt:
        """Puts text, or any other JSON value, in a member's inbox."""
        if to == "*":
            raise InvalidArgumentError("`*` is nobody's name; use `broadcast` to reach the whole team")
        receipts = await self._send_message(to, content, idempotency_key)
        return receipts[0]

    async def broadcast(self, content: Any, *, idempotency_key: str | None = None) -> list[Receipt]:
        """Sends a message to `lead` and to every agent, but not to the sender."""
        return await self._send_message("*", content, idempotency_key)

    async def read_inbox(self, wait_ms: int | None = 0, ack: bool = True) -> list[Message]:
        """The oldest 1,000 messages at most, after waiting up to `wait_ms` for one; with `None`, for ever.

        They are acknowledged in the background once this has returned, so a timeout or a cancel loses none. Without
        `ack`, they stay in the inbox until `ack_messages`.
        """
        messages = await self._inbox.fetch(wait_ms)
        if ack:
            self._inbox.acknowledge_later([message.id for message in messages])
        return messages

    async def ack_messages(self, ids: Iterable[str]) -> None:
        """Removes messages from this member's inbox."""
        # A lone id is an iterable of strings too, and must not be split into its characters.
        id_list = [ids] if isinstance(ids, str) else list(ids)
        await self._rpc(pb.ACK_MESSAGES, ids=id_list)

    async def list_teammates(self) -> list[Teammate]:
        """The team's agents by id, offline ones included."""
        pages = await self._all_pages(pb.LIST_AGENTS, {})
        return [to_model(Teammate, agent) for page in pages for agent in page.agents]

    async def pending_requests_block(self) -> str:
        """What waits for this member, as a `<pending-requests>` block for a model. Empty if nothing does."""
        response = await self._rpc(pb.GET_PENDING)
        return response.block

    async def team_tools(self, format: Literal["anthropic", "openai"] = "anthropic") -> list[dict[str, Any]]:
        """The team tools, as the `tools` of Anthropic's Messages API or OpenAI's Chat Completions API."""
        if format not in ("anthropic", "openai"):
            raise InvalidArgumentError(f"format must be anthropic or openai, not {format!r}")
        response = await self._rpc(pb.LIST_TOOLS)
        tools = [to_dict(tool) for tool in response.tools]
        if format == "anthropic":
            return tools
        return [_as_openai_tool(tool) for tool in tools]

    async def dispatch_tool(self, name: str, input: Any = None) -> str:
        """Uses a team tool, and returns text for the model. An error is in that text, and is never raised.

        `input` is a dict, or JSON text as OpenAI gives it.
        """
        reply = await use_tool(self._hub, self._inbox, name, input)
        self._inbox.acknowledge_later(reply.message_ids)
        return reply.text

    def _build_call(self, intent: str, payload: Any, options: Mapping[str, Any]) -> pb.CallRequest:
        request = build_envelope(intent, payload, options, self._call_defaults)
        # If the user gave a trace id and no key, the hub derives the key from that id.
        if request.reach.trace_id:
            return request
        if not request.idempotency_key:
            request.idempotency_key = new_key()
        span = _tracing.current_ids()
        if span is not None:
            request.reach.trace_id = span.trace_id
            request.reach.parent_span_id = span.span_id
        return request

    async def _create_run(
        self, request: pb.CreateRunRequest, labels: Mapping[str, str] | None, budget: Amounts | None
    ) -> Run:
        if labels is not None:
            request.MergeFrom(read_message(pb.CreateRunRequest, "the run", labels=labels))
        if budget is not None:
            request.MergeFrom(pb.CreateRunRequest(budget=budget_field(budget)))
        response = await self._hub.unary(pb.CREATE_RUN, request)
        return Run(response, nodes=())

    async def _run_with_all_nodes(self, first_page: pb.Run) -> Run:
        pages = await self._with_later_pages(pb.GET_RUN, {"run_id": first_page.run_id}, first_page)
        nodes = [node for page in pages for node in page.nodes]
        return Run(first_page, nodes)

    async def _send_message(self, to: str, content: Any, idempotency_key: str | None) -> list[Receipt]:
        request = read_message(
            pb.SendMessageRequest, "the message", to=to, idempotency_key=idempotency_key or new_key()
        )
        # The content is set apart from the other fields, because `None` is a value here and must not be left out.
        request.content.CopyFrom(pb.Json(text=_json.dump(content, "the message")))
        response = await self._hub.unary(pb.SEND_MESSAGE, request)
        return [to_model(Receipt, receipt) for receipt in response.receipts]


def _as_openai_tool(anthropic_tool: dict[str, Any]) -> dict[str, Any]:
    function = {"parameters": anthropic_tool["input_schema"], **anthropic_tool}
    del function["input_schema"]
    return {"type": "function", "function": function}


def _task_error(run: Run, timeout_ms: int | None) -> TaskError:
    """The error for a run that has not succeeded. If it is still running, it is the wait that has timed out."""
    cause = run.error or ErrorInfo()
    if run.state == "RUNNING":
        cause = _wait_timeout_cause(run, timeout_ms)
    error_class = TaskTimeoutError if run.state in ("RUNNING", "TIMED_OUT") else TaskFailedError
    error = error_class(cause.message, cause.details)
    error.code = cause.code or error.code
    error.run = run
    return error


def _wait_timeout_cause(run: Run, timeout_ms: int | None) -> ErrorInfo:
    unfinished_ids = [node.id for node in run.nodes.values() if node.state in ("READY", "RUNNING")]
    listed_ids = ", ".join(unfinished_ids[:_MAX_NODES_IN_MESSAGE])
    message = f"run {run.run_id} goes on after {timeout_ms} ms, with these nodes: {listed_ids}"
    return ErrorInfo("TIMED_OUT", message, {"nodes": unfinished_ids})
