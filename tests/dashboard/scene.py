"""A team that has done some of everything, so that every page has something to show."""

from decimal import Decimal

from harness import Fail, Skill, wait_for
from system.support import approval, echo, hold, node
from system.tasks.support import add, claim, do

REFUND = {
    "order": {"type": "string", "required": True},
    "amount": {"type": "number", "minimum": 0, "required": True, "description": "In euros"},
}
BRIEF = {
    "graph_name": "morning_brief",
    "description": "Collects the night's articles, and sums each one up.",
    "schedule": {"cron": "0 6 29 2 *", "timezone": "Europe/Oslo"},
    "input_schema": {"topic": {"type": "string", "required": True}, "depth": {"enum": ["short", "full"]}},
    "input": {"topic": "tides"},
    "labels": {"desk": "science"},
    "nodes": [
        node("collect", intent="fetch_articles", data_mapping={"topic": "input.topic"}),
        node("summarize", "collect", intent="summarize", for_each="collect.urls", data_mapping={"url": "item"}),
        node("publish", "summarize", intent="publish"),
    ],
}


def fetch_articles(attempt):
    return {"urls": [f"https://example.org/{attempt.payload['topic']}/{number}" for number in range(1, 9)]}


def summarize(attempt):
    attempt.usage(usd=Decimal("0.012"), input_tokens=2400).stored()
    if attempt.payload["url"].endswith(("tides/3", "tides/7")):
        raise Fail("the page gave 403 Forbidden", permanent=True)
    return {"summary": "The moon pulls."}


def build(lead, join):
    """Returns each page's place, with words that it shows once it is read. `join` makes an agent."""
    join("collector", {"fetch_articles": fetch_articles}, role="research")
    join("writer", {"summarize": Skill(summarize, description="Sums up an article."), "publish": echo}, role="editor")
    refund = Skill(echo, description="Pays money back.", requires_approval="lead", input_schema=REFUND)
    join("payments", {"refund": refund}, role="finance")
    join("night-shift", {"archive": echo}).leave()
    desk = join("helpdesk", {"support": hold})

    lead.post("/v1/graphs", BRIEF)
    failed = lead.ended(lead.post("/v1/graphs/morning_brief/runs")["run_id"])
    nodes = [
        node("news", intent="morning_brief", payload={"topic": "comets"}),
        node("pictures", intent="fetch_articles", payload={"topic": "pictures"}),
        node("layout", "news", "pictures", intent="publish", payload={"title": "Comets at dawn", "pages": 4}),
        approval("sign_off", "layout", data_mapping={"title": "layout.title", "pages": "layout.pages"}),
        node("print", "sign_off", intent="publish"),
    ]
    waiting = lead.submit(nodes, graph_name="front_page")
    wait_for(lead.pending)

    lead.start_call(
        "support", {"text": "My kettle leaks."}, key="chat-41", labels={"customer": "acme"}, timeout_ms=300_000
    )
    attempt = desk.started()
    attempt.emit("I am sorry about the kettle. ", "I have asked for a refund.", step="model")
    attempt.usage(usd=Decimal("0.02"), input_tokens=900, step="model").stored()
    attempt.step("model", {"refund": 49.9})
    attempt.nest("refund", {"order": "A-1042", "amount": 49.9})
    wait_for(lead.pending, lambda requests: len(requests) == 2)

    tasks = [
        {"id": "schema", "title": "Design the tables"},
        {"id": "api", "title": "Write the API", "description": "Orders and refunds.", "depends_on": ["schema"]},
        {"id": "docs", "title": "Document the API", "role": "editor", "depends_on": ["api"]},
        {"id": "logo", "title": "Draw a logo"},
        {"id": "import", "title": "Import old orders"},
    ]
    add(lead, *tasks)
    do(lead.named("writer"), "schema")
    do(lead.named("collector"), "import", outcome="failed", result="the export is empty")
    claim(lead.named("writer"), "api", wait_ms=25_000)
    return {
        "": "night-shift",
        "calls": "summarize",
        "calls/chat-41": "I have asked for a refund.",
        "runs": "front_page",
        f"runs/{failed['run_id']}": "https://example.org/tides/7",
        f"runs/{waiting}?node=layout": "Child runs",
        "requests": "A-1042",
        "graphs": "morning_brief",
        "graphs/morning_brief": "Europe/Oslo",
        "tasks": "Write the API",
        "usage": "input_tokens",
        "route?intent=refund": "INVALID_PAYLOAD",
        "agents/payments": "Pays money back.",
        f"traces/{failed['trace_id']}": "403 Forbidden",
    }
