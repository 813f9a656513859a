"""The classes of the hub's answers. Times are `datetime`s in UTC, and a field that the hub left out is empty."""

from collections.abc import Sequence
from datetime import datetime
from enum import Enum
from functools import cached_property
from typing import Any

import msgspec

from . import _proto as pb
from ._messages.to_python import json_value, time_value, to_model

# Sums by name, such as `{"usd": 0.02, "input_tokens": 900}`.
Sums = dict[str, int | float]


class _Model(msgspec.Struct, frozen=True, rename={"from_agent": "from", "to_agent": "to", "req_type": "type"}):
    """The base of the models. Three fields have other names than in the hub's messages, since `from` is a keyword."""


class RequestStatus(str, Enum):
    """Where a request stands. Each member equals its string."""

    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    CANCELLED = "cancelled"

    def __str__(self) -> str:
        return self.value


class ErrorInfo(_Model, frozen=True):
    """Why a call, a node or a run did not succeed."""

    code: str = ""
    message: str = ""
    details: dict[str, Any] = {}


class Progress(_Model, frozen=True):
    """A handler's report. `data` is its partial output, if any."""

    note: str = ""
    data: Any = None


class Chunk(_Model, frozen=True):
    """What a handler emitted. `id` rises within a stream. Only a nested call's has `skill` and `idempotency_key`."""

    data: Any = None
    id: int = 0
    skill: str = ""
    idempotency_key: str = ""


class Reset(_Model, frozen=True):
    """Work is being done again, so drop every chunk whose `id` is over `after`. Those that still stand come again."""

    after: int = 0
    id: int = 0


class Candidate(_Model, frozen=True):
    """How well one skill fits an intent, and why it won or lost."""

    skill: str = ""
    semantic: float = 0
    constraint: float = 0
    score: float = 0
    verdict: str = ""
    reason: str = ""
    description: str = ""
    input_schema: Any = None


class Chosen(_Model, frozen=True):
    """Who would get a call. `agent_id` is empty while no agent of the skill is online."""

    skill: str = ""
    agent_id: str = ""


class Route(_Model, frozen=True):
    """Where an intent would go. If nowhere, `error` is what a call would get."""

    chosen: Chosen | None = None
    candidates: list[Candidate] = []
    error: ErrorInfo | None = None


class CallResult(_Model, frozen=True):
    """Where a call stands: `waiting`, `running`, `suspended`, `succeeded`, `failed`, `timed_out` or `cancelled`.

    `reason` says why it waits or is suspended. `unreceived` has the messages that an ended call never received.
    `usage` includes its failed attempts and its nested calls. `progress` is its handler's last report.
    """

    state: str = ""
    result: Any = None
    error: ErrorInfo | None = None
    skill: str = ""
    agent_id: str = ""
    attempts: int = 0
    deduplicated: bool = False
    idempotency_key: str = ""
    trace_id: str = ""
    route: Candidate | None = None
    reason: str = ""
    unreceived: list[Any] = []
    usage: Sums = {}
    labels: dict[str, str] = {}
    budget: Sums = {}
    from_agent: str = ""
    created_at: datetime | None = None
    finished_at: datetime | None = None
    progress: Progress | None = None

    @property
    def suspended(self) -> bool:
        """Whether its handler only waits, and has been unloaded."""
        return self.state == "suspended"


class Usage(_Model, frozen=True):
    """What handlers have reported. `groups` has the sums of each skill, agent or value of a label."""

    groups: dict[str, Sums] = {}
    total: Sums = {}


class Offer(_Model, frozen=True):
    """A call with strategy `pool`. `score` is the skill's routing score, and the bid of an agent with no opinion."""

    skill: str = ""
    intent: str = ""
    payload: Any = None
    score: float = 0


