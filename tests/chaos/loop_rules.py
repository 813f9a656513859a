"""The promises about durable handlers, as rules over a `History`. Each rule yields a line for every breach.

An entry is known by its loop's name and its index. It is recorded by the time that a handler logs it as `given`.
"""

from collections import Counter, defaultdict

from chaos.attempts import root
from chaos.plan import LOST_S

# How late a sleeper may go on once nothing is wrong. It may be given to a dead agent that is not yet declared lost.
WAKE_S = 2 * LOST_S + 5
# The hub counts a sleep on the database's clock, and the logs are on the monotonic one.
DRIFT_S = 0.05


def loops_end_with_what_they_were_given(history):
    """Every attempt gets the same for an entry, and that is what the call's result and its journal hold."""
    given = by_entry(history, "given")
    for (name, index), events in given.items():
        if any(each.value != events[0].value for each in events):
            yield f"{name}: entry {index} gave {[(each.attempt, each.value) for each in events]}"

    endings = history.by_name("looped")
    for loop in (each for each in history["loop"] if endings[each.name]):
        ended = endings[loop.name][0]
        if ended.state != loop.ending:
            yield f"{loop.name}: should have {loop.ending}, and ended as {vars(ended)}"
        for index, value in enumerate(ended.values or []):
            if [each.value for each in given.get((loop.name, index), [])][:1] != [value]:
                yield f"{loop.name}: its result has {value} for entry {index}, which no attempt was given first"

    journals = {each.name: each.steps for each in history["journal"]}
    for (name, index), (first, *_) in given.items():
        if first.op == "step" and name in journals and journals[name].get(str(index)) != first.value:
            yield f"{name}: step {index} gave {first.value}, and its journal has {journals[name]}"


def no_recorded_step_runs_again(history):
    """Attempts are compared by number, since one that was frozen may wake in a step that a later one has recorded."""
    recorded = recorded_nonces(history)
    for (name, index), runs in by_entry(history, "step began").items():
        for kept in (each for each in runs if each.nonce in recorded):
            for again in (each for each in runs if each is not kept and each.attempt >= kept.attempt):
                yield f"{name}: step {index} was recorded by attempt {kept.attempt}, and ran in attempt {again.attempt}"


def replaced_attempts_write_nothing(history):
    recorded = recorded_nonces(history)
    for step in late_steps(history):
        if step.nonce in recorded:
            yield f"{step.name}: step {step.index} was recorded by attempt {step.attempt}, after a later one had begun"


def no_sleeper_is_forgotten(history):
    """A sleep lasts for its time, and then ends soon, unless a fault is in the way or its call is cancelled."""
    given = by_entry(history, "given")
    cancelled = history.by_name("cancel")
    for (name, index), (began, *_) in by_entry(history, "entered").items():
        if began.op != "sleep":
            continue
        if (name, index) not in given:
            if root(name) not in cancelled:
                yield f"{name}: its sleep {index} of {began.at} never ended"
            continue
        woke = given[name, index][0]
        seconds = began.ms / 1000
        undisturbed_since = max([began.t, *(fault.t for fault in history["fault"] if fault.since < woke.t)])
        if not began.t + seconds - DRIFT_S <= woke.t <= undisturbed_since + seconds + WAKE_S:
            yield f"{name}: its sleep {index} of {seconds} s, from {began.at}, took {woke.t - began.t:.2f} s"


def messages_to_calls_in_order_and_once(history):
    """What a handler received, and then what its ended call lists, is what was sent."""
    received = defaultdict(list)
    for (name, _), (first, *_) in sorted(by_entry(history, "given").items()):
        if first.op == "receive":
            received[name].append(first.value)
    sent = history.by_name("sent")
    for name, (ended, *_) in history.by_name("looped").items():
        found = received[name] + ended.unreceived
        accepted = [each.data for each in sent[name] if each.accepted]
        # A message that was stored is refused if its acknowledgement is lost, and the call ends before the resend.
        allowed = [accepted, [each.data for each in sent[name]]]
        if ended.state == "cancelled":
            # A cancel may come after a receive has taken a message, and before the handler is given it.
            allowed += [each[: len(received[name])] + each[len(received[name]) + 1 :] for each in allowed]
        if found not in allowed:
            yield f"{name}: {accepted} were sent, {received[name]} received, and {ended.unreceived} left"


def an_ask_is_made_once(history):
    requests = history.by_name("listed")
    given = by_entry(history, "given")
    for (name, index), (entered, *_) in by_entry(history, "entered").items():
        statuses = [each.status for each in requests[f"{name}/{index}"]]
        answers = [each.value for each in given.get((name, index), [])][:1]
        if entered.op == "ask" and (len(statuses) > 1 or (answers and answers != statuses)):
            yield f"{name}: its ask {index} made requests that are {statuses}, and was given {answers}"


LOOP_RULES = [
    loops_end_with_what_they_were_given,
    no_recorded_step_runs_again,
    replaced_attempts_write_nothing,
    no_sleeper_is_forgotten,
    messages_to_calls_in_order_and_once,
    an_ask_is_made_once,
]


def tally(history):
    """What the durable handlers did. A thing that never happened is left out."""
    given = by_entry(history, "given")
    counts = Counter("calls" if first.op == "child" else f"{first.op}s" for first, *_ in given.values())
    counts["replays"] = len(history["given"]) - len(given)
    counts["seen suspended"] = len(history["seen suspended"])
    counts["steps run again"] = len(history["step began"]) - len(by_entry(history, "step began"))
    counts["steps ended by replaced attempts"] = len(late_steps(history))
    return +counts


def by_entry(history, event):
    groups = defaultdict(list)
    for each in history[event]:
        groups[each.name, each.index].append(each)
    return dict(groups)


def recorded_nonces(history):
    """The results of steps that a handler was given, or that a journal holds."""
    given = {each.value for each in history["given"] if each.op == "step"}
    return given | {nonce for each in history["journal"] for nonce in each.steps.values()}


def late_steps(history):
    """The steps whose code ended when a later attempt had begun."""
    starts = history.by_name("loop began")

    def is_late(step):
        return any(start.attempt > step.attempt and start.t < step.t for start in starts[step.name])

    return [step for step in history["step ended"] if is_late(step)]
