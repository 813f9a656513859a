"""Users' JSON is shown and sent without a change of value."""

import json

from dashboard.support import button, card
from playwright.sync_api import expect

from harness import Skill
from system.support import asked, echo, node

# Each field's key and value as they are sent, and then as they are shown.
FIELDS = [
    ('"z"', "0.123456789012345678", "z", "0.123456789012345678"),
    ('"10"', "1e999", "10", "1e999"),
    ('"2"', "123456789012345678901234567890", "2", "123456789012345678901234567890"),
    ('"text"', '"5"', "text", '"5"'),
    ('"number"', "5", "number", "5"),
    ('"zero"', "-0.0", "zero", "-0.0"),
    ('"__proto__"', '{"payload":null}', "__proto__", '{ "payload": null }'),
    ('"lines"', '["a","b"]', "lines", '[ "a", "b" ]'),
    ('"empty"', '[{},[],""]', "empty", '[ {}, [], "" ]'),
    ('"to\u200b"', '"a\u202eb\u00a0c\U000e0041\u3164"', r'"to\u200b"', r'"a\u202eb\u00a0c\udb40\udc41\u3164"'),
    ('"escapes"', r'"\\u202e\n\"}\\"', "escapes", r'"\\u202e\n\"}\\"'),
    ('"letters"', r'"\u65e5\u672c"', "letters", '"日本"'),
]
SENT = "{" + ",".join(f"{key}:{value}" for key, value, _, _ in FIELDS) + "}"
KEYS = [key for _, _, key, _ in FIELDS]
VALUES = [value for _, _, _, value in FIELDS]
BLOCK = "{ " + ", ".join(f'"{key.strip(chr(34))}": {value}' for key, value in zip(KEYS, VALUES, strict=True)) + " }"


def ask(lead, payload, kind="review"):
    return lead.named("coder").post("/v1/requests", f'{{"type": "{kind}", "to": "lead", "payload": {payload}}}')


def test_a_requests_payload_and_answer_are_shown_exactly(page, lead):
    request = ask(lead, SENT)
    lead.post(f"/v1/requests/{request['req_id']}/respond", f'{{"decision": "approve", "payload": {SENT}}}')
    page.goto("/#/requests")
    expect(page.locator("dt")).to_have_text(KEYS * 2)
    expect(page.locator("dd")).to_have_text(VALUES * 2)


def test_a_nodes_input_and_output_are_shown_exactly(page, lead):
    sign = f'{{"id": "sign", "approval": {{"to": "lead"}}, "payload": {SENT}}}'
    run_id = lead.post("/v1/runs", f'{{"nodes": [{sign}]}}')["run_id"]
    lead.post(f"/v1/requests/{asked(lead)['req_id']}/respond", f'{{"decision": "approve", "payload": {SENT}}}')
    lead.ended(run_id)
    page.goto(f"/#/runs/{run_id}?node=sign")
    expect(page.locator(".node pre")).to_contain_text([BLOCK[2:-2]] * 2)


def test_no_payload_looks_like_another(page, lead):
    cases = [
        ("review", '"5"', ['"5"']),
        ("review", "{}", ["{}"]),
        ("review", '{"a": 1, "a": 2}', ["1", "2"]),
        ("plan", '"rename it"', ["rename it"]),
        ("plan", '{"summary": "a\u202eb", "change_count": "5"}', [r'"a\u202eb"', '"5"']),
    ]
    requests = [(ask(lead, payload, kind), shown) for kind, payload, shown in cases]
    page.goto("/")
    for request, shown in requests:
        expect(card(page, request).locator("pre")).to_have_text(shown)


def test_a_key_in_a_right_to_left_script_stays_left_of_its_value(page, lead):
    ask(lead, '[{"סכום": 250}]')
    page.goto("/")
    left_edge = """(block, word) => {
        const texts = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
        while (!texts.nextNode().data.includes(word));
        const range = new Range();
        const start = texts.currentNode.data.indexOf(word);
        range.setStart(texts.currentNode, start);
        range.setEnd(texts.currentNode, start + word.length);
        return range.getBoundingClientRect().left;
    }"""
    block = page.get_by_role("article").locator("pre")
    assert block.evaluate(left_edge, "סכום") < block.evaluate(left_edge, "250")


def test_a_long_value_is_cut_and_can_be_shown_whole(page, lead):
    text = 'a "quoted" line\n' * 3000
    ask(lead, json.dumps({"diff": text}))
    page.goto("/")
    page.get_by_role("button", name="Show all").click()
    assert json.loads(page.locator("dd pre").text_content()) == text


def test_an_errors_details_are_shown_exactly(page, lead, join):
    join("worker", {"echo": echo})
    run_id = lead.run([node("a")])["run_id"]
    failed = f'{{"id": "a", "state": "FAILED", "error": {{"code": "X", "message": "a\u202eb", "details": {SENT}}}}}'
    page.route("**/node?*", lambda route: route.fulfill(body=failed))
    page.goto(f"/#/runs/{run_id}?node=a")
    expect(page.locator(".node .failure p")).to_have_text(r"X a\u202eb")
    page.get_by_text("Details").click()
    expect(page.locator(".node .failure pre")).to_have_text(BLOCK)


def test_routing_sends_the_payload_as_it_is_typed(page, join):
    join("worker", {"count_words": Skill(echo)})
    page.goto("/#/route")
    page.get_by_label("Intent").fill("count_words")
    page.get_by_label("Payload").fill(SENT)
    with page.expect_request("**/v1/route") as sent:
        button(page, "Explain").click()
    assert SENT in sent.value.post_data
    expect(page.get_by_role("main")).to_contain_text("It would go to")
