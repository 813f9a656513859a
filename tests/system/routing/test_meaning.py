"""Routing by meaning, with the real default model. The first use downloads it."""

import json

import pytest

from harness import MODEL, Decline, Embedded, RawAgent, Skill, background, refused, stays
from system.support import asked, echo, get_call, names_all, node, pluck, resending, whoami

# The first test may wait for the download.
pytestmark = pytest.mark.timeout(900)

TEXT, LIST = {"type": "string", "required": True}, {"type": "array", "required": True}
CATALOGUE = {
    "get_weather": {"description": "Gives the weather forecast for a city.", "input_schema": {"city": TEXT}},
    "translate_text": {"description": "Translates text into another language.", "input_schema": {"text": TEXT}},
    "book_flight": {"description": "Books an airline ticket to a destination.", "input_schema": {"to": TEXT}},
    "collect_finance": {"description": "擅长收集各类财经信息", "input_schema": {"topic": TEXT}},
    "analyze_sentiment": {"description": "分析文本的情感倾向", "input_schema": {"texts": LIST}},
}
FORECAST = "what is the weather forecast for Paris"


@pytest.fixture(scope="module")
def hub():
    """A hub whose model is loaded."""
    with Embedded() as loaded, RawAgent(loaded.client(), "w", {"echo": echo}) as agent:
        while (answer := agent.client.http.post("/v1/route", json={"intent": "any words"})).status_code == 503:
            assert answer.json()["error"]["details"]["model"] == "loading", answer.text
        yield loaded


@pytest.fixture
def worker(join):
    return join("w", {name: Skill(echo, **fields) for name, fields in CATALOGUE.items()} | {"echo": echo})


def route(lead, intent, **fields):
    return lead.post("/v1/route", intent=intent, **fields)


@pytest.mark.parametrize(
    ("intent", "payload", "skill"),
    [
        ("will it rain in Paris tomorrow", {"city": "Paris"}, "get_weather"),
        ("明天北京天气怎么样", {"city": "北京"}, "get_weather"),
        ("Übersetze diesen Satz ins Englische", {"text": "Guten Tag"}, "translate_text"),
        ("I need a plane ticket to Rome", {"to": "Rome"}, "book_flight"),
        ("分析财经报道情感倾向", {"texts": ["股市大涨"]}, "analyze_sentiment"),
        ("收集今天的财经信息", {"topic": "股市"}, "collect_finance"),
    ],
)
def test_an_intent_in_any_language_reaches_the_skill_that_fits(lead, worker, intent, payload, skill):
    answer = lead.call(intent, payload, key="k")
    assert (answer["skill"], answer["result"], worker.started().frame["intent"]) == (skill, payload, intent)
    kept, explained = get_call(lead, "k")["route"], route(lead, intent, payload=payload)["candidates"][0]
    assert (kept["skill"], kept["score"]) == (skill, pytest.approx(explained["score"]))


@pytest.mark.parametrize("intent", ["reboot the production database", "给我讲一个关于猫的笑话"])
def test_what_nothing_fits_is_refused_with_the_nearest_and_why_each_lost(lead, worker, intent):
    error = refused("NO_ROUTE", lead.call, intent)
    candidates = error.details["candidates"]
    assert (len(candidates), set(pluck(candidates, "verdict"))) == (5, {"below_threshold"})
    assert error.details["cause"] == "nothing_near"
    names_all(error.message, "nothing is near", *pluck(candidates, "skill"))
    assert (route(lead, intent)["chosen"], worker.attempts) == (None, [])


@pytest.mark.parametrize("intent", ["cancel my flight to Rome", "取消我的机票", "do not book the flight"])
def test_another_action_is_refused_with_what_a_model_needs_to_choose(lead, worker, intent):
    error = refused("NO_ROUTE", lead.call, intent, {"to": "Rome"})
    names_all(error.message, "none has the action", "book_flight")
    [flight] = [one for one in error.details["candidates"] if one["skill"] == "book_flight"]
    assert CATALOGUE["book_flight"].items() <= flight.items()
    assert (error.details["cause"], flight["score"] < 0.6, worker.attempts) == ("no_such_action", True, [])


def test_two_skills_that_fit_alike_are_too_close_to_call(lead, join):
    skills = {"send_email": "Sends a message by email.", "send_sms": "Sends a message by SMS."}
    join("w", {name: Skill(echo, description=description) for name, description in skills.items()})
    error = refused("NO_ROUTE", lead.call, "send them a message")
    names_all(error.message, "too close to call", *skills)
    assert lead.call("send them a message", routing={"min_score": 0.35})["skill"] in skills