class Request(_Model, frozen=True):
    """A question to one member, and its answer. `delivery` is `pushed`, or `waiting` if the addressee was absent.

    `answer_schema` lists the fields that an approval may have. If `edits` is set, those replace the fields of that
    object in `payload`. If `asker_epoch` is not 0, it is a plan that ends with that process of the asker.
    """

    req_id: str = ""
    req_type: str = ""
    from_agent: str = ""
    to_agent: str = ""
    payload: Any = None
    status: RequestStatus = RequestStatus.PENDING
    response_payload: Any = None
    reason: str = ""
    revises: str = ""
    answer_schema: Any = None
    edits: str = ""
    asker_epoch: int = 0
    delivery: str = ""
    decided_by: str = ""
    trace_id: str = ""
    created_at: datetime | None = None
    expires_at: datetime | None = None
    decided_at: datetime | None = None

    @property
    def approved(self) -> bool:
        """False while it is pending, and after a rejection, an expiry or a withdrawal."""
        return self.status is RequestStatus.APPROVED


class NestedCall(_Model, frozen=True):
    """A nested call, as its parent's journal has it. It is `guarded` if its skill is `at_most_once` or gated."""

    idempotency_key: str = ""
    agent_id: str = ""
    attempts: int = 0
    guarded: bool = False


class JournalEntry(_Model, frozen=True):
    """One `step`, `sleep`, `ask`, `receive` or nested `call` of a handler.

    `name` is a step's name, a request's type or a call's skill. `state` is `running`, `waiting`, `succeeded`, `failed`
    or `cancelled`.
    """

    kind: str = ""
    name: str = ""
    state: str = ""
    attempt: int = 0
    result: Any = None
    error: ErrorInfo | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    id: str = ""
    due_at: datetime | None = None
    req_id: str = ""
    request: Request | None = None
    call: NestedCall | None = None


class Journal(_Model, frozen=True):
    """What a call's handler has done or waited for, in the order in which it was first stored."""

    entries: list[JournalEntry] = []


class Message(_Model, frozen=True):
    """One message of an inbox. `type` is `message`, `broadcast`, `TYPE_request` or `TYPE_response`."""

    id: str = ""
    type: str = ""
    from_agent: str = ""
    content: Any = None
    req_id: str = ""
    status: RequestStatus | None = None
    created_at: datetime | None = None


class Receipt(_Model, frozen=True):
    """One addressee of a message. `delivery` is `pushed`, or `waiting` if it is absent."""

    to_agent: str = ""
    id: str = ""
    delivery: str = ""


class Teammate(_Model, frozen=True):
    """An agent's card and status: `idle`, `working`, `draining`, `offline` or `shutdown`."""

    agent_id: str = ""
    role: str = ""
    status: str = ""
    skills: list[dict[str, Any]] = []
    max_task_concurrency: int = 0
    slots_in_use: int = 0
    slots_stuck: int = 0


class Schedule(_Model, frozen=True):
    """When a saved graph runs by itself. `overlap` is `skip` or `allow`."""

    cron: str = ""
    timezone: str = "UTC"
    overlap: str = "skip"


class ScheduleSkip(_Model, frozen=True):
    """Scheduled times in a row at which no run started, for one reason."""

    first_time: datetime | None = None
    last_time: datetime | None = None
    reason: str = ""


class GraphVersion(_Model, frozen=True):
    """One version of a saved graph."""

    version: int = 0
    saved_by: str = ""
    saved_at: datetime | None = None


class SavedGraph(_Model, frozen=True):
    """A graph that the hub keeps. Its scheduled runs act as `runs_as`, and `last_run_id` is the latest of them.

    Only `get_graph` gives `document` and `versions`. `changed` is true if `save_graph` made a new version.
    """

    graph_name: str = ""
    version: int = 0
    description: str = ""
    examples: list[str] = []
    input_schema: Any = None
    schedule: Schedule | None = None
    paused: bool = False
    next_times: list[datetime] = []
    skips: list[ScheduleSkip] = []
    last_run_id: str = ""
    runs_as: str = ""
    saved_by: str = ""
    saved_at: datetime | None = None
    document: str = ""
    versions: list[GraphVersion] = []
    changed: bool = False


