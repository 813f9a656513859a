"""Usage and budgets: amounts add up exactly and once, bad ones are refused, and a spent budget stops the next step."""

from decimal import Decimal

from conformance.scripts import Script, attempt, call, hold, only_on, replace, step, usage

from system.support import names_all, node, retries


def test_amounts_add_up_exactly_with_the_digits_that_were_given(agent, lead):
    large = 2**53 + 1
    ops = [usage(usd=0.1, tiny=1e-07, tokens=large), step("model", usage(usd=0.2, tiny=1e-20, tokens=2, 字=0))]
    Script(lead, *ops, call("script", {"ops": [usage(usd=0.07)]})).values()
    sums = {"usd": Decimal("0.37"), "tiny": Decimal("1e-7") + Decimal("1e-20"), "tokens": large + 2, "字": 0}
    assert lead.exactly("/v1/calls/k")["usage"] == sums


@only_on("http+ws")
def test_after_a_crash_only_the_unfinished_step_adds_its_usage_again(agent, start, lead):
    ops = [usage(before=1), step("model", usage(model=1)), usage(between=1), step("tool", usage(tool=1), hold())]
    script = Script(lead, *ops, usage(after=1))
    script.wait_for_usage(before=1, model=1, between=1, tool=1)
    replace(agent, start, "go")
    script.values()
    assert script.usage() == {"before": 1, "model": 1, "between": 1, "tool": 2, "after": 1}


@only_on("grpc")
def test_each_failed_attempt_of_a_handler_with_no_steps_adds_its_usage(agent, lead):
    script = Script(lead, usage(usd=0.5), {"op": "fail", "kind": "plain", "message": "no"}, retry_policy=retries(2))
    script.error()
    assert script.usage() == {"usd": 1.5}


@only_on("grpc")
def test_a_bad_amount_is_refused_to_the_handler_by_name_and_nothing_of_its_report_counts(agent, lead):
    bad = [
        (usage(good=1, refund=-0.01), "refund"),
        (usage(good=1, tokens=10**18), "tokens"),
        ({"op": "usage", "not_finite": True}, "usd"),
        # The limit on a name is in bytes, and this one has 22 characters.
        (usage(**{"财" * 22: 1}), "64"),
        (usage(**{f"name {number}": 1 for number in range(65)}), "64"),
    ]
    at_the_limits = {f"{number:064}": 10**18 - 1 for number in range(64)}
    script = Script(lead, *(attempt(op) for op, _ in bad), usage(**at_the_limits))
    for (_, word), value in zip(bad, script.values()[:-1], strict=True):
        names_all(value["error"], word)
    assert script.usage() == at_the_limits


@only_on("http+ws")
def test_a_bad_amount_that_is_not_caught_fails_the_call_for_good(agent, lead):
    for key, op in {"outside": usage(refund=-1), "inside": step("model", usage(refund=-1))}.items():
        names_all(Script(lead, op, key=key).error()["message"], "refund")
        assert len(agent.events("start", key=key)) == 1


def test_a_spent_budget_stops_the_next_step_before_its_code_runs_and_is_not_retried(agent, lead):
    script = Script(lead, *(step(name, usage(usd=0.5)) for name in ["one", "two", "three"]), budget={"usd": 1})
    error = script.error()
    assert (error["code"], agent.steps(), len(agent.events("start"))) == ("BUDGET_EXCEEDED", ["one", "two"], 1)
    names_all(error["message"], "usd")
    assert (list(script.journal()), script.usage()) == (["step:one#0", "step:two#0"], {"usd": 1})


@only_on("grpc")
def test_a_handler_may_catch_the_refusal_of_a_step_or_a_call_and_still_return(agent, lead):
    script = Script(lead, usage(usd=2), attempt(step("model")), attempt(call("echo")), budget={"usd": 1})
    for refused in script.values()[1:]:
        names_all(refused["error"], "BUDGET_EXCEEDED")
    assert (agent.steps(), agent.events("start", skill="echo")) == ([], [])
    assert not any(entry["error"] for entry in script.journal().values())


@only_on("http+ws")
def test_a_budget_covers_the_steps_of_a_nested_call_and_its_error_comes_up_unwrapped(agent, lead):
    child = call("script", {"ops": [step("model", usage(usd=1)), step("tool")]})
    script = Script(lead, step("delegate", child), budget={"usd": 1})
    assert (script.error()["code"], agent.steps()) == ("BUDGET_EXCEEDED", ["delegate", "model"])
    assert len(agent.events("start")) == 2


@only_on("grpc")
def test_a_step_that_lets_the_refusal_through_is_not_recorded_and_a_larger_budget_goes_on_from_there(agent, lead):
    outer = step("outer", step("model", usage(usd=1)), step("tool", usage(usd=1)))
    # A failure that the handler went on from would be replayed, had it been recorded.
    ops = [attempt(outer), step("last")]
    run = lead.run([node("a", intent="script", payload={"ops": ops})], budget={"usd": 1})
    assert (run["error"]["code"], agent.steps()) == ("BUDGET_EXCEEDED", ["outer", "model"])

    lead.post(f"/v1/runs/{run['run_id']}/retry", budget={"usd": 3})
    retried = lead.ended(run["run_id"])
    assert (retried["state"], retried["usage"]) == ("SUCCEEDED", {"usd": 2})
    assert agent.steps() == ["outer", "model", "outer", "tool", "last"]
