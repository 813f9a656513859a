"""The promises about schedules, `on_failure` and child runs, as rules over a `History`.

Each rule yields a line for every breach.
"""

from collections import Counter, defaultdict

from chaos.graph_work import KEPT_SKIPS, PERIOD_S, SCHEDULES

FAILURES = {"FAILED", "TIMED_OUT"}


def one_run_a_scheduled_time(history):
    for schedule in history["schedule"]:
        for time, runs in Counter(run["time"] for run in schedule.runs).items():
            if runs > 1:
                yield f"{schedule.name}: has {runs} runs for {time}"
            if time % PERIOD_S:
                yield f"{schedule.name}: has a run for {time}, which is none of its times"
            if was_skipped(schedule, time):
                yield f"{schedule.name}: has a run for {time}, which it records as skipped"


def every_time_is_run_or_skipped(history):
    schedules = history.by_name("schedule")
    yield from (f"{name}: its schedule was not read" for name in SCHEDULES if not schedules[name])
    for schedule in history["schedule"]:
        yield from (f"{schedule.name}: has neither a run nor a skip for {time}" for time in lost_times(schedule))
        for run in schedule.runs:
            if run["time"] <= schedule.until and run["state"] != "SUCCEEDED":
                yield f"{schedule.name}: its run for {run['time']} is {run['state']}"


def families_end_as_they_should(history):
    """A retry succeeds, unless its time runs out again, or a cancel that was held up reaches its own run."""
    families = {each.name: each for each in history["family"]}
    for ended in history["family ended"]:
        if ended.state != families[ended.name].ending:
            yield f"{ended.name}: should be {families[ended.name].ending}, and is {ended.state}: {ended.error}"
    for retried in history["family retried"]:
        may_recur = retried.state == "TIMED_OUT" or (retried.state == "CANCELLED" and not retried.node)
        if retried.state != "SUCCEEDED" and not (may_recur and retried.state == families[retried.name].ending):
            yield f"{retried.name}: is {retried.state} after its retry: {retried.error}"


def one_on_failure_a_failure(history):
    """A run has one call for each time that it failed or timed out, and no other."""
    told = defaultdict(dict)
    for alarm in history["alarm"]:
        told[alarm.run_id][alarm.key] = alarm.state
    # A run that has not ended has no endings in the log, and another rule reports it.
    for run in (each for each in history["family run"] if each.state != "RUNNING"):
        if sorted(told[run.run_id].values()) != sorted(state for state in run.endings if state in FAILURES):
            yield f"{run.name}: {run.run_id} ended as {run.endings}, and its `on_failure` got {told[run.run_id]}"


def no_child_run_is_left_behind(history):
    """Once the clients have seen every parent end, no run or call beneath one goes on."""
    if not history["families read"]:
        yield "the families' runs were not read"
    for reading in history["families read"]:
        yield from (f"{call} is still open" for call in reading.open_calls)
    for run in history["family run"]:
        if run.state == "RUNNING":
            yield f"{run.name}: {run.run_id} of `{run.graph}` is still running"


def one_child_run_a_call(history):
    """A family calls each of its graphs once, and a retry goes on with the same run."""
    runs = history.by_name("family run")
    last_states = {each.name: each.state for each in history["family ended"] + history["family retried"]}
    for family in history["family"]:
        last_state = last_states.get(family.name)
        for graph in family.graphs:
            children = [run for run in runs[family.name] if run.graph == graph]
            states = [run.state for run in children]
            if len(children) > 1:
                yield f"{family.name}: has the runs {[run.run_id for run in children]} of `{graph}`"
            elif last_state in {"SUCCEEDED", "FAILED"} and states != [last_state]:
                yield f"{family.name}: has {last_state}, and its runs of `{graph}` are {states}"
            yield from (f"{family.name}: {run.run_id} names no call" for run in children if not run.parent_call)


GRAPH_RULES = [
    one_run_a_scheduled_time,
    every_time_is_run_or_skipped,
    families_end_as_they_should,
    one_on_failure_a_failure,
    no_child_run_is_left_behind,
    one_child_run_a_call,
]


def tally(history):
    """What the schedules and the families did. A thing that never happened is left out."""
    counts = Counter()
    for schedule in history["schedule"]:
        counts["scheduled runs"] += len(schedule.runs)
        counts["skipped times"] += sum(was_skipped(schedule, time) for time in times(schedule))
    callers = {each.name: each.caller for each in history["family"]}
    for run in (each for each in history["family run"] if each.parent_call):
        counts["child runs"] += 1
        counts[f"child runs stopped under a {callers[run.name]}"] += "CANCELLED" in run.endings
        counts[f"child runs retried under a {callers[run.name]}"] += len(run.endings) > 1
    counts["calls of on_failure"] = len({alarm.key for alarm in history["alarm"]})
    return +counts


def times(schedule):
    return range(int(schedule.first), int(schedule.until) + 1, PERIOD_S)


def was_skipped(schedule, time):
    return any(first <= time <= last for first, last in schedule.skips)


def lost_times(schedule):
    """The times with neither a run nor a skip. Once the list of skips is full, older ones may be forgotten."""
    known_from = min(first for first, _ in schedule.skips) if len(schedule.skips) >= KEPT_SKIPS else schedule.first
    started = {run["time"] for run in schedule.runs}
    known = (time for time in times(schedule) if time >= known_from)
    return [time for time in known if time not in started and not was_skipped(schedule, time)]
