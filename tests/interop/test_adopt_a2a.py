"""`reach adopt a2a`, against an agent that strays from the specification in each way that a client may meet."""

import contextlib
import json
import uuid
from dataclasses import dataclass

import pytest
from interop.a2a_scripted import DIALECTS, NEW_REST, NEW_RPC, OLD_REST, OLD_RPC, Dialect, Raw, ScriptedAgent, refusal
from interop.a2a_support import CARD, forecast, message, send, state, words

from harness import Client, Embedded, Fail, RawAgent, Reach, background, refused, stays, wait_for
from system.support import asked, cancel, get_request, names_all, node, pluck

DONE = {"text": "done"}
GRPC = {"url": "BASE/grpc", "protocolBinding": "GRPC", "protocolVersion": "1.0"}
SKILLS = [{"id": "act"}]
each_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=str)


@dataclass
class Site:
    """An agent that speaks `dialect` at `endpoint`, has `card` at `path`, and is adopted by the path `given`."""

    dialect: Dialect
    card: object
    path: str = CARD
    given: str = ""
    endpoint: str = "/rpc"
    other_pages: dict | None = None


def old(**fields):
    """A card of 0.3, with only these fields besides its address and skills."""
    return {"url": "BASE/rpc", "skills": SKILLS, **fields}


def new(*interfaces, **fields):
    return {"supportedInterfaces": interfaces, "skills": SKILLS, **fields}


CARDS = {
    "at the path of 0.2": Site(OLD_RPC, old(protocolVersion="0.2.5"), "/.well-known/agent.json"),
    "under the given path": Site(OLD_RPC, old(), f"/agents/7{CARD}", "/agents/7/"),
    "at the root, above the given path": Site(OLD_RPC, old(), given="/rpc"),
    "at the given path, which ends in .json": Site(OLD_RPC, old(), "/7/card.json", "/7/card.json"),
    "at the given path, with any name": Site(OLD_RPC, old(), "/v1/card", "/v1/card"),
    "behind a redirect": Site(OLD_RPC, old(), "/moved", other_pages={CARD: Raw("", 307, {"location": "/moved"})}),
    "after a web page": Site(OLD_RPC, old(), "/.well-known/agent.json", other_pages={CARD: Raw("<html></html>")}),
    "served as plain text": Site(OLD_RPC, Raw(old(), headers={"content-type": "text/plain"})),
    "with a byte order mark": Site(OLD_RPC, Raw("\ufeff" + json.dumps(old()))),
    "with no name, version or binding": Site(OLD_RPC, old()),
    "with nulls and unknown fields": Site(
        OLD_RPC, old(name=None, preferredTransport=None, protocolVersion=None, additionalInterfaces=None, price=[1])
    ),
    "with a relative address": Site(OLD_RPC, old(url="/rpc")),
    "with a slash after the address": Site(NEW_REST, new(NEW_REST.interface(url="BASE/rpc/"))),
    "of version 0.1": Site(OLD_RPC, old(protocolVersion="0.1")),
    "of version 1": Site(NEW_RPC, new(NEW_RPC.interface(protocolVersion="1"))),
    "of version v1.1.0": Site(NEW_RPC, new(NEW_RPC.interface(protocolVersion="v1.1.0"))),
    "of 1.0 in the form of 0.3": Site(NEW_RPC, old(protocolVersion="1.0")),
    "of 0.3 in the form of 1.0": Site(OLD_RPC, new(OLD_RPC.interface())),
    "with no version, for 1.0": Site(NEW_REST, new({"url": "BASE/rpc", "protocolBinding": "HTTP+JSON"})),
    "with no version, for 0.3": Site(OLD_RPC, new({"url": "BASE/rpc", "protocolBinding": "JSONRPC"})),
    "that says 1.0, for 0.3": Site(OLD_RPC, old(protocolVersion="1.0")),
    "that says 1.0, for 0.3 over HTTP+JSON": Site(OLD_REST, NEW_REST.card()),
    "that says 0.3, for 1.0": Site(NEW_RPC, old(protocolVersion="0.3.0")),
    "with jsonrpc in lower case": Site(OLD_RPC, old(preferredTransport="jsonrpc")),
    "with http+json in lower case": Site(NEW_REST, new(NEW_REST.interface(protocolBinding="http+json"))),
    "with the binding REST": Site(OLD_REST, old(preferredTransport="REST")),
    "with gRPC first": Site(NEW_RPC, new(GRPC, NEW_RPC.interface())),
    "with gRPC preferred": Site(
        OLD_RPC,
        old(
            url="BASE/grpc",
            preferredTransport="GRPC",
            additionalInterfaces=[{"url": "BASE/rpc", "transport": "JSONRPC"}],
        ),
    ),
    "with 0.3 before 1.0": Site(NEW_RPC, new(OLD_RPC.interface(url="BASE/old"), NEW_RPC.interface())),
    "in both forms": Site(NEW_RPC, new(NEW_RPC.interface(), url="BASE/old", protocolVersion="0.3.0")),
    "with an empty list of interfaces": Site(OLD_RPC, old(supportedInterfaces=[])),
    "with a tenant in the path": Site(NEW_REST, new(NEW_REST.interface(tenant="acme")), endpoint="/rpc/acme"),
    "of 1.0 in snake case": Site(
        NEW_REST,
        {
            "supported_interfaces": [{"url": "BASE/rpc", "protocol_binding": "HTTP+JSON", "protocol_version": "1.0"}],
            "skills": SKILLS,
        },
    ),
    "of 0.3 in snake case": Site(OLD_REST, old(preferred_transport="HTTP+JSON", protocol_version="0.3.0")),
    "with odd examples": Site(OLD_RPC, old(skills=[{"id": "act", "description": None, "examples": [{}, "", 7, "go"]}])),
    "with a long description and many examples": Site(
        OLD_RPC,
        old(skills=[{"id": "act", "description": "Acts. " * 9000, "examples": [f"go {n} " * 900 for n in range(200)]}]),
    ),
    "with half a surrogate pair": Site(OLD_RPC, old(description="Acts \ud83d")),
}


