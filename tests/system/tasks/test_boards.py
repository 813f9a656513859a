"""A board is an open run of tasks, which members take for themselves. On PostgreSQL, two schedulers serve it."""

import pytest

from harness import HubError, background, refused, stays, wait_for
from system.support import BASICS, MIB, at_once, mainly_on_sqlite, names_all, node, on_shared_hubs, pages, pluck, states
from system.tasks.support import add, claim, close, do, finish, listed, release, task, task_node, task_states


@on_shared_hubs
def test_a_task_is_blocked_claimed_and_finished_and_gives_its_result_to_the_next(lead, far):
    ana, bob = lead.named("ana"), far.named("bob")
    assert (lead.get("/v1/tasks")["run_id"], listed(lead), claim(ana)) == ("", {}, None)
    run_id = add(ana, task("test", "build"), task("build", description="Use make."))
    board = lead.get_run(run_id)
    assert (board["board"], board["open"], board["from"], board["state"]) == ("main", True, "lead", "RUNNING")
    assert [(each["state"], each["blocked_by"]) for each in listed(far).values()] == [
        ("PENDING", ["build"]),
        ("READY", []),
    ]

    assert claim(bob, "test") is None
    taken = claim(ana)
    assert {"id": "build", "description": "Use make.", "holder": "ana", "run_id": run_id}.items() <= taken.items()
    assert (claim(ana, "build"), claim(bob)) == (taken, None)
    names_all(refused("ALREADY_RESOLVED", claim, bob, "build").message, "`ana`")
    for member, task_id in [(bob, "build"), (lead, "build"), (ana, "test")]:
        refused("PERMISSION_DENIED", finish, member, task_id)
    for action in [claim, finish, release]:
        names_all(refused("NOT_FOUND", action, lead, "ghost").message, "ghost")

    waiting = background(claim, bob, wait_ms=25_000)
    stays(waiting.done, False, seconds=0.2)
    assert finish(ana, "build", result={"files": 3})["state"] == "SUCCEEDED"
    assert waiting.result(30)["parent_results"] == {"build": {"files": 3}}
    assert {"holder": "ana", "result": {"files": 3}}.items() <= listed(lead)["build"].items()
    for action in [claim, finish, release]:
        refused("ALREADY_RESOLVED", action, ana, "build")

    finish(bob, "test")
    assert lead.get_run(run_id)["state"] == "RUNNING"
    close(far)
    assert lead.ended(run_id)["state"] == "SUCCEEDED"


@on_shared_hubs
def test_of_many_who_add_and_claim_at_once_each_task_gets_one_holder_on_one_board(lead, far):
    members = [[lead, far][number % 2].named(f"m{number}") for number in range(8)]
    early = [background(claim, member, wait_ms=25_000) for member in members[:2]]
    run_ids = at_once(lambda member: add(member, *(task(f"{member.name}-{n}") for n in range(4))), members)
    assert run_ids == pluck(lead.get("/v1/runs")["runs"], "run_id") * 8
    taken = [future.result(30) for future in early]

    def take_all(member):
        return list(iter(lambda: claim(member), None))

    taken += [each for some in at_once(take_all, members) for each in some]
    holders = {task_id: found["holder"] for task_id, found in listed(lead).items()}
    assert (len(taken), {each["id"]: each["holder"] for each in taken}) == (32, holders)

    add(lead, task("wanted"))
    answers = at_once(lambda member: claim(member, "wanted"), members)
    assert sorted(each.code if isinstance(each, HubError) else "won" for each in answers) == [
        *["ALREADY_RESOLVED"] * 7,
        "won",
    ]


@mainly_on_sqlite
def test_a_claim_takes_the_first_task_for_the_role_on_its_card_or_for_none(lead, join):
    coder, tester = join("cody", role="coder").client, join("tess", role="tester").client
    add(lead, task("t1", role="tester"), task("any"), task("c1", role="coder"), task("t2", role="tester"))
    assert [claim(coder)["id"], claim(coder)["id"], claim(coder), claim(lead)] == ["any", "c1", None, None]
    assert [claim(tester)["id"], claim(coder, "t2")["id"]] == ["t1", "t2"]

    # Without tokens, whoever has a card is an agent, and everybody else an operator.
    refused("PERMISSION_DENIED", release, coder, "t1")
    refused("PERMISSION_DENIED", close, coder)
    assert (lead.get("/v1/runs")["runs"][0]["open"], set(task_states(lead).values())) == (True, {"RUNNING"})


