"""The hub's promises, as rules over a `History`. Each rule yields a line for every breach."""

from collections import Counter

from chaos.attempts import Attempts, root
from chaos.graph_rules import GRAPH_RULES
from chaos.limit_rules import LIMIT_RULES
from chaos.loop_rules import LOOP_RULES
from chaos.outcomes import outcomes, results
from chaos.output_rules import OUTPUT_RULES
from chaos.task_rules import TASK_RULES
from chaos.work import GATED, QUESTION

# The errors that turn an intruder away. With `KEY_CONFLICT`, it was only too late.
REFUSALS = {"INVALID_ARGUMENT", "PERMISSION_DENIED", "NOT_FOUND"}


def all_work_ends(history):
    done = history.by_name("done").keys() | history.by_name("error").keys()
    for kind in ["call", "run", "request", "message", "loop", "queue", "burst", "family", "board"]:
        if not history[kind]:
            yield f"no {kind} was made"
        yield from (f"{each.name}: the {kind} never ended" for each in history[kind] if each.name not in done)
    yield from (f"{each.name}: {each.error}" for each in history["error"])
    if not history["finished"]:
        yield "the clients did not finish"


def no_process_dies(history):
    return (f"{each.name} {each.how}" for each in history["died"])


def nothing_acknowledged_is_lost(history):
    """What a client was told is what the audit reads after the last fault."""
    done = history.by_name("done")
    readings = {
        "outcome": ["outcome"],
        "ran": ["state", "nodes"],
        "standing": ["answer"],
        "looped": ["state", "values", "unreceived"],
    }
    for event, fields in readings.items():
        for name, seen in history.by_name(event).items():
            told, audited = ([getattr(each, field) for field in fields] for each in (seen[0], seen[-1]))
            if name in done and (seen[-1].via != "audit" or told != audited):
                yield f"{name}: {told} was acknowledged, and is now {audited if seen[-1].via == 'audit' else 'unread'}"
    sent, received = history.by_name("message"), {each.id for each in history["received"]}
    for name, accepted in history.by_name("accepted").items():
        if name in sent and accepted[0].id not in received:
            yield f"{name}: the message was acknowledged, and never arrived"


def one_outcome_a_key(history):
    for name, seen in outcomes(history).items():
        if any(outcome != seen[0] for outcome in seen):
            yield f"{name}: has the outcomes {seen}"
    for event, field in [("accepted", "id"), ("start", "key")]:
        for name, events in history.by_name(event).items():
            if len(values := {getattr(each, field) for each in events}) > 1:
                yield f"{name}: has more than one {field}: {sorted(values)}"


def outcomes_are_earned(history):
    """A result is that of the last attempt, and an error has its cause in the logs."""
    attempts = Attempts(history)
    for name, seen in outcomes(history).items():
        if not attempts.explain(name, seen[0]):
            yield f"{name}: nothing explains the outcome {seen[0]}"


def no_attempt_outside_the_table(history):
    return (f"{name}: {what}" for name, cause, what in Attempts(history).repeats() if cause is None)


def one_answer_a_request(history):
    answers, standings, accepted = (history.by_name(event) for event in ["answer", "standing", "accepted"])
    notices = Counter(each.req_id for each in history["received"] if each.type == "vote_response")
    for name in history.by_name("request").keys() & history.by_name("done").keys():
        won, seen = [each.answer for each in answers[name] if each.won], [each.answer for each in standings[name]]
        if len(won) != 1 or any(answer != won[0] for answer in seen):
            yield f"{name}: the answers {won} were accepted, and {seen} were seen to stand"
        elif (told := notices[accepted[name][0].id]) != (won[0][0] != "cancelled"):
            yield f"{name}: ended as {won[0]}, and its asker got {told} responses"


def messages_in_order_and_once(history):
    """The reader acknowledges all that it has read before it reads again, so nothing may come twice."""
    sent, accepted = history.by_name("message"), history.by_name("accepted")
    named = [each for each in history["received"] if each.inbox == "judge"]
    for name, times in Counter(each.content["name"] for each in named).items():
        if times > 1:
            yield f"{name}: arrived {times} times"
    latest = None
    for name in (each.content["name"] for each in named if each.type == "message"):
        if latest and accepted[name] and accepted[name][0].t < latest.t:
            yield f"{name}: arrived after {latest.name}, which was sent after it was acknowledged"
        if not latest or sent[name][0].t > latest.t:
            latest = sent[name][0]