def test_the_tools_the_command_and_a_node_show_the_candidates(lead, reach, worker):
    intent = "cancel my flight to Rome"
    candidates = refused("NO_ROUTE", lead.call, intent).details["candidates"]
    assert lead.post("/v1/tools/find_skills", {"intent": intent, "payload": {}})["result"] == {"candidates": candidates}
    delegated = lead.post("/v1/tools/delegate", {"intent": intent})
    assert json.loads(delegated["text"])["error"]["details"]["candidates"] == candidates
    names_all(reach("call", intent, code=1).stderr, *pluck(candidates, "skill"), "Books an airline ticket")
    failed = lead.run([node("a", intent=intent)])["nodes"]["a"]["error"]
    assert set(pluck(failed["details"]["candidates"], "description")) == set(pluck(candidates, "description"))
    assert worker.attempts == []


@pytest.mark.parametrize("intent", [FORECAST, "get_weather", "weatherForecast"])
def test_find_skills_puts_the_best_first_and_calls_nothing(lead, worker, intent):
    best = lead.post("/v1/tools/find_skills", {"intent": intent})["result"]["candidates"][0]
    assert ({"skill": "get_weather", **CATALOGUE["get_weather"]}.items() <= best.items(), worker.attempts) == (True, [])


def test_a_fitting_payload_does_not_carry_an_unfit_intent(lead, join):
    fields = {"to": TEXT, "subject": TEXT, "body": TEXT}
    join("w", {"email": Skill(echo, description="Email.", input_schema=fields), "echo": echo})
    refused("NO_ROUTE", lead.call, "sing a song", dict.fromkeys(fields, "x"))


def test_a_skill_whose_payload_is_missing_is_still_offered(lead, join, worker):
    join("many", {f"chore_{n}": Skill(echo, description="Sweeps a floor.") for n in range(12)})
    assert "book_flight" in refused("NO_ROUTE", lead.call, "cancel my flight to Rome").details["suggestions"]


@pytest.mark.parametrize("strategy", ["best", "pool"])
def test_a_decline_never_moves_a_call_to_another_action_or_thing(lead, join, strategy):
    def decline(attempt):
        raise Decline("not today")

    skills = {"delete_user": Skill(decline, description="Deletes a user.")}
    others = {"create_user": "Creates a user.", "delete_order": "Deletes an order.", "delete_user_group": ""}
    worker = join("w", skills | {name: Skill(echo, description=description) for name, description in others.items()})
    refused("NO_ROUTE", lead.call, "delete the user", strategy=strategy)
    assert worker.attempts == worker.ran("delete_user") != []


@pytest.mark.parametrize("routing", [{}, {"semantic_weight": 0.9, "constraint_weight": 0.1}], ids=["default", "own"])
def test_the_explanation_gives_both_scores_and_their_weighted_sum(lead, worker, routing):
    explained = route(lead, FORECAST, payload={"city": "Paris"}, routing=routing)
    candidates, weight = explained["candidates"], routing.get("semantic_weight", 0.7)
    assert explained["chosen"] == {"skill": "get_weather", "agent_id": "w"}
    assert pluck(candidates, "score") == sorted(pluck(candidates, "score"), reverse=True)
    assert pluck(candidates, "verdict") == ["chosen"] + ["below_threshold"] * len(CATALOGUE)
    for one in candidates:
        assert (0 <= one["semantic"] <= 1, 0 <= one["constraint"] <= 1, bool(one["reason"])) == (True, True, True)
        assert one["score"] == pytest.approx(weight * one["semantic"] + (1 - weight) * one["constraint"])
    assert set(pluck(route(lead, FORECAST)["candidates"], "constraint")) == {1}
    assert worker.attempts == []


def test_a_call_sets_its_own_threshold(lead, worker):
    refused("NO_ROUTE", lead.call, "will it rain", {"city": "Paris"}, routing={"min_score": 1})
    assert route(lead, "reboot the database", routing={"min_score": 0})["chosen"]


def test_an_invalid_payload_is_never_delivered_whatever_its_score(lead, worker):
    error = refused("INVALID_PAYLOAD", lead.call, FORECAST, {"city": 7}, routing={"constraint_weight": 0})
    assert ("city" in error.message, worker.attempts) == (True, [])


def test_to_limits_the_candidates_to_one_agents_skills(lead, join, worker):
    join("linguist", {"translate_text": Skill(echo, **CATALOGUE["translate_text"])})
    assert pluck(route(lead, FORECAST, to="linguist")["candidates"], "skill") == ["translate_text"]
    refused("NO_ROUTE", lead.call, FORECAST, {"city": "Paris"}, to="linguist")


def test_examples_count_and_a_changed_card_takes_effect(lead, join, worker):
    intent = "my printer is jammed again"
    join("desk", {"tier_one": Skill(echo, description="Tier one.")})
    assert route(lead, intent)["chosen"] is None
    join("desk", {"tier_one": Skill(echo, description="Tier one.", examples=["the printer has a paper jam"])})
    assert route(lead, intent)["chosen"]["skill"] == "tier_one"


def test_a_node_is_routed_by_meaning_and_bound_for_the_skill_that_it_gets(lead, worker):
    nodes = [node("news", payload={"items": ["股市大涨"]}), node("mood", "news", intent="分析财经报道情感倾向")]
    mood = lead.run(nodes)["nodes"]["mood"]
    assert (mood["skill"], mood["output"]) == ("analyze_sentiment", {"texts": ["股市大涨"]})


