"""How a request ended stays in view, and an approval may have fields."""

import re

import pytest
from dashboard.support import SlowLink, button, card, lose_reply, record_requests, visit
from playwright.sync_api import expect

from harness import Skill, background, wait_for
from system.support import asked, echo, get_request

AMOUNT = {"amount": {"type": "number", "required": True}}


@pytest.mark.parametrize("place", ["/", pytest.param("/#/requests?status=pending", marks=pytest.mark.slow)])
def test_two_tabs_that_answer_differently_both_show_the_answer_that_stands(context, lead, clock, place):
    request = lead.named("coder").ask("plan", "lead", "drop the table")
    winner = context.new_page()
    loser = context.new_page()
    for tab in [winner, loser]:
        tab.goto(place)
        clock.settle(button(tab, "Approve"))
    slow = SlowLink(loser, "**/*omit_payloads=true")
    button(winner, "Reject…").click()
    winner.keyboard.type("no backup")
    winner.keyboard.press("Control+Enter")
    expect(card(winner, request)).to_contain_text("Rejected by lead: no backup")
    button(loser, "Approve").click()
    slow.deliver()
    for tab in [winner, loser]:
        expect(button(tab, "Clear ended requests")).to_be_visible()
        expect(card(tab, request).get_by_text("Rejected by lead: no backup")).to_be_in_viewport()
    expect(card(loser, request).get_by_role("alert")).to_contain_text("Your answer did not count")
    expect(card(winner, request).get_by_role("alert")).to_have_count(0)


def test_whoever_is_still_writing_is_told_that_the_request_has_ended(page, lead):
    request = lead.named("coder").ask("plan", "lead", "drop the table")
    page.goto("/")
    button(page, "Reject…").click()
    page.keyboard.type("no back")
    lead.respond(request, "approve", reason="it is a copy")
    expect(card(page, request).get_by_role("alert")).to_contain_text("Your answer did not count")
    expect(card(page, request).get_by_text("Approved by lead: it is a copy")).to_be_in_viewport()


def test_an_answer_whose_reply_is_lost_is_not_said_to_have_come_too_late(page, lead):
    request = lead.named("coder").ask("plan", "lead", "drop the table")
    page.goto("/")
    button(page, "Reject…").click()
    slow = SlowLink(page, "**/*omit_payloads=true")
    lose_reply(page, "**/respond")
    page.keyboard.type("no backup")
    page.keyboard.press("Control+Enter")
    expect(card(page, request).get_by_role("alert")).to_contain_text("may or may not")
    slow.deliver()
    expect(card(page, request)).to_contain_text("Rejected by lead: no backup")
    expect(card(page, request).get_by_role("alert")).to_have_count(0)


def test_an_answer_that_never_arrives_is_said_not_to_have_counted(page, lead):
    request = lead.named("coder").ask("plan", "lead", "drop the table")
    page.route("**/respond", lambda route: route.abort())
    page.goto("/")
    button(page, "Approve").click()
    expect(card(page, request).get_by_role("alert")).to_contain_text("still pending")
    lead.respond(request, "reject", reason="no backup")
    expect(card(page, request).get_by_role("alert")).to_contain_text("Your answer did not count")


def test_a_field_that_is_half_typed_is_carried_into_the_json(page, lead):
    lead.named("coder").ask("budget", "lead", answer_schema=AMOUNT | {"tags": {"type": "array"}})
    page.goto("/")
    button(page, "Fill in…").click()
    page.get_by_label("amount").fill("12")
    page.get_by_label("tags").fill('["a", ')
    button(page, "Type JSON instead").click()
    expect(page.get_by_label("as JSON")).to_have_value('{"amount": 12, "tags": ["a", }')


def test_a_request_that_is_withdrawn_says_so(page, lead):
    request = lead.named("coder").ask("plan", "lead", "drop the table")
    page.goto("/")
    expect(card(page, request)).to_be_visible()
    lead.named("coder").post(f"/v1/requests/{request['req_id']}/cancel")
    expect(card(page, request)).to_contain_text("Cancelled by coder")
    button(page, "Clear ended requests").click()
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()


