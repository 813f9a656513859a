"""A forged history in which every promise is kept, and the means to doctor it."""

from chaos.graph_work import CHILD, SCHEDULES
from chaos.output import OUTSIDE
from chaos.work import RATE, RATED, TURN_KEYS, TURNS

AGENT, OTHER = 11, 12


def event(t, event, name=None, **fields):
    return {"t": t, "at": str(t), "event": event, "name": name, "pid": 1} | fields


def result(name, attempt=1, pid=AGENT, given=None):
    return {"name": name, "attempt": attempt, "pid": pid, "given": given}


def attempt(t, name, number=1, how="returned", delivery="at_least_once", pid=AGENT, seconds=0.1, **fields):
    """A handler's start and, unless `how` is `None`, its end."""
    start = event(t, "start", name, attempt=number, key=name, skill=delivery, delivery=delivery, pid=pid) | fields
    return [start, *([event(t + seconds, "end", name, attempt=number, how=how, pid=pid)] if how else [])]


def call(name, outcome, asks=False):
    """A call that is sent at 1 s with a timeout of 2 s, ends at 50 s, and is audited."""
    told = [event(t, "outcome", name, via=via, outcome=outcome) for t, via in [(50, "call"), (90, "audit")]]
    return [event(1, "call", name, timeout_ms=2000, asks=asks), *told, event(51, "done", name)]


def fault(since, action, seconds=1, subject="agent", victim=AGENT):
    return event(since + seconds, "fault", action=action, subject=subject, victim=victim, since=since)


def router_stall(seconds, *directions):
    return fault(2, "stall", seconds, "service link", None) | {"target": "to router-2", "directions": list(directions)}


def message(t, name):
    return [
        event(t, "message", name),
        event(t + 1, "accepted", name, id=name),
        event(t + 1, "done", name),
        event(t + 10, "received", name, inbox="judge", id=name, type="message", req_id="", content={"name": name}),
    ]


def listed(name, type, status, attempt=None):
    """A request as it stands after all work."""
    return event(95, "listed", name, id=f"request of {name}", type=type, status=status, attempt=attempt)


def verdict(t, name, decision, **fields):
    return event(t, "verdict", name, id=f"request of {name}", decision=decision, asked=ASKED, fields=fields)


def doomed_run(name, ending):
    """A run that ends while an approval node and a gated node wait."""
    nodes = {"approval": "CANCELLED", "gated": "CANCELLED"}
    return [
        event(1, "run", name, ending=ending),
        *(event(t, "ran", name, via=via, state=ending, nodes=nodes) for t, via in [(5, "wait"), (90, "audit")]),
        event(6, "done", name),
        listed(f"{name}/approval", "approval", "cancelled"),
        listed(f"{name}/gated", "call", "cancelled"),
    ]


def entry(t, index, op, value, number=1, seconds=0.1, **fields):
    """What an attempt of the loop `j` logs for an entry that it is given."""
    about = {"index": index, "attempt": number, "op": op}
    return [event(t, "entered", "j", **about, **fields), event(t + seconds, "given", "j", **about, value=value)]


def step_code(t, index, number, nonce):
    about = {"index": index, "attempt": number, "nonce": nonce}
    return [event(t, "step began", "j", **about), event(t + 0.01, "step ended", "j", **about)]


# The loop's first attempt takes a step, and is suspended in a sleep. Its second one does the rest.
VALUES = ["nonce", None, 0, 1, "approved"]
ENDED = {"state": "succeeded", "values": VALUES, "unreceived": [2]}
LOOP = [
    event(1, "loop", "j", ending="succeeded"),
    event(2, "loop began", "j", attempt=1),
    *entry(2.1, 0, "step", "nonce"),
    *step_code(2.11, 0, 1, "nonce"),
    entry(3, 1, "sleep", None, ms=2000)[0],
    event(5, "loop began", "j", attempt=2),
    *entry(5.1, 0, "step", "nonce", 2),
    *entry(5.3, 1, "sleep", None, 2, ms=2000),
    *(event(4 + number, "sent", "j", data=number, accepted=True) for number in range(3)),
    *entry(6, 2, "receive", 0, 2),
    *entry(7, 3, "receive", 1, 2),
    *entry(8, 4, "ask", "approved", 2),
    listed("j/4", "question", "approved"),
    *(event(t, "looped", "j", via=via, **ENDED) for t, via in [(9, "wait"), (90, "audit")]),
    event(90, "journal", "j", steps={"0": "nonce"}),
    event(10, "done", "j"),
]