@pytest.mark.parametrize("site", CARDS.values(), ids=CARDS)
def test_a_card_is_adopted(lead, adopt, own, site):
    agent = own(ScriptedAgent(site.dialect, {site.path: site.card} | (site.other_pages or {}), site.endpoint))
    agent.play([site.dialect.task("working"), site.dialect.task("completed", "done")])
    adopt("a2a", agent.url + site.given)
    assert lead.call("act")["result"] == DONE
    assert len(agent.messages) == 1


def skill_names(client):
    [agent] = client.get("/v1/agents")["agents"]
    return pluck(agent["skills"], "name")


def test_any_id_gives_a_skill_and_the_agent_is_told_its_own_id(lead, adopt, own):
    ids = ["plain", "Book a flight", "a/b", "a b", "a*b", " bad", "天気 予報", "x" * 300, "x" * 301, "///"]
    skills = [{"id": skill_id} for skill_id in [*ids, "plain"]]
    agent = own(ScriptedAgent(OLD_RPC, {CARD: old(skills=[*skills, {"name": "Only a name"}])}))
    adopt("a2a", agent.url)
    names = skill_names(lead)
    for name in names:
        assert lead.call(name)["result"] == DONE
    assert "plain" in names
    assert {sent["metadata"]["skill"] for sent in agent.messages} == {*ids, "Only a name"}


def test_a_skill_may_be_only_its_id(lead, adopt, own):
    adopt("a2a", own(ScriptedAgent(OLD_RPC, {CARD: old(skills=["translate", None, *SKILLS])})).url)
    assert skill_names(lead) == ["translate", "act"]


