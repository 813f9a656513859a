"""A click or a key acts only on what the user could see, and cards keep their places."""

import pytest
from dashboard.support import button, card, centre, record_posts
from playwright.sync_api import expect

from harness import wait_for
from system.support import approval, get_request, hold, node
from system.tasks.support import add, claim, task


@pytest.fixture
def posts(page):
    return record_posts(page)


@pytest.fixture(params=["overview", *(pytest.param(name, marks=pytest.mark.slow) for name in ["requests", "run"])])
def two_cards(request, page, lead, clock, posts):
    """The upper and the lower of two settled cards of one height, on each page that lists requests."""
    run_id = lead.submit([approval("a"), approval("b")])
    pending = wait_for(lead.pending, lambda found: len(found) == 2)
    page.goto({"overview": "/", "requests": "/#/requests?status=pending", "run": f"/#/runs/{run_id}"}[request.param])
    for waiting in pending:
        clock.settle(button(card(page, waiting), "Approve"))
    return sorted(pending, key=lambda waiting: centre(card(page, waiting))[1])


def responses(*requests):
    return [f"{request['req_id']}/respond" for request in requests]


def test_a_double_click_approves_one_request(page, clock, posts, two_cards):
    upper, lower = two_cards
    spot = centre(button(card(page, upper), "Approve"))
    lower_spot = centre(button(card(page, lower), "Approve"))
    page.mouse.click(*spot)
    expect(button(page, "Clear ended requests")).to_be_visible()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert posts() == responses(upper)
    expect(card(page, upper)).to_contain_text("Approved by lead")
    # The next card has not moved, so a click on it works although no more time passes.
    page.mouse.click(*lower_spot)
    assert posts() == responses(upper, lower)


def test_a_card_that_ends_elsewhere_keeps_its_place_and_height(page, lead, clock, posts, two_cards):
    upper, lower = two_cards
    spot = centre(button(card(page, upper), "Approve"))
    before = card(page, lower).bounding_box()
    lead.respond(upper, "reject", reason="too soon\n" * 9, suggestion="wait a week")
    expect(button(page, "Approve")).to_have_count(1)
    assert card(page, lower).bounding_box() == before
    page.mouse.click(*spot)
    assert posts() == []
    expect(card(page, upper)).to_contain_text("Rejected by lead: too soon")

    button(page, "More of the answer").click()
    expect(card(page, upper).get_by_text("wait a week")).to_be_in_viewport()
    expect(button(card(page, lower), "Approve")).to_be_disabled()


def test_a_button_that_takes_anothers_place_waits_to_be_read(page, lead, clock, posts, two_cards):
    upper, lower = two_cards
    spot = centre(button(card(page, upper), "Approve"))
    lead.respond(upper, "approve")
    expect(button(page, "Clear ended requests")).to_be_visible()
    button(page, "Clear ended requests").click()
    assert centre(button(card(page, lower), "Approve")) == spot
    page.mouse.click(*spot)
    assert posts() == []

    # A press that began too early does not count either.
    page.mouse.down()
    clock.settle(button(page, "Approve"))
    page.mouse.up()
    assert posts() == []
    page.mouse.click(*spot)
    assert posts() == responses(lower)


def test_a_held_enter_approves_one_request(page, clock, posts, two_cards):
    upper, lower = two_cards
    button(card(page, upper), "Approve").focus()
    page.keyboard.down("Enter")
    expect(card(page, upper)).to_contain_text("Approved by lead")
    expect(card(page, upper)).to_be_focused()
    button(card(page, lower), "Approve").focus()
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    assert posts() == responses(upper)
    page.keyboard.press("Enter")
    assert posts() == responses(upper, lower)


def test_the_focus_stays_with_its_card(page, lead, clock, posts, two_cards):
    upper, lower = two_cards
    button(card(page, upper), "Approve").focus()
    lead.respond(upper, "approve")
    expect(button(page, "Approve")).to_have_count(1)
    expect(card(page, upper)).to_be_focused()
    page.keyboard.press("Enter")
    assert posts() == []

    approve = button(card(page, lower), "Approve")
    approve.focus()
    page.set_viewport_size({"width": 800, "height": 800})
    expect(approve).to_be_disabled()
    clock.settle(approve)
    expect(approve).to_be_focused()