def piece(t, name, source, index, number, run):
    """A report of usage and a chunk, as a handler logs them."""
    tag = f"/{name.partition('/')[2]} {index} {run}"
    about = {"source": source, "index": index, "number": number, "tag": tag}
    return event(t, "produced", name, **about, skill="idempotent", key=f"key of {name}")


def chunk(id, name, source, index, number):
    """An event of a stream. Only a nested call has a `/` in its name."""
    call = {"skill": "idempotent", "key": f"key of {name}"} if "/" in name else {"skill": "", "key": ""}
    return {"id": id, "data": {"name": name, "source": source, "index": index, "number": number}, **call}


def readings(name, events, nested=False, ending="succeeded"):
    """A stream that is read live, and by the audit."""
    about = {"nested": nested, "events": events, "since": 1, "ending": ending}
    return [event(t, "read", name, via=via, **about) for t, via in [(9, "watch"), (90, "audit")]]


def sums(counts):
    """The usage that has so many reports of each tag."""
    return {tag: str(count) for tag, count in counts.items()} | {"usd": str(sum(counts.values()) / 10)}


# The loop's step has two chunks, and its second attempt comes by the same two places outside the steps.
LOOP_STREAM = [
    chunk(1, "j", OUTSIDE, 0, 0),
    chunk(2, "j", "nonce", 0, 0),
    chunk(3, "j", "nonce", 0, 1),
    chunk(4, "j", OUTSIDE, 1, 0),
]
# The first attempt of the call `p` fails after its child has ended. So the child's chunk is sent again.
PARENT_STREAM = [
    chunk(1, "p", "attempt 1", 0, 0),
    chunk(2, "p/0", "attempt 1", 0, 0),
    {"id": 3, "after": 0},
    chunk(4, "p/0", "attempt 1", 0, 0),
    chunk(5, "p", "attempt 2", 0, 0),
]
COUNTS = {"j": {"/ 0 outside": 1, "/ 0 1": 2, "/ 1 outside": 1}, "p": {"/ 0 1": 2, "/0 0 1": 1, "/ 0 2": 1}}
OUTPUT = [
    *(piece(t + index, "j", OUTSIDE, index, 0, OUTSIDE) for t in [2, 5] for index in [0, 1]),
    *(piece(2.11, "j", "nonce", 0, number, 1) for number in [0, 1]),
    *readings("j", LOOP_STREAM),
    *call("p", result("p", 2)),
    *attempt(2, "p", how="failed"),
    *(piece(2, "p", "attempt 1", 0, number, 1) for number in [0, 1]),
    *attempt(2.01, "p/0", seconds=0.01),
    piece(2.01, "p/0", "attempt 1", 0, 0, 1),
    event(2.05, "outcome", "p/0", via="parent", outcome=result("p/0")),
    *attempt(3, "p", 2),
    piece(3, "p", "attempt 2", 0, 0, 2),
    *readings("p", PARENT_STREAM, nested=True),
    *(event(90, "used", name, via="audit", usage=sums(counts)) for name, counts in COUNTS.items()),
    event(90, "summed", since=89, groups={name: sums(counts) for name, counts in COUNTS.items()}),
]