@mainly_on_sqlite
def test_a_refused_addition_names_its_cause_and_changes_nothing(lead):
    faults = [
        ([task("b"), task("b")], ["`b`"]),
        ([task("b", "c"), task("c", "b")], ["cycle"]),
        ([task("b", "b")], ["b -> b"]),
        ([task("b"), task("c", "ghost")], ["ghost"]),
        ([task("b"), task("")], ["id"]),
        ([task("b", title="x" * 1025)], ["title"]),
        ([], ["at least one"]),
    ]
    for tasks, named in faults:
        names_all(refused("INVALID_GRAPH", add, lead, *tasks).message, *named)
    refused("INVALID_ARGUMENT", add, lead, task("a"), board="my board")
    assert lead.get("/v1/runs")["runs"] == []

    add(lead, task("a"))
    before = listed(lead)
    for tasks, named in [*faults, ([task("b"), task("a")], ["`a`"])]:
        names_all(refused("INVALID_GRAPH", add, lead, *tasks).message, *named)
    assert listed(lead) == before
    add(lead, task("b", "a"), task("c", "b"))
    assert task_states(lead) == {"a": "READY", "b": "PENDING", "c": "PENDING"}


@mainly_on_sqlite
def test_a_release_reopens_a_failed_task_with_the_descendants_that_nothing_else_blocks(lead, far):
    ana = far.named("ana")
    run_id = add(lead, task("a"), task("b"), task("c", "a"), task("d", "c"), task("both", "c", "b"))
    names_all(do(ana, "a", outcome="failed", result="no compiler")["error"]["message"], "ana", "no compiler")
    do(ana, "b", outcome="failed")
    add(lead, task("late", "d"))
    skipped = dict.fromkeys(["c", "d", "both", "late"], "SKIPPED")
    assert task_states(lead) == {"a": "FAILED", "b": "FAILED", **skipped}
    refused("ALREADY_RESOLVED", release, lead, "c")

    assert {"state": "READY", "error": None, "holder": ""}.items() <= release(lead, "a").items()
    pending = dict.fromkeys(["c", "d", "late"], "PENDING")
    assert task_states(lead) == {"a": "READY", "b": "FAILED", "both": "SKIPPED", **pending}
    for task_id in ["a", "c", "d", "late"]:
        do(ana, task_id, result=task_id)
    release(lead, "b")
    do(ana, "b", result="b")
    assert claim(ana)["parent_results"] == {"c": "c", "b": "b"}
    finish(ana, "both")
    close(lead)
    assert lead.ended(run_id)["state"] == "SUCCEEDED"


@mainly_on_sqlite
def test_a_task_that_is_given_back_or_taken_away_is_ready_and_a_late_finish_is_refused(lead, far):
    ana, bob = lead.named("ana"), far.named("bob")
    add(lead, task("a"))
    given_back = do(ana, "a", outcome="released", result="not my field")
    assert (given_back["state"], given_back["holder"]) == ("READY", "")
    names_all(given_back["reason"], "ana", "not my field")

    claim(ana)
    waiting = background(claim, bob, "", wait_ms=25_000)
    release(lead, "a")
    assert waiting.result(30)["holder"] == "bob"
    names_all(refused("PERMISSION_DENIED", finish, ana, "a", result="late").message, "`bob`")
    assert (finish(bob, "a", result="mine")["reason"], listed(lead)["a"]["result"]) == ("", "mine")


@on_shared_hubs
def test_a_closed_boards_tasks_can_be_finished_while_its_name_has_a_new_board(lead, far):
    ana, bob = lead.named("ana"), far.named("bob")
    refused("NOT_FOUND", close, lead)
    old = add(lead, task("a"), task("b", "a"))
    other = add(lead, task("a"), board="side")
    claim(ana)
    assert (close(lead)["open"], close(far)["run_id"]) == (False, old)
    refused("ALREADY_RESOLVED", add, lead, task("c"), board=old)

    new = add(far, task("a"))
    shown = lead.get("/v1/tasks")
    assert (shown["run_id"], shown["closed_run_ids"], len({old, other, new})) == (new, [old], 3)
    assert claim(bob, "a")["run_id"] == new
    assert finish(ana, "a", outcome="failed")["run_id"] == old
    assert states(lead.ended(old)) == task_states(lead, board=old) == {"a": "FAILED", "b": "SKIPPED"}
    assert lead.get("/v1/tasks")["closed_run_ids"] == []

    # A retry makes the failed task ready, and leaves the name to the new board.
    lead.post(f"/v1/runs/{old}/retry")
    assert (claim(ana, wait_ms=25_000)["run_id"], lead.get("/v1/tasks")["run_id"]) == (old, new)
    assert task_states(lead, board="side") == {"a": "READY"}