@pytest.mark.parametrize("fields", [{}, {"skills": []}], ids=["absent", "empty"])
def test_a_card_with_no_skills_gives_one_that_is_named_after_the_agent(lead, adopt, own, fields):
    card = {"name": "Travel Desk", "description": "Books trips.", "url": "BASE/rpc", **fields}
    adopt("a2a", own(ScriptedAgent(OLD_RPC, {CARD: card})).url)
    [skill] = lead.get("/v1/agents/a2a-travel-desk")["skills"]
    names_all(skill["name"].lower(), "travel", "desk")
    assert (skill["description"], lead.call(skill["name"])["result"]) == ("Books trips.", DONE)


@pytest.mark.parametrize(
    ("page", "said"),
    [(Raw("", 404), "404"), (Raw("", 401), "401"), (new(GRPC), "JSONRPC")],
    ids=["no card", "no token", "gRPC alone"],
)
def test_an_agent_that_cannot_be_used_is_refused_with_the_cause(reach, own, page, said):
    agent = own(ScriptedAgent(NEW_RPC, {CARD: page}))
    names_all(reach("adopt", "a2a", agent.url, code=1).stderr, "card", said)


def test_headers_and_the_token_go_only_to_the_origin_that_was_given(lead, adopt, own):
    other = own(ScriptedAgent(OLD_RPC))
    home = own(ScriptedAgent(OLD_RPC))
    front = own(ScriptedAgent(OLD_RPC, {CARD: old(name="Front", url=f"{other.url}/rpc")}))
    moved = own(ScriptedAgent(OLD_RPC, {CARD: Raw("", 307, {"location": other.url + CARD})}))
    secrets = ["--header", "X-Api-Key: key: 1", "--server-token", "token-1"]
    for name, agent in {"home": home, "front": front, "moved": moved}.items():
        process = adopt("a2a", agent.url, "--as", name, "--prefix", f"{name}.", *secrets)
        assert lead.call(f"{name}.act")["result"] == DONE
        assert {(seen["x-api-key"], seen["authorization"]) for seen in agent.headers} == {("key: 1", "Bearer token-1")}
        assert "key: 1" not in process.stderr
    assert {(seen["x-api-key"], seen["authorization"]) for seen in other.headers} == {(None, None)}


@pytest.fixture(scope="module")
def adopted(hub, tmp_path_factory):
    """For each dialect, an agent that is adopted, and a client of its team."""
    with contextlib.ExitStack() as stack:
        found = {}
        for dialect in DIALECTS:
            team = f"team-{uuid.uuid4().hex[:12]}"
            agent = stack.enter_context(ScriptedAgent(dialect))
            stack.enter_context(Reach(tmp_path_factory.mktemp("adopt"), hub.url, team)).start("adopt", "a2a", agent.url)
            found[dialect] = agent, stack.enter_context(Client(hub.url, team=team))
        for _, client in found.values():
            wait_for(lambda client=client: client.get("/v1/agents")["agents"])
        yield found


def completed(*parts, **fields):
    return OLD_RPC.task("completed", *parts, **fields)


def wrapped(value):
    """How both official SDKs write data that is no object in 0.3."""
    return {"kind": "data", "data": {"value": value}, "metadata": {"data_part_compat": True}}