def test_a_form_is_made_from_the_schema_and_sends_what_is_typed(page, lead):
    fields = {"amount": {"type": "number", "minimum": 0}, "speed": {"enum": ["slow", 2]}, "tags": {"type": "array"}}
    schema = {"type": "object", "required": ["amount"], "properties": fields | {"note": {"type": "string"}}}
    request = lead.named("coder").ask("budget", "lead", {"amount": 7}, answer_schema=schema, expires_in_ms=3_600_000)
    page.goto("/")
    expect(card(page, request).locator(f"time[datetime='{request['expires_at']}']")).to_be_visible()
    button(page, "Fill in…").click()
    expect(page.get_by_label("amount")).to_have_value("7")
    for typed, shown in [('1, "decision": "reject"', "takes a number"), ("-1", "INVALID_PAYLOAD")]:
        page.get_by_label("amount").fill(typed)
        page.keyboard.press("Enter")
        expect(card(page, request).get_by_role("alert")).to_contain_text(shown)
    assert get_request(lead, request)["status"] == "pending"

    page.get_by_label("amount").fill("0.123456789012345678")
    page.get_by_label("speed").select_option("2")
    page.get_by_label("note").fill("5")
    button(page, "Type JSON instead").click()
    page.keyboard.press("Control+Enter")
    expect(page.locator(".answer dd")).to_have_text(["0.123456789012345678", "2", '"5"'])
    expect(card(page, request).get_by_role("alert")).to_have_count(0)
    expect(page.locator(".answer time")).to_have_attribute("datetime", get_request(lead, request)["decided_at"])


def test_a_gated_calls_amount_is_changed_with_the_keyboard_alone(page, lead, join):
    join("bank", {"refund": Skill(echo, requires_approval="lead", input_schema=AMOUNT)})
    call = background(lead.named("clerk").call, "refund", {"amount": 250, "order": "A-1"})
    request = asked(lead)
    page.goto("/")
    expect(page).to_have_title("(1) Overview · Reach")

    def tab_to_edit():
        page.keyboard.press("Tab")
        return page.evaluate("document.activeElement.textContent") == "Edit…"

    expect(button(page, "Edit…")).to_be_enabled()
    expect(page.locator("dt").first).to_have_text("payload")
    wait_for(tab_to_edit)
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(button(page, "Edit…")).to_be_enabled()
    wait_for(tab_to_edit)
    for key in ["Enter", "Control+a", "1", "2", "0", "Enter"]:
        page.keyboard.press(key)
    expect(card(page, request).locator(".answer")).to_contain_text("these fields replace those in payload")
    expect(page.locator(".answer dd")).to_have_text(["120"])
    expect(card(page, request)).to_be_focused()
    assert call.result()["result"] == {"amount": 120, "order": "A-1"}
    expect(page).to_have_title("Overview · Reach")


def test_a_card_says_that_a_gated_calls_caller_has_gone(page, lead, join, clock):
    join("bank", {"refund": Skill(echo, requires_approval="lead")})
    with lead.named("clerk").events("/v1/calls", {"intent": "refund"}):
        visit(page, f"requests/{asked(lead)['req_id']}", "call of refund")
        expect(page.get_by_text("Its caller has gone")).to_have_count(0)
    clock.run_until(page.get_by_text("Its caller has gone").is_visible, step_ms=500)


def test_a_reason_outlasts_changes_of_the_list_and_keeps_its_lines(page, lead):
    plan = lead.named("coder").ask("plan", "lead", {"summary": "drop the table", "files": ["a.sql"], "risk": "high"})
    page.goto("/#/requests")
    expect(page.locator("dd")).to_have_text(["drop the table", '[ "a.sql" ]', "high"])
    button(page, "Reject…").click()
    page.keyboard.type("no backup\nno test")
    lead.named("coder").ask("review", "lead")
    button(page, "Show 1 new request").click()
    page.get_by_label("Reason").press("Control+Enter")
    assert wait_for(lambda: get_request(lead, plan)["reason"]) == "no backup\nno test"
    expect(page.locator(".reason")).to_have_text(re.compile("no backup\nno test"), use_inner_text=True)


def test_a_large_plan_is_fetched_once_and_its_button_is_in_view(page, lead):
    requests = record_requests(page)
    plan = lead.named("coder").ask("plan", "lead", {"summary": "reformat", "diff": "+ a line\n" * 300_000})
    page.goto("/")
    expect(button(page, "Approve")).to_be_in_viewport()
    other = lead.named("coder").ask("review", "lead")
    expect(card(page, other)).to_be_visible()
    whole = [url for _, url in requests() if re.search("requests|pending", url) and "omit_payloads" not in url]
    assert whole == [f"v1/requests/{request['req_id']}" for request in [plan, other]]