def test_a_new_request_does_not_push_down_those_in_view(page, lead, clock, posts):
    first = lead.named("coder").ask("plan", "lead", "rename a file")
    page.goto("/#/requests")
    clock.settle(button(page, "Approve"))
    spot = centre(button(page, "Approve"))
    lead.named("coder").ask("plan", "lead", "drop a table")
    expect(button(page, "Show 1 new request")).to_be_visible()
    page.mouse.click(*spot)
    assert posts() == responses(first)
    button(page, "Show 1 new request").click()
    expect(page.locator("dd")).to_have_text(["drop a table", "rename a file"])


def test_a_card_that_has_just_arrived_cannot_be_approved(page, lead, clock, posts):
    page.goto("/")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    request = lead.named("coder").ask("plan", "lead", "drop a table")
    expect(button(page, "Approve")).to_be_visible()
    page.mouse.click(*centre(button(page, "Approve")))
    assert posts() == []
    clock.settle(button(page, "Approve"))
    button(page, "Approve").click()
    assert get_request(lead, request, wait_ms=25000)["status"] == "approved"


def test_scrolling_and_a_lost_hub_move_no_button(page, lead, clock, posts):
    requests = [lead.named("coder").ask("plan", "lead", f"step {number}") for number in range(10)]
    page.goto("/")
    last = button(card(page, requests[-1]), "Approve")
    clock.settle(last)
    last.scroll_into_view_if_needed()
    page.route("**/v1/pending*", lambda route: route.abort())
    lead.ask("plan", "coder", "anything that changes the requests")
    expect(page.locator("#notice")).to_be_visible()
    page.mouse.click(*centre(last))
    assert posts() == responses(requests[-1])


def test_a_cancel_asks_first_and_a_double_click_does_not_answer_or_undo_it(page, lead, join, clock, posts):
    worker = join("worker", {"hold": hold})
    run_id = lead.submit([node("a", intent="hold")])
    worker.started()
    page.goto(f"/#/runs/{run_id}")
    question = page.get_by_role("alertdialog")
    clock.settle(button(page, "Cancel run"))
    button(page, "Cancel run").dblclick()
    expect(question).to_contain_text("1 unfinished node")
    button(question, "Keep it").click()
    button(page, "Cancel run").press("Enter")
    expect(question).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(button(page, "Cancel run")).to_be_focused()
    assert (question.count(), posts()) == (0, [])

    button(page, "Cancel run").click()
    for label, sent in [("Yes, cancel it", []), ("Retry", [f"{run_id}/cancel"])]:
        expect(button(page, label)).to_be_visible()
        page.mouse.click(*centre(button(page, label)))
        # The system may allow more time for a double click than a button takes to settle.
        clock.settle(button(page, label))
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        assert posts() == sent
        button(page, label).click()
    assert posts() == [f"{run_id}/cancel", f"{run_id}/retry"]


def test_a_board_that_stands_still_does_not_release_a_task_from_its_next_holder(page, lead, clock, posts):
    add(lead, task("a"))
    claim(lead.named("ana"), "a", wait_ms=25_000)
    page.goto("/#/tasks")
    clock.settle(button(page, "Release"))
    button(page, "Release").hover()
    lead.post("/v1/tasks/release", id="a")
    claim(lead.named("bob"), "a", wait_ms=25_000)
    expect(page.locator(".task")).to_contain_text("This has just changed")
    expect(page.locator(".task")).to_contain_text("Held by ana")
    page.mouse.down()
    page.mouse.up()
    assert posts() == []
    clock.run_until(page.get_by_text("Held by bob").is_visible, step_ms=500)


def test_the_list_of_runs_stands_still_while_the_pointer_aims_at_it(page, lead, clock):
    lead.submit([approval("a")], graph_name="older")
    page.goto("/#/runs")
    page.get_by_role("link", name="older").hover()
    answers = []
    page.on("requestfinished", lambda sent: "/v1/runs?" in sent.url and answers.append(sent.response()))
    lead.submit([approval("a")], graph_name="newer")
    wait_for(lambda: page.evaluate("true") and answers, lambda found: any("newer" in each.text() for each in found))
    expect(page.locator(".row strong")).to_have_text(["older"])
    clock.run_until(page.get_by_role("link", name="newer").is_visible)