LINK = {"url": "https://example.com/a.pdf", "filename": "a.pdf", "mediaType": "application/pdf"}
LABELS = {"name": "a.pdf", "mimeType": "application/pdf"}
QUESTION = {"kind": "message", "messageId": "asked", "role": "user", "parts": [OLD_RPC.part("act")]}
# The dialect, the answer to the message and then those to the polls, and the call's result.
ANSWERS = {
    **{f"a bare message in {d}": (d, [d.message("one", "two")], {"text": "one\ntwo"}) for d in DIALECTS},
    **{f"a status message in {d}": (d, [d.task("completed", says="done")], DONE) for d in DIALECTS},
    **{f"data in {d}": (d, [d.task("completed", d.data({"data": 2**70}))], {"data": 2**70}) for d in DIALECTS},
    "chunks": (OLD_RPC, [completed("do", "ne")], DONE),
    "data that is wrapped": (OLD_RPC, [completed(wrapped([1, 2]))], [1, 2]),
    "a file by its address": (
        OLD_RPC,
        [completed({"kind": "file", "file": {"uri": LINK["url"], **LABELS}})],
        {"parts": [LINK]},
    ),
    "a file's bytes": (OLD_RPC, [completed({"kind": "file", "file": {"bytes": "aGk="}})], {"parts": [{"raw": "aGk="}]}),
    "a file over HTTP+JSON": (
        OLD_REST,
        [OLD_REST.task("completed", {"file": {"fileWithUri": LINK["url"], **LABELS}})],
        {"parts": [LINK]},
    ),
    "only in the history": (OLD_RPC, [completed(history=[QUESTION, OLD_RPC.message("done")])], DONE),
    "nothing at all": (OLD_RPC, [completed(history=[QUESTION])], {"text": ""}),
    "a task with no kinds, context or ids": (
        OLD_RPC,
        [{"id": "t", "status": {"state": "completed"}, "artifacts": [{"parts": [DONE]}]}],
        DONE,
    ),
    "a message with no kinds": (OLD_RPC, [{"messageId": "m", "role": "agent", "parts": [DONE]}], DONE),
    "nulls": (
        OLD_RPC,
        [
            completed(artifacts=None, history=None, contextId=None, status={"state": "working", "message": None}),
            completed(DONE | {"data": None, "file": None, "metadata": None}, metadata=None),
        ],
        DONE,
    ),
    "a null error, and another id": (OLD_RPC, [Raw({"id": "x", "error": None, "result": completed("done")})], DONE),
    "unknown fields": (NEW_RPC, [NEW_RPC.task("completed", DONE | {"tone": 1}, cost={"usd": 1})], DONE),
    "snake case": (
        NEW_RPC,
        [NEW_RPC.task("completed", artifacts=[{"artifact_id": "a", "parts": [{"url": "u", "media_type": "a/b"}]}])],
        {"parts": [{"url": "u", "mediaType": "a/b"}]},
    ),
    "states as numbers": (
        NEW_RPC,
        [NEW_RPC.task("working", status={"state": 2}), NEW_RPC.task("completed", "done", status={"state": 3})],
        DONE,
    ),
    "an odd timestamp": (OLD_RPC, [completed("done", status={"state": "completed", "timestamp": 1700000000.5})], DONE),
    "an unknown state at first": (OLD_RPC, [OLD_RPC.task("unknown"), completed("done")], DONE),
    "no state at first": (NEW_RPC, [NEW_RPC.task("working", status={}), NEW_RPC.task("completed", "done")], DONE),
    "a wait for a sign-in": (OLD_RPC, [OLD_RPC.task("auth-required", says="sign in"), completed("done")], DONE),
    "a poll that fails": (OLD_RPC, [OLD_RPC.task("working"), Raw("<html>", 502), completed("done")], DONE),
    "a busy agent": (OLD_RPC, [OLD_RPC.task("working"), Raw("", 429), completed("done")], DONE),
    "a poll that is refused": (OLD_RPC, [OLD_RPC.task("working"), refusal(-32001, "No task"), completed("done")], DONE),
    "no wait, and no store of tasks": (OLD_RPC, [completed("done"), refusal(-32001, "Task not found")], DONE),
    "a task's id that needs escapes": (
        NEW_REST,
        [NEW_REST.task("working", id="a/b c?#"), NEW_REST.task("completed", "done", id="a/b c?#")],
        DONE,
    ),
    "a message under `msg`": (OLD_REST, [Raw({"msg": OLD_REST.message("done")})], DONE),
    "a status message under `update`": (
        OLD_REST,
        [OLD_REST.task("completed", status={"state": "TASK_STATE_COMPLETED", "update": OLD_REST.message("done")})],
        DONE,
    ),
    "a task of 1.0 that is not under its name": (NEW_REST, [Raw(NEW_REST.task("completed", "done"))], DONE),
    "NaN": (OLD_RPC, [completed(OLD_RPC.data({"mean": float("nan")}))], {"mean": None}),
    "half a surrogate pair": (OLD_RPC, [completed("done \ud83d")], {"text": "done \ufffd"}),
}


