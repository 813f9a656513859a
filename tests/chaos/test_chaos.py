"""A short run on a real hub passes, and one with a guard broken does not."""

import pytest
from chaos.graph_work import CHILD
from chaos.journal import History
from chaos.plan import AGENTS, LOST_S, STORES, Fault, plan
from chaos.run import run

from harness import psql, wait_for

# A trigger in the run's own database, and the rules that must then fail.
SABOTAGE = {
    "a claim overwrites an ended call": (
        "BEFORE INSERT ON calls",
        "DELETE FROM calls WHERE call_key = NEW.call_key AND expires_at IS NOT NULL AND NEW.version = 1; RETURN NEW;",
        {"no_attempt_outside_the_table"},
    ),
    "the keys of messages are not kept": (
        "BEFORE INSERT ON message_keys",
        "RETURN NULL;",
        {"one_outcome_a_key", "messages_in_order_and_once"},
    ),
    "the first step's result is not stored": (
        "BEFORE INSERT OR UPDATE ON journal_entries",
        "IF NEW.number = 0 THEN NEW.outcome := NULL; END IF; RETURN NEW;",
        {"loops_end_with_what_they_were_given"},
    ),
    "some messages are not stored": (
        "BEFORE INSERT ON messages",
        "RETURN CASE WHEN NEW.req_id IS NULL AND NEW.id % 2 = 0 THEN NULL ELSE NEW END;",
        {"nothing_acknowledged_is_lost"},
    ),
    "some chunks are stored with other data": (
        "BEFORE INSERT ON stream_events",
        "NEW.event := decode(replace(encode(NEW.event, 'escape'), 'outside', 'altered'), 'escape'); RETURN NEW;",
        {"what_stands_is_what_was_recorded"},
    ),
    "some usage is not recorded": (
        "BEFORE INSERT ON usage_records",
        "RETURN CASE WHEN NEW.serial % 2 = 0 THEN NULL ELSE NEW END;",
        {"sums_are_what_was_reported"},
    ),
    "turns and starts are not stored": (
        "BEFORE INSERT ON turns",
        "RETURN NULL;",
        {"no_key_is_over_its_limit", "turns_are_taken_in_order", "no_rate_is_exceeded"},
    ),
}
# The same for graphs and tasks. Each of these keeps the clients waiting for long, so they share a run.
GRAPH_SABOTAGE = {
    "scheduled runs are deleted": (
        "BEFORE INSERT ON runs",
        "DELETE FROM runs WHERE position('overlapping' IN summary) > 0 AND owner IS NULL; RETURN NEW;",
        {"every_time_is_run_or_skipped"},
    ),
    "the keys of child runs are not kept": (
        "BEFORE INSERT ON runs",
        f"IF position('{CHILD}' IN NEW.summary) > 0 THEN NEW.run_key := NULL; END IF; RETURN NEW;",
        {"no_child_run_is_left_behind", "one_child_run_a_call"},
    ),
    "calls of on_failure are not stored": (
        "BEFORE INSERT ON run_notices",
        "RETURN CASE WHEN position('.on_failure' IN NEW.notice) > 0 THEN NULL ELSE NEW END;",
        {"one_on_failure_a_failure"},
    ),
    "holders are not stored": ("BEFORE INSERT ON task_claims", "RETURN NULL;", {"a_dead_holders_task_is_freed"}),
}
# What the durable handlers must have done, for their rules to mean anything.
PUT_TO_THE_TEST = {"steps", "sleeps", "asks", "receives", "calls", "replays", "seen suspended"}
# The same, for the rules about output and about limits.
OUTPUT_PUT_TO_THE_TEST = {"live readings in a fault", "nested chunks", "resets", "reports that must count"}
LIMITS_PUT_TO_THE_TEST = {"turns waited for", "turns kept for another attempt", "starts a span or more late"}
# The first families and the first board give these, whatever the faults and however slow the machine.
GRAPHS_PUT_TO_THE_TEST = {
    "scheduled runs",
    "calls of on_failure",
    "child runs stopped under a node",
    "child runs retried under a node",
    "child runs stopped under a handler",
    "child runs retried under a handler",
}
TASKS_PUT_TO_THE_TEST = {"claims won", "claims lost"}


def check_that_the_rules_were_put_to_the_test(report):
    assert report.loops.keys() >= PUT_TO_THE_TEST
    assert report.output.keys() >= OUTPUT_PUT_TO_THE_TEST
    assert report.limits.keys() >= LIMITS_PUT_TO_THE_TEST
    assert report.graphs.keys() >= GRAPHS_PUT_TO_THE_TEST
    assert report.tasks.keys() >= TASKS_PUT_TO_THE_TEST


