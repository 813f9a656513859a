"""An SDK tells the hub when a handler never asked for the entry that succeeded last."""

from conformance.scripts import Script, attempt, hold, if_file, only_on, receive, step

from system.support import retries

FAIL = {"op": "fail", "kind": "plain", "message": "out of ink"}


def swap(agent, old, new):
    (agent.folder / old).unlink()
    agent.release(new)


def test_a_handler_whose_step_has_another_name_in_each_attempt_runs_out_of_retries(start, lead):
    names = [f"try {number}" for number in range(1, 6)]
    agent = start(files=names[:1]).connected()
    # The next attempt's branch comes first, so the present attempt has passed it by the time that its file is made.
    branches = [if_file(name, step(name), hold(f"end {name}")) for name in reversed(names)]
    script = Script(lead, *branches, FAIL, retry_policy=retries(3))
    for count, name in enumerate(names[:4], 1):
        agent.wait_for("holding", count)
        swap(agent, name, names[count])
        agent.release(f"end {name}")
    assert (script.error()["code"], agent.steps()) == ("HANDLER_FAILED", names[:4])


@only_on("grpc")
def test_a_success_inside_a_step_that_is_replayed_as_failed_is_not_skipped(start, lead):
    agent = start().connected()
    broken = step("outer", step("inner"), kind="plain", message="no seats")
    # The success of `tool` in the second attempt is what pays for the third.
    gate = step("gate", hold("first"), kind="plain", message="shut")
    script = Script(
        lead, attempt(broken), if_file("second", step("tool")), attempt(gate), FAIL, retry_policy=retries(1)
    )
    agent.wait_for("holding")
    for name in ["second", "first"]:
        agent.release(name)
    script.error()
    assert len(agent.events("start")) == 3


def test_a_message_for_a_receive_that_new_code_never_makes_goes_to_the_one_that_it_does(start, lead):
    agent = start(files=["old"], suspend_after_ms=50).connected()
    versions = [if_file(name, step(name, receive())) for name in ["old", "new"]]
    script = Script(lead, *versions, receive(timeout_ms=0))
    script.wait_until_suspended()
    swap(agent, "old", "new")
    script.send("hello")

    _, new, further = script.values()
    assert (new["values"][1]["values"], further) == (["hello"], None)
    assert (agent.steps(), lead.call_ended("k")["unreceived"]) == (["old", "new", "new"], [])