@pytest.mark.parametrize(("dialect", "replies", "result"), ANSWERS.values(), ids=ANSWERS)
def test_an_answer_is_understood(adopted, dialect, replies, result):
    agent, lead = adopted[dialect]
    agent.play(replies)
    assert lead.call("act")["result"] == result
    assert (len(agent.messages), agent.received["cancel"]) == (1, [])
    assert all(poll["id"] == replies[0]["id"] for poll in agent.received["get"])


# The dialect, the replies, and what the call's error must say.
FAILURES = {
    "failed": (OLD_RPC, [OLD_RPC.task("failed", says="out of ink")], "out of ink"),
    "rejected": (NEW_REST, [NEW_REST.task("rejected", says="out of ink")], "out of ink"),
    "canceled": (OLD_RPC, [OLD_RPC.task("canceled")], "cancelled"),
    "cancelled": (OLD_REST, [OLD_REST.task("cancelled")], "cancelled"),
    "an error": (OLD_RPC, [refusal(-32603, "out of ink")], "out of ink"),
    "an error with a status": (NEW_RPC, [refusal(-32603, "out of ink", 500)], "out of ink"),
    "an error of 1.0 over HTTP+JSON": (NEW_REST, [Raw({"error": {"message": "out of ink"}}, 400)], "out of ink"),
    "an error of 0.3 over HTTP+JSON": (OLD_REST, [Raw({"message": "out of ink"}, 400)], "out of ink"),
    "too many requests": (OLD_RPC, [Raw("", 429)], "429"),
    "no token": (OLD_RPC, [Raw("", 401)], "401"),
}


@pytest.mark.parametrize(("dialect", "replies", "said"), FAILURES.values(), ids=FAILURES)
def test_a_failure_gives_its_cause_and_the_message_is_not_sent_again(adopted, dialect, replies, said):
    agent, lead = adopted[dialect]
    agent.play(replies)
    assert said in refused("HANDLER_FAILED", lead.call, "act").message
    assert len(agent.messages) == 1


# After these replies to a message, the agent may have done the work. Each comes with what the error must say.
UNCLEAR_REPLIES = {
    "a proxy's error": (Raw("out of ink", 502), "out of ink"),
    "a web page": (Raw("<html>"), "A2A"),
    "a reply that breaks off": (Raw("{", headers={"content-length": 100}), "connection"),
}


@pytest.mark.parametrize(("reply", "said"), UNCLEAR_REPLIES.values(), ids=UNCLEAR_REPLIES)
def test_an_unclear_reply_leaves_the_outcome_unknown(adopted, reply, said):
    agent, lead = adopted[OLD_RPC]
    agent.play([reply])
    assert said in refused("OUTCOME_UNKNOWN", lead.call, "act").message
    assert len(agent.messages) == 1


def test_a_parents_retry_does_not_repeat_a_message_whose_outcome_is_unknown(lead, join, adopt, own):
    def plan(attempt):
        code = refused("OUTCOME_UNKNOWN", attempt.call, "act").code
        if attempt.number == 1:
            raise Fail("try again")
        return code

    agent = own(ScriptedAgent(OLD_RPC))
    agent.play([Raw("", 502)])
    adopt("a2a", agent.url)
    join("planner", {"plan": plan})
    outcome = lead.call("plan")
    assert (outcome["result"], outcome["attempts"], len(agent.messages)) == ("OUTCOME_UNKNOWN", 2, 1)


def parts_of(sent):
    return sent.get("parts") or sent["content"]


@each_dialect
def test_a_payload_and_a_cancel_reach_the_agent(adopted, dialect):
    agent, lead = adopted[dialect]
    agent.play([dialect.message("done")])
    for payload in [{}, {"text": "hello"}, {"n": 7}]:
        lead.call("act", payload)
    assert list(map(parts_of, agent.messages)) == [
        [dialect.part("act")],
        [dialect.part("hello")],
        [dialect.data({"n": 7})],
    ]

    agent.play([dialect.task("working", says="at work")])
    with lead.events("/v1/calls", {"intent": "act", "idempotency_key": "k"}) as events:
        assert next(event["progress"] for event in events if event.get("progress"))["note"] == "at work"
        cancel(lead, "k")
    assert pluck(wait_for(lambda: agent.received["cancel"]), "id") == ["task-1"]
    assert pluck(agent.messages, "messageId") == ["k"]