def runs_give_the_right_outputs(history):
    """Each node's output is that of its own call, made with its parents' outputs."""
    ran = history.by_name("ran")
    for run in (run for run in history["run"] if ran[run.name]):
        state, nodes = ran[run.name][0].state, ran[run.name][0].nodes
        unknown = nodes.get("last") == "OUTCOME_UNKNOWN"
        if state != ("FAILED" if unknown else run.ending):
            yield f"{run.name}: ended as {state}, with {nodes}"
            continue
        if run.ending != "SUCCEEDED":
            continue
        for id, parents in run.parents.items():
            if unknown and id == "last":
                continue
            given = [nodes[parent] for parent in parents] or None
            wanted = [(name, given) for name in (run.items if id == "each" else [f"{run.name}/{id}"])]
            if [(output["name"], output["given"]) for output in results(nodes[id])] != wanted:
                yield f"{run.name}: `{id}` gave {nodes[id]}, and should have {wanted}"


def requests_end_with_their_askers(history):
    """Once all work has ended, a request is pending if and only if its asker hung up, or gave a result."""
    done = history.by_name("done")
    cancelled = history.by_name("cancel")
    seen = outcomes(history)
    # A request is known by its name and its attempt. Only a handler's has an attempt.
    lasting = {(each.name, None) for each in history["hung up"] if each.name not in cancelled}
    for call in history["call"]:
        if call.asks and call.name in seen and isinstance(outcome := seen[call.name][0], dict):
            lasting.add((call.name, outcome["attempt"]))

    pending = [each for each in history["listed"] if each.status == "pending"]
    for request in pending:
        if root(request.name) in done and (request.name, request.attempt) not in lasting:
            yield f"{request.name}: {request.id} is pending, and was made by {asker(request)} that has ended"
    for name, attempt in lasting - {(request.name, request.attempt) for request in pending}:
        why = f"attempt {attempt} gave its result" if attempt else "its caller only hung up"
        yield f"{name}: has no pending request, though {why}"


def gated_work_is_as_approved(history):
    """A gated handler starts only after an approval that stands, and with its fields. Only it can end its node."""
    standing = {each.id for each in history["listed"] if each.status == "approved"}
    verdicts = history.by_name("verdict")
    starts = [start for start in history["start"] if start.skill == GATED]
    for start in starts:
        earlier = (each for each in verdicts[start.name] if each.t < start.t)
        approved = [as_approved(each) for each in earlier if each.decision == "approve" and each.id in standing]
        if start.payload not in approved:
            yield f"{start.name}: attempt {start.attempt} got {start.payload}, and {approved or 'nothing'} was approved"

    sources = {(start.name, start.attempt, start.pid) for start in starts}
    for run in history["ran"]:
        for result in results(run.nodes.get("gated")):
            if (f"{run.name}/gated", result["attempt"], result["pid"]) not in sources:
                yield f"{run.name}: its gated node succeeded with {result}, which no gated handler gave"


def keys_of_nodes_are_closed(history):
    for each in history["intrusion"]:
        if each.refusal not in REFUSALS:
            yield f"{each.name}: a teammate's {each.action} under {each.key} got {each.refusal or 'no error'}"


RULES = [
    all_work_ends,
    no_process_dies,
    nothing_acknowledged_is_lost,
    one_outcome_a_key,
    outcomes_are_earned,
    no_attempt_outside_the_table,
    one_answer_a_request,
    messages_in_order_and_once,
    runs_give_the_right_outputs,
    requests_end_with_their_askers,
    gated_work_is_as_approved,
    keys_of_nodes_are_closed,
    *LOOP_RULES,
    *OUTPUT_RULES,
    *LIMIT_RULES,
    *GRAPH_RULES,
    *TASK_RULES,
]


def check(history):
    """The breaches of each rule that has any."""
    return {rule.__name__: breaches for rule in RULES if (breaches := list(rule(history)))}


def asker(request):
    """What made a request that was listed."""
    if request.attempt:
        return "an attempt"
    if request.type == QUESTION:
        return "an ask"
    if request.type == "call":
        if request.name == root(request.name):
            return "a gated call"
        return "a nested gated call" if request.name.startswith("j") else "a gated node"
    return "an approval node" if request.type == "approval" else "a client"


def as_approved(verdict):
    """The payload that an approval allows. Its fields replace the call's, and its `reason` is no field."""
    return verdict.asked | {name: value for name, value in verdict.fields.items() if name != "reason"}