def add_trigger(striker, name, when, body):
    function = f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} END $$"
    trigger = f"CREATE TRIGGER {name} {when} FOR EACH ROW EXECUTE FUNCTION {name}()"
    psql(f"{function}; {trigger}", striker.stage.database_url)


def kill_a_holder(striker):
    """Kills agents as they claim tasks, until one has died with its task in hand."""

    def holders():
        history = History.read(striker.stage.logs)
        finishing = {each.token for each in history["finishing"]}
        return [each for each in history["claimed"] if each.won and each.token not in finishing]

    def living_holders():
        agents = {striker.stage.programs[name].pid: name for name in AGENTS}
        return [(agents[each.pid], each) for each in holders() if each.pid in agents and each.name.endswith("/long")]

    while True:
        agent, claim = wait_for(living_holders, timeout=120, every=0.5)[-1]
        striker.strike(Fault(0, "kill", "agent", agent, 0.1))
        if claim in holders():
            return


def test_the_hub_keeps_its_promises_through_a_short_run(tmp_path):
    report = run(0, tmp_path, lambda striker: striker.carry_out(plan(0, 18, 15)))
    assert report.breaches == {}, f"the logs are in {tmp_path}"
    assert report.faults.total() == 18
    # The rules about approvals hold for any load that never puts them to the test.
    withdrawn = {
        f"cancelled of {asker}" for asker in ["an approval node", "a gated node", "a gated call", "an attempt"]
    }
    kept = {"pending of a gated call", "pending of an attempt"}
    assert withdrawn | kept <= report.requests.keys()
    assert report.edited > 0
    assert report.work["intrusions"] > 0
    check_that_the_rules_were_put_to_the_test(report)


@pytest.mark.slow
def test_one_process_on_sqlite_keeps_them_too(tmp_path):
    def disturb(striker):
        kill_a_holder(striker)
        striker.carry_out(plan(0, 12, 20, STORES["sqlite"]))

    report = run(0, tmp_path, disturb, "sqlite")
    assert report.breaches == {}, f"the logs are in {tmp_path}"
    assert report.faults["kill hub"] > 0
    assert report.tasks["holders that died"] > 0
    check_that_the_rules_were_put_to_the_test(report)


@pytest.mark.slow
def test_steps_that_end_in_replaced_attempts_are_not_recorded(tmp_path):
    # Among a seed's other faults, the hub is seldom quick enough to replace an attempt before its agent is back.
    absences = [
        (6, "pause", "agent-1"),
        (6, "isolate", "agent-2"),
        (18, "pause", "agent-4"),
        (18, "isolate", "agent-3"),
    ]
    faults = [Fault(at, action, "agent", agent, 2 * LOST_S) for at, action, agent in absences]
    report = run(0, tmp_path, lambda striker: striker.carry_out(faults))
    assert report.breaches == {}, f"the logs are in {tmp_path}"
    assert report.loops["steps ended by replaced attempts"] > 0


@pytest.mark.slow
def test_limits_hold_and_streams_go_on_while_redis_is_down_and_routers_are_killed(tmp_path):
    faults = [Fault(1, "kill", "redis", "redis", 20)]
    faults += [Fault(at, "kill", "router", router, 0.1) for at, router in [(5, "router"), (11, "router-2")]]
    report = run(0, tmp_path, lambda striker: striker.carry_out(faults))
    assert report.breaches == {}, f"the logs are in {tmp_path}"
    assert report.limits["starts with Redis down"] > 0
    check_that_the_rules_were_put_to_the_test(report)


@pytest.mark.slow
@pytest.mark.parametrize("guard", SABOTAGE)
def test_the_checker_finds_a_broken_guard(tmp_path, guard):
    when, body, rules = SABOTAGE[guard]

    def sabotage(striker):
        add_trigger(striker, "sabotage", when, body)
        wait_for(lambda: len(History.read(tmp_path)["done"]), lambda done: done >= 150, timeout=120)

    assert rules <= run(0, tmp_path, sabotage).breaches.keys()


@pytest.mark.slow
def test_the_checker_finds_broken_guards_of_graphs_and_tasks(tmp_path):
    def sabotage(striker):
        for number, (when, body, _) in enumerate(GRAPH_SABOTAGE.values()):
            add_trigger(striker, f"sabotage_{number}", when, body)
        wait_for(lambda: len(History.read(tmp_path)["family ended"]), lambda ended: ended >= 6, timeout=120, every=1)
        kill_a_holder(striker)

    breaches = run(0, tmp_path, sabotage).breaches
    assert [guard for guard, (_, _, rules) in GRAPH_SABOTAGE.items() if not rules <= breaches.keys()] == []