def asking(dialect, question="which city?", number=1):
    return dialect.task("input-required", says=dialect.message(question, message_id=f"question-{number}"))


@each_dialect
def test_each_question_goes_to_the_caller_once_and_its_answer_to_the_task(adopted, dialect):
    agent, lead = adopted[dialect]
    ana = lead.named("ana")
    first, second, third = (asking(dialect, number=number) for number in [1, 2, 3])
    # An agent that does not block may show its old question for a while after the answer.
    agent.play([first], [first, first, second], [third], [third, dialect.task("completed", "done")])
    call = background(ana.call, "act")
    for answer in [{"text": "Oslo"}, {"city": "Rome", "days": 2}, {"reason": "Bern"}]:
        request = asked(ana)
        assert (request["type"], request["payload"]) == ("input", {"message": "which city?"})
        ana.respond(request, "approve", **answer)
    assert call.result(60)["result"] == DONE
    _, *answers = agent.messages
    expected = [[dialect.part("Oslo")], [dialect.data({"city": "Rome", "days": 2})], [dialect.part("Bern")]]
    assert list(map(parts_of, answers)) == expected
    assert {(sent["taskId"], sent["contextId"]) for sent in answers} == {("task-1", "talk-1")}
    assert len(set(pluck(agent.messages, "messageId"))) == 4


ASKED_AT = {"state": "input-required", "timestamp": "2030-01-31T12:00:00Z"}
OPEN_QUESTION = OLD_RPC.task("input-required", status=ASKED_AT | {"message": OLD_RPC.message("which city?")})
# What the agent shows between the answer and the task's end. The Python SDK of 0.3 moves the question to the history.
AFTER_AN_ANSWER = [
    pytest.param([OLD_RPC.task("input-required", status=ASKED_AT)] * 2, id="without its message"),
    pytest.param([OPEN_QUESTION] * 24, id="for long", marks=pytest.mark.slow),
]


@pytest.mark.parametrize("shown", AFTER_AN_ANSWER)
def test_an_answered_question_is_not_asked_again(adopted, shown):
    agent, lead = adopted[OLD_RPC]
    agent.play([OPEN_QUESTION], [*shown, completed("done")])
    # A question that is left open must not reach the caller of another test.
    caller = lead.named(uuid.uuid4().hex)
    call = background(caller.call, "act")
    caller.respond(asked(caller), "approve", text="Oslo")
    wait_for(lambda: call.done() or caller.pending())
    assert caller.pending() == []
    assert call.result()["result"] == DONE


def test_a_question_with_no_words_is_asked_and_a_bare_message_ends_the_task(adopted):
    agent, lead = adopted[OLD_RPC]
    agent.play([OLD_RPC.task("input-required")], [OLD_RPC.message("done")])
    call = background(lead.call, "act")
    lead.respond(asked(lead), "approve", text="Oslo")
    assert call.result(60)["result"] == DONE


def test_a_rejection_cancels_the_task(adopted):
    agent, lead = adopted[OLD_RPC]
    agent.play([asking(OLD_RPC)])
    lead.start_call("act", key="rejected")
    lead.respond(asked(lead), "reject", reason="none of them")
    assert "none of them" in lead.call_ended("rejected")["error"]["message"]
    assert pluck(wait_for(lambda: agent.received["cancel"]), "id") == ["task-1"]
    assert len(agent.messages) == 1


def test_a_cancel_withdraws_the_question_and_cancels_the_task(adopted):
    agent, lead = adopted[OLD_RPC]
    agent.play([asking(OLD_RPC)])
    lead.start_call("act", key="cancelled")
    request = asked(lead)
    cancel(lead, "cancelled")
    assert pluck(wait_for(lambda: agent.received["cancel"]), "id") == ["task-1"]
    wait_for(lambda: get_request(lead, request)["status"], lambda status: status == "cancelled")