def limited(name, sent, *spans, skill="one_at_a_time", key="ana", outcome=None, pid=AGENT):
    """A call under a limit, whose attempts work for these spans. The last gives the result, if it has no `outcome`."""
    lines = [event(sent, "limited", name, skill=skill, key=key), event(sent + 0.01, "in line", name)]
    for number, (began, ended) in enumerate(spans, 1):
        lines.append(event(began, "limited began", name, attempt=number, pid=pid))
        lines.append(event(ended, "limited ended", name, attempt=number, pid=pid))
    outcome = outcome or {"name": name, "attempt": len(spans)}
    return [*lines, event(80, "limited outcome", name, outcome=outcome, first=None)]


PER_S = RATE["per_ms"] / 1000
LIMITS = [
    event(1, "queue", "t"),
    *limited("t/0", 1, (2, 3), (4, 5)),
    *limited("t/1", 1.1, (6, 7)),
    *limited("t/2", 1.2, (8, 9)),
    *limited("t/another key", 1.3, (2, 9), key="bo"),
    # Two calls that both have a turn may begin in either order.
    *limited("t/a", 1, (3, 9), skill="two_at_a_time"),
    *limited("t/b", 1.1, (2, 4), skill="two_at_a_time"),
    *limited("t/c", 1.2, (5, 6), skill="two_at_a_time"),
    event(81, "done", "t"),
    *(event(90, "filled", skill=skill, key=key, waiting=[]) for skill in TURNS for key in TURN_KEYS),
    event(1, "burst", "b"),
    *(line for n in range(RATE["limit"]) for line in limited(f"b/{n}", 1, (1.1, 1.1), skill=RATED[n % 2])),
    *limited("b/held back", 1, (1.1 + PER_S, 1.1 + PER_S), skill=RATED[0]),
    *limited("b/another key", 1, (1.1, 1.1), skill=RATED[0], key="bo"),
    event(81, "done", "b"),
]


def scheduled(*times, state="SUCCEEDED"):
    return [{"time": time, "state": state} for time in times]


def alarm(t, run_id, generation, state, number=1):
    """An attempt at the `on_failure` of a run of the family `f`."""
    key = f"{run_id}:failure-{generation}.on_failure"
    return [*attempt(t, f"f/{key}", number), event(t, "alarm", "f", key=key, run_id=run_id, state=state)]


def family_run(name, run_id, *endings, graph=CHILD, parent_call="key"):
    about = {"run_id": run_id, "graph": graph, "parent_call": parent_call}
    return event(90, "family run", name, **about, state=endings[-1], endings=list(endings))


# The run `f` fails with its child, and is retried. The handler `g` is cancelled.
GRAPHS = [
    *(
        event(90, "schedule", name, first=100, until=109.5, runs=scheduled(100, 106, 108), skips=[[102, 104]])
        for name in SCHEDULES
    ),
    event(1, "family", "f", caller="node", ending="FAILED", graphs=[CHILD]),
    event(3, "family ended", "f", state="FAILED", error="as the payload says"),
    *alarm(3, "parent", 0, "FAILED"),
    *alarm(3, "child", 0, "FAILED"),
    event(5, "family retried", "f", state="SUCCEEDED", error=None, node=None),
    event(5, "done", "f"),
    family_run("f", "parent", "FAILED", "SUCCEEDED", graph="f", parent_call=None),
    family_run("f", "child", "FAILED", "SUCCEEDED"),
    event(1, "family", "g", caller="handler", ending="CANCELLED", graphs=[CHILD]),
    event(3, "family ended", "g", state="CANCELLED", error="it was cancelled"),
    event(3, "done", "g"),
    family_run("g", "stopped", "CANCELLED"),
    event(89, "families read", open_calls=[]),
]


def task_try(token, *times, won=True, outcome="done", refusal=None, holder="judge", pid=1):
    """A try at the task `k/long`. `times` are those of as many of its four steps as it came to."""
    steps = {
        "claiming": {"holder": holder, "has_process": pid != 1},
        "claimed": {"won": won},
        "finishing": {"outcome": outcome},
        "task finished": {"refusal": refusal},
    }
    pairs = zip(times, steps.items(), strict=False)
    return [event(t, step, "k/long", token=token, pid=pid, **fields) for t, (step, fields) in pairs]


