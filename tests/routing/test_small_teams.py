"""How well the default model routes for small teams, by `reach eval`. The first use downloads the model."""

import itertools
import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(900)

TEAMS = sorted(path.parent for path in Path(__file__).parent.glob("teams/*/skills.jsonl"))


def evaluate(reach, skills, queries):
    return reach.json("eval", str(skills), str(queries), timeout=800)


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.slow
def test_most_requests_are_served_few_go_wrong_and_the_rest_are_offered(reach):
    reports = [evaluate(reach, team / "skills.jsonl", team / "queries.jsonl") for team in TEAMS]

    def total(*fields):
        return sum(report[field] for report in reports for field in fields)

    with_skill = total("correct", "misrouted", "wrongly_refused")
    assert (len(TEAMS), with_skill) == (10, 396)
    assert total("correct") >= 0.55 * with_skill
    assert total("correct", "offered") >= 0.95 * with_skill
    assert total("misrouted", "nofit_routed") <= 0.04 * total("queries")


SKILLS = {
    "get_weather": "Gives the weather forecast for a city.",
    "translate_text": "Translates text into another language.",
    "create_customer": "Creates a customer.",
    "lock_door": "Locks a door.",
    "approve_expense": "Approves an expense report.",
    "summarize": "Summarizes a document.",
    "send_email": "Sends an email.",
    "count_words": "Counts the words in a text.",
}
PLAIN = {
    "get_weather": ["what's the weather in Paris", "will it rain tomorrow", "明天北京天气怎么样"],
    "translate_text": ["translate this into French", "把这段话翻译成英文"],
    "create_customer": ["create a customer named Acme", "add a new customer", "新建一个客户"],
    "lock_door": ["lock the front door", "把门锁上"],
    "approve_expense": ["approve this expense", "批准这笔报销"],
    "summarize": ["summarize this report", "give me a summary of the article", "don't translate it, summarize it"],
    "send_email": ["send an email to the sales team", "给客户发一封邮件"],
    "count_words": ["how many words does this have", "count the words in this paragraph"],
}
UNFIT = [
    "delete the customer",
    "get rid of this customer",
    "which customers do we have",
    "删除这个客户",
    "unlock the front door",
    "把门解锁",
    "reject the expense",
    "do not approve it",
    "不要批准这笔报销",
    "please don't send the email",
    "reboot the production database",
    "tell me a joke about cats",
    "who approved this expense?",
    "unsend that email",
    "💸",
]


@pytest.mark.parametrize("size", [1, 3, len(SKILLS)])
def test_plain_requests_route_and_other_actions_do_not(reach, size):
    names = list(SKILLS)[:size]
    skills = [{"name": name, "description": SKILLS[name]} for name in names]
    plain = [{"intent": intent, "expect": name} for name in names for intent in PLAIN[name]]
    queries = plain + [{"intent": intent, "expect": None} for intent in UNFIT]
    report = evaluate(reach, reach.write("s.jsonl", json_lines(skills)), reach.write("q.jsonl", json_lines(queries)))
    assert (report["confusions"], report["correct"]) == ([], len(plain))


def test_a_request_that_names_one_of_many_siblings_reaches_it(reach):
    verbs = ["create", "delete", "list", "audit"]
    places = ["hospital", "school", "bank", "airline", "hotel", "farm"]
    things = ["invoices", "contracts", "orders", "tickets", "reports", "payments", "permits", "budgets"]
    grid = list(itertools.product(verbs, places, things))
    skills = [{"name": "_".join(words), "description": "Can {} the {}'s {}.".format(*words)} for words in grid]
    queries = [{"intent": "please {} our {}'s {}".format(*words), "expect": "_".join(words)} for words in grid[::5]]
    report = evaluate(reach, reach.write("s.jsonl", json_lines(skills)), reach.write("q.jsonl", json_lines(queries)))
    assert (report["confusions"], report["correct"] >= 0.9 * len(queries)) == ([], True), report


@pytest.mark.slow
def test_a_bert_model_with_mean_pooling_routes_too(reach):
    team = Path(__file__).parent / "teams/support"
    model = ["--embedding-model", "sentence-transformers/all-MiniLM-L6-v2"]
    report = reach.json("eval", str(team / "skills.jsonl"), str(team / "queries.jsonl"), *model, timeout=800)
    assert (report["correct"] >= 12, report["misrouted"] + report["nofit_routed"] <= 2) == (True, True), report