@mainly_on_sqlite
def test_a_cancelled_board_frees_its_name_and_can_be_retried_beside_the_new_one(lead, far):
    ana = far.named("ana")
    old = add(lead, task("a"), task("b"))
    claim(ana)
    lead.post(f"/v1/runs/{old}/cancel")
    assert states(lead.ended(old)) == {"a": "CANCELLED", "b": "CANCELLED"}
    refused("ALREADY_RESOLVED", finish, ana, "a", board=old)
    new = add(lead, task("c"))

    lead.post(f"/v1/runs/{old}/retry")
    assert add(far, task("d")) == new != old
    for task_id in "ab":
        do(ana, task_id, board=old)
    assert (lead.ended(old)["state"], task_states(lead)) == ("SUCCEEDED", {"c": "READY", "d": "READY"})


def test_a_finish_that_could_mean_a_task_on_either_of_two_boards_is_refused(lead):
    old = add(lead, task("a"))
    claim(lead)
    close(lead)
    new = add(lead, task("a"))
    claim(lead)
    assert refused("INVALID_ARGUMENT", finish, lead, "a").details["run_ids"] == [old, new]
    assert finish(lead, "a", board=old, result="first")["result"] == "first"
    assert finish(lead, "a")["run_id"] == new


@on_shared_hubs
def test_under_a_key_each_command_may_be_resent_at_any_later_time(lead, far):
    def resent(action, name, *args, key="k", **fields):
        """Sends a command from both sides at once. Returns a function that checks a later resend."""
        sides = [lead.named(name), far.named(name)] * 2
        answers = at_once(lambda side: action(side, *args, idempotency_key=key, **fields), sides)
        assert answers == answers[:1] * 4
        assert not isinstance(answers[0], HubError), answers[0]
        return lambda: action(sides[1], *args, idempotency_key=key, **fields) == answers[0]

    def close_and_name(client, **fields):
        return close(client, **fields)["run_id"]

    # A claim that found nothing has not used its key.
    assert claim(lead.named("ana"), idempotency_key="k") is None
    checks = [resent(add, "lead", task("a"), task("b")), resent(claim, "ana")]
    assert task_states(lead) == {"a": "RUNNING", "b": "READY"}
    checks += [resent(release, "lead", "a"), resent(claim, "bob"), resent(finish, "bob", "a", outcome="released")]
    refused("KEY_CONFLICT", add, lead, task("c"), idempotency_key="k")
    refused("KEY_CONFLICT", finish, lead.named("bob"), "a", idempotency_key="k")
    checks.append(resent(close_and_name, "lead"))
    for task_id in "ab":
        do(lead, task_id)

    run_id = add(lead, task("a"), task("b"))
    claim(lead.named("bob"))
    assert [check() for check in checks] == [True] * 6
    assert (task_states(lead), lead.get_run(run_id)["open"]) == ({"a": "RUNNING", "b": "READY"}, True)


@mainly_on_sqlite
def test_tasks_in_any_graph_get_their_input_and_feed_the_nodes_after_them(lead, far, join):
    join("w", BASICS)
    review = task_node("review", "draft", payload={"tone": "kind"}, data_mapping={"text": "draft.text"})
    nodes = [node("draft", payload={"text": "hello"}), review, task_node("never", "draft", when="false")]
    run_id = lead.submit([*nodes, node("publish", "review", data_mapping={"score": "review.score"})])
    ana = far.named("ana")
    taken = claim(ana, board=run_id, wait_ms=25_000)
    assert (taken["input"], taken["parent_results"]) == (
        {"tone": "kind", "text": "hello"},
        {"draft": {"text": "hello"}},
    )
    assert (task_states(lead, board=run_id), listed(lead)) == ({"review": "RUNNING", "never": "SKIPPED"}, {})
    refused("NOT_FOUND", claim, ana, "draft", board=run_id)
    finish(ana, "review", board=run_id, result={"score": 9})
    done = lead.ended(run_id)["nodes"]
    assert (done["publish"]["output"], done["review"]["agent_id"]) == ({"score": 9}, "ana")
    assert claim(ana, board=run_id) is None


@pytest.mark.slow
@on_shared_hubs
def test_large_results_are_paged_and_left_out_of_a_claim(lead):
    run_id = add(lead, task("a"), task("b"), task("c"), task("last", "a", "b", "c"))
    for task_id in "abc":
        do(lead, task_id, result=task_id * (MIB - 100))
    taken = wait_for(lambda: claim(lead))
    assert (list(taken["parent_results"]), taken["large_parents"]) == (["a", "b"], ["c"])
    assert lead.get(f"/v1/runs/{run_id}/node", node_id="c")["output"][:2] == "cc"
    assert [pluck(page, "id") for page in pages(lead, "/v1/tasks", "tasks", page_size=2)] == [["a", "b"], ["c", "last"]]