# One member gives the task back, another is refused meanwhile, and a third finishes it.
TASKS = [
    event(1, "board", "k", tasks=["long"]),
    *task_try("given back", 2, 2.1, 4, 4.1, outcome="released"),
    *task_try("too late", 3, 3.1, won=False, holder="approver"),
    event(3, "stray finish", "k/long", refusal="PERMISSION_DENIED"),
    *task_try("last", 70, 70.1, 72, 72.1, holder="agent-1", pid=AGENT),
    event(73, "done", "k"),
    event(90, "task", "k/long", state="SUCCEEDED", result="last"),
]
ASKED, EDITED = {"to": "ana", "amount": 250}, {"to": "ana", "amount": 120}
FIRST = result("r/first")
NODES = {"first": FIRST, "gated": result("r/gated"), "last": result("r/last", given=[FIRST])}
YES, NO = ["approved", {"by": 0}], ["rejected", {"by": 1}]
SOUND = [
    *call("c", result("c")),
    *attempt(2, "c"),
    event(1, "run", "r", ending="SUCCEEDED", parents={"first": [], "last": ["first"]}, items=[]),
    event(2, "accepted", "r", id="run-1"),
    *attempt(3, "r/first"),
    verdict(3, "r/gated", "approve", amount=120, reason="half is enough"),
    *attempt(3.5, "r/gated", skill="gated", payload=EDITED),
    listed("r/gated", "call", "approved"),
    event(3, "intrusion", "r", action="call", key="run-1.gated", refusal="INVALID_ARGUMENT"),
    *attempt(4, "r/last"),
    *(event(t, "ran", "r", via=via, state="SUCCEEDED", nodes=NODES) for t, via in [(5, "wait"), (90, "audit")]),
    event(6, "done", "r"),
    event(1, "request", "q"),
    event(2, "accepted", "q", id="vote_1"),
    event(3, "answer", "q", answer=YES, won=True),
    event(4, "answer", "q", answer=NO, won=False),
    *(event(t, "standing", "q", via=via, answer=YES) for t, via in [(4, "answer"), (90, "audit")]),
    event(5, "received", "q", inbox="lead", id="n", type="vote_response", req_id="vote_1", content={}),
    event(6, "done", "q"),
    *message(1, "m1"),
    *message(3, "m2"),
    *doomed_run("cancelled run", "CANCELLED"),
    *doomed_run("failed run", "FAILED"),
    *doomed_run("late run", "TIMED_OUT"),
    *call("rejected", "REJECTED"),
    verdict(2, "rejected", "reject"),
    listed("rejected", "call", "rejected"),
    *call("cancelled", "CANCELLED"),
    event(2, "hung up", "cancelled"),
    event(3, "cancel", "cancelled"),
    listed("cancelled", "call", "cancelled"),
    event(1, "call", "left", timeout_ms=2000, asks=False),
    event(2, "hung up", "left"),
    event(2, "done", "left"),
    listed("left", "call", "pending"),
    *call("asks", result("asks", 2), asks=True),
    *attempt(2, "asks", how="failed"),
    *attempt(3, "asks", 2),
    listed("asks", "advice", "cancelled", attempt=1),
    listed("asks", "advice", "pending", attempt=2),
    *LOOP,
    *OUTPUT,
    *LIMITS,
    *GRAPHS,
    *TASKS,
    event(99, "finished"),
]


def fits(line, pattern):
    return pattern.items() <= line.items()


def without(**pattern):
    return [line for line in SOUND if not fits(line, pattern)]


def changed(changes, **pattern):
    return [line | changes if fits(line, pattern) else line for line in SOUND]


def repeated(changes, **pattern):
    return SOUND + [line | changes for line in SOUND if fits(line, pattern)]