def test_bids_and_declines_reach_across_skills_that_fit(lead, join, worker):
    def decline(attempt):
        raise Decline("no data for Paris")

    worker.skills["get_weather"].handler = decline
    join(
        "rival", {"forecast_weather": Skill(whoami, description="Forecasts the weather in a city.")}, bid=lambda _: 0.01
    )
    assert lead.call(FORECAST, {"city": "Paris"}, strategy="pool")["result"] == "rival"
    assert (len(worker.attempts), pluck(worker.offers, "skill")) == (1, ["get_weather"])


def test_free_text_does_not_get_around_a_gate(lead, join):
    worker = join("w", {name: Skill(echo, requires_approval="lead", **fields) for name, fields in CATALOGUE.items()})
    call = background(lead.call, "book me a flight to Rome", {"to": "Rome"})
    request = asked(lead)
    stays(lambda: worker.attempts, [])
    lead.respond(request, "approve")
    assert (request["payload"]["skill"], call.result()["skill"]) == ("book_flight", "book_flight")


def test_weights_and_threshold_are_settings_of_a_hub_on_either_store(hub, start_hub, own):
    lead = start_hub(embedding_model=MODEL, semantic_weight=1, constraint_weight=0, min_score=0).client()
    own(RawAgent(lead, "w", {"get_weather": Skill(echo, **CATALOGUE["get_weather"])}))
    [only] = resending(route, lead, "reboot the database")["candidates"]
    assert (only["verdict"], only["score"]) == ("chosen", pytest.approx(only["semantic"]))


def test_the_route_command_explains(reach, worker):
    names_all(
        reach("route", FORECAST, "--payload", '{"city": "Paris"}').stdout.lower(), "semantic", "constraint", *CATALOGUE
    )
    refusal = reach("route", "reboot the database", code=1)
    names_all(refusal.stdout + refusal.stderr, "0.6")


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.slow
def test_eval_counts_each_kind_of_decision_and_shows_its_confusions(reach):
    skills = [{"name": name, **fields} for name, fields in CATALOGUE.items()]
    skills.append({"name": "tier_one", "description": "Tier one.", "examples": ["my printer is jammed"]})
    queries = [
        {"intent": FORECAST, "payload": {"city": "Paris"}, "expect": "get_weather"},
        {"intent": "my printer is jammed", "expect": "tier_one"},
        {"intent": "translate this text into French", "expect": "book_flight"},
        {"intent": "book a flight to Rome", "payload": {"to": 7}, "expect": "book_flight"},
        {"intent": "cancel my flight", "expect": "book_flight"},
        {"intent": "delete the weather forecast", "expect": None},
        {"intent": "translate this text", "expect": None},
    ]
    args = ["eval", reach.write("skills.jsonl", json_lines(skills)), reach.write("queries.jsonl", json_lines(queries))]
    counts = {"correct": 2, "misrouted": 1, "wrongly_refused": 2, "offered": 1, "nofit_refused": 1, "nofit_routed": 1}
    report = reach.json(*args)
    assert (counts.items() <= report.items(), 0.6 <= report["top1"] <= 0.8 <= report["top5"]) == (True, True), report
    assert reach.json(*args, "--no-payloads")["correct"] == 3
    assert reach.json(*args, "--no-examples")["correct"] == 1
    names_all(reach(*args).stdout, "book_flight", "translate_text")


@pytest.mark.parametrize(
    ("line", "named"), [("{oops", "2"), ('{"intent": "x", "expect": "get_wether"}', "get_weather"), ("{}", "intent")]
)
def test_eval_refuses_a_bad_line(reach, line, named):
    reach.write("skills.jsonl", json_lines([{"name": "get_weather", "description": "Gives the weather."}]))
    reach.write("queries.jsonl", f'{{"intent": "rain?", "expect": null}}\n{line}\n')
    names_all(reach("eval", "skills.jsonl", "queries.jsonl", code=2).stderr, "queries.jsonl", named)


def test_check_warns_of_two_skills_that_are_easy_to_confuse(reach):
    skills = [{"name": name, **fields} for name, fields in CATALOGUE.items()]
    assert "confus" not in reach("check", reach.write("card.json", {"agent_id": "w", "skills": skills})).stderr
    skills.append({"name": "weather_forecast", "description": "Gives a city's weather forecast."})
    warning = reach("check", reach.write("card.json", {"agent_id": "w", "skills": skills})).stderr
    names_all(warning, "confus", "get_weather", "weather_forecast")


def test_another_agents_skill_name_is_not_free_text_for_the_agent_that_is_named(lead, join, worker):
    join("other", {"translate": echo})
    names_all(refused("NO_ROUTE", lead.call, "translate", {"text": "hi"}, to="w").message, "translate_text")