def test_a_question_under_a_run_goes_to_its_submitter_and_under_a_task_to_its_client(adopted):
    agent, lead = adopted[OLD_RPC]
    ana = lead.named("ana")
    agent.play([asking(OLD_RPC)], [completed("done")])
    run_id = ana.submit([node("a", intent="act")])
    ana.respond(asked(ana), "approve", text="Oslo")
    assert ana.ended(run_id)["nodes"]["a"]["output"] == DONE

    agent.play([asking(OLD_RPC)], [completed("done")])
    task = send(ana, message("act"))
    assert state(task) == "INPUT_REQUIRED"
    assert "which city?" in words(task["status"]["message"])
    assert state(send(ana, message("Rome", taskId=task["id"]))) == "COMPLETED"
    assert words(agent.messages[1]) == "Rome"


def test_a_question_of_a_gated_agent_goes_to_the_approver(lead, adopt, own):
    agent = own(ScriptedAgent(NEW_RPC))
    agent.play([asking(NEW_RPC)], [NEW_RPC.task("completed", "done")])
    adopt("a2a", agent.url, "--requires-approval", "boss")
    lead.post("/v1/members", name="boss")
    boss = lead.named("boss")
    call = background(lead.call, "act")
    boss.respond(asked(boss), "approve")
    question = asked(boss)
    assert (question["type"], lead.pending()) == ("input", [])
    boss.respond(question, "approve", text="Oslo")
    assert call.result(60)["result"] == DONE


def test_another_team_is_adopted_and_serves_a_run(lead, adopt, own):
    other_hub = own(Embedded())
    own(RawAgent(other_hub.client(), "seer", {"forecast": forecast}))
    adopt("a2a", other_hub.url)
    run = background(lead.run, [node("a", intent="forecast")])
    wait_for(lambda: run.done() or lead.pending())
    assert not run.done(), run.result()["error"]
    lead.respond(asked(lead), "approve", text="Oslo")
    assert run.result(60)["nodes"]["a"]["output"] == [21, 23]


def test_a_question_outlasts_a_kill_of_the_hub(own, tmp_path):
    hub = own(Embedded())
    lead = hub.client()
    agent = own(ScriptedAgent(OLD_RPC))
    agent.play([asking(OLD_RPC)], [completed("done")])
    own(Reach(tmp_path, hub.url)).start("adopt", "a2a", agent.url)
    wait_for(lambda: lead.get("/v1/agents")["agents"])
    lead.start_call("act", key="k")
    request = asked(lead)
    hub.restart()
    assert asked(lead)["req_id"] == request["req_id"]
    lead.respond(request, "approve", text="Oslo")
    assert lead.call_ended("k")["result"] == DONE
    assert (list(map(words, agent.messages)), agent.received["cancel"]) == (["act", "Oslo"], [])


@pytest.mark.slow
def test_an_outage_is_waited_out_but_a_task_that_the_agent_has_lost_fails(adopted):
    agent, lead = adopted[OLD_RPC]
    agent.play([OLD_RPC.task("working"), *[Raw("", 503)] * 12, completed("done")])
    assert lead.call("act")["result"] == DONE
    agent.play([OLD_RPC.task("working"), refusal(-32001, "Task not found")])
    names_all(refused("OUTCOME_UNKNOWN", lead.call, "act").message, "task-1", "Task not found")


@pytest.mark.slow
def test_a_question_may_wait_for_longer_than_the_calls_timeout(adopted):
    agent, lead = adopted[OLD_RPC]
    agent.play([asking(OLD_RPC)], [completed("done")])
    lead.start_call("act", key="patient", timeout_ms=5000)
    request = asked(lead)
    stays(lambda: get_request(lead, request)["status"], "pending", seconds=40)
    lead.respond(request, "approve", text="Oslo")
    assert lead.call_ended("patient")["result"] == DONE
    assert list(map(words, agent.messages)) == ["act", "Oslo"]