class Task(_Model, frozen=True):
    """One task of a board. It is `PENDING` while it is blocked, `READY` to claim, and `RUNNING` while it is held.

    `list_tasks` gives a done task's `result`. `claim_task` gives `input` and `parent_results`, and names in
    `large_parents` those whose results are too large to be among them.
    """

    id: str = ""
    title: str = ""
    description: str = ""
    role: str = ""
    state: str = ""
    holder: str = ""
    depends_on: list[str] = []
    blocked_by: list[str] = []
    result: Any = None
    error: ErrorInfo | None = None
    reason: str = ""
    run_id: str = ""
    parent_results: dict[str, Any] = {}
    large_parents: list[str] = []
    input: Any = None


class AddedTasks(_Model, frozen=True):
    """The ids of the tasks that were added, and of their board's run."""

    run_id: str = ""
    added: list[str] = []


class TaskDescription(_Model, frozen=True):
    """What a task node asks of a teammate. An empty `role` means any."""

    title: str = ""
    description: str = ""
    role: str = ""


class RunItem(_Model, frozen=True):
    """One item of a node that has `for_each`. `index` counts from 0, and `reason` says why its fallback was called."""

    index: int = 0
    state: str = ""
    item: Any = None
    input: Any = None
    output: Any = None
    error: ErrorInfo | None = None
    used_fallback: bool = False
    reason: str = ""
    attempts: int = 0


class RunNode(_Model, frozen=True):
    """Where one node of a run stands. `reason` says why it waits, was skipped, or used its fallback.

    If it is a `task`, its holder is in `agent_id`.
    """

    id: str = ""
    state: str = ""
    output: Any = None
    error: ErrorInfo | None = None
    reason: str = ""
    intent: str = ""
    skill: str = ""
    agent_id: str = ""
    attempts: int = 0
    depends_on: list[str] = []
    input_sources: dict[str, str] = {}
    used_fallback: bool = False
    items: int = 0
    items_ended: int = 0
    req_id: str = ""
    ready_at: datetime | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    items_failed: int = 0
    task: TaskDescription | None = None


class Run:
    """One execution of a graph. `state` is `RUNNING`, `SUCCEEDED`, `FAILED`, `TIMED_OUT` or `CANCELLED`.

    `graph_version` is 0 unless its graph was a saved one. It takes more nodes while it is `open`. `board` is a board's
    name, and `parent_call` is the key of the call for which it runs, if its graph was called as a skill.
    """

    def __init__(self, run: pb.Run, nodes: Sequence[pb.RunNode]) -> None:
        self.run_id = run.run_id
        self.task_id = run.run_id
        self.graph_name = run.graph_name
        self.state = pb.CHOICES["RunState"].get(run.state, "")
        self.trace_id = run.trace_id
        self.error = to_model(ErrorInfo, run.error) if run.HasField("error") else None
        self.graph_version = run.graph_version
        self.open = run.open
        self.board = run.board
        self.parent_call = run.parent_call
        self._run = run
        self._nodes = nodes

    @cached_property
    def scheduled_for(self) -> datetime | None:
        """Its time, if a schedule started it."""
        return time_value(self._run.scheduled_for) if self._run.HasField("scheduled_for") else None

    @cached_property
    def output(self) -> Any:
        """Its result once it has succeeded, if its graph has an `output` or was called as a skill."""
        return json_value(self._run.output)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The calls of its nodes inherit these."""
        return dict(self._run.labels)

    @cached_property
    def budget(self) -> Sums:
        """The most that its nodes may use together, as its latest retry has left it."""
        return json_value(self._run.budget) or {}

    @cached_property
    def usage(self) -> Sums:
        """What its nodes have used, in all retries."""
        return json_value(self._run.usage) or {}

    @cached_property
    def outputs(self) -> dict[str, Any]:
        """The output of each node that has succeeded, by id."""
        states = pb.CHOICES["NodeState"]
        return {node.id: json_value(node.output) for node in self._nodes if states.get(node.state) == "SUCCEEDED"}

    @cached_property
    def nodes(self) -> dict[str, RunNode]:
        """Each node by id, in the graph's order."""
        return {node.id: to_model(RunNode, node) for node in self._nodes}

    def __repr__(self) -> str:
        return f"Run(task_id={self.task_id!r}, graph_name={self.graph_name!r}, state={self.state!r})"
