"""A tab acts as whom it shows, and offers what that member may do."""

import pytest
from dashboard.support import button, visit, window
from identity.provider import CLIENT_ID, Provider
from identity.tokens import SECRET, bearer, token
from playwright.sync_api import expect

from harness import Embedded, RawAgent
from system.support import get_request, hold, node
from system.tasks.support import add, claim, task


def sign_in(tab, url, label, value):
    tab.goto(f"{url}/#/sign-in")
    tab.get_by_label(label).fill(value)
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("heading", name="Overview")).to_be_visible()


@pytest.fixture(scope="module")
def hub_with_tokens():
    with Embedded(auth_secret=SECRET) as hub:
        yield hub


def test_a_sign_in_in_another_tab_does_not_change_who_answers(context, hub_with_tokens):
    coder = bearer(hub_with_tokens, "coder", "agent")
    bearer(hub_with_tokens, "ana", "operator").post("/v1/members", name="reviewers")
    request = coder.ask("plan", "reviewers", "rename it")
    first = context.new_page()
    second = context.new_page()
    sign_in(first, hub_with_tokens.url, "Token", token("ana", "operator", "--group", "reviewers"))
    sign_in(second, hub_with_tokens.url, "Token", token("bob", "operator", "--group", "reviewers"))
    button(first, "Approve").click()
    assert get_request(coder, request, wait_ms=25000)["decided_by"] == "ana"
    expect(first.locator("#identity")).to_have_text("ana · default operator")
    expect(second.get_by_role("article")).to_contain_text("Approved by ana")
    first.reload()
    expect(first.locator("#identity")).to_have_text("bob · default operator")


def test_signing_out_signs_out_every_tab(context, hub_with_tokens, clock):
    first = context.new_page()
    second = context.new_page()
    first.goto(hub_with_tokens.url)
    first.get_by_label("Token", exact=True).fill(token("ana", "operator"))
    first.keyboard.press("Enter")
    expect(first.get_by_role("heading", name="Overview")).to_be_visible()
    second.goto(f"{hub_with_tokens.url}/#/sign-in")
    expect(button(second, "Sign out")).to_be_disabled()
    clock.settle(button(second, "Sign out"))
    button(second, "Sign out").click()
    for tab in [first, second]:
        expect(tab.get_by_role("main")).to_contain_text("needs a token")
        expect(tab.locator("#identity")).to_have_text("Not signed in")
        expect(button(tab, "Sign in")).to_be_disabled()


def test_a_hub_without_tokens_takes_any_name(page, hub, lead, team):
    lead.post("/v1/members", name="ana")
    request = lead.ask("plan", "ana", "rename it")
    visit(page, "requests", "Only ana can answer")
    sign_in(page, hub.url, "Name", "ana")
    expect(page.locator("#identity")).to_have_text(f"ana · {team} operator")
    button(page, "Approve").click()
    assert get_request(lead, request, wait_ms=25000)["decided_by"] == "ana"


def test_routing_asks_for_a_token_and_a_revoked_one_is_asked_for_again(page, hub_with_tokens, team):
    page.goto(f"{hub_with_tokens.url}/#/route?intent=count_words")
    expect(page.locator("#identity")).to_have_text("Not signed in")
    expect(page.get_by_label("Token")).to_be_focused()
    page.get_by_label("Token").fill("nonsense")
    page.keyboard.press("Enter")
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("token")
    page.get_by_label("Token").fill(token("vic", "viewer", team=team))
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_contain_text("NO_ROUTE")
    expect(page.locator("#identity")).to_have_text(f"vic · {team} viewer")
    bearer(hub_with_tokens, "lead", "operator", team=team).post("/v1/tokens/revoke", name="vic")
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("revoked")
    expect(page.locator("#identity")).to_have_text("Not signed in")


@pytest.mark.parametrize(
    ("role", "offered"),
    [
        ("viewer", []),
        pytest.param("agent", ["Approve", "Reject…", "Start run"], marks=pytest.mark.slow),
        pytest.param(
            "operator",
            ["Approve", "Reject…", "Cancel run", "Cancel call", "Send", "Pause schedule", "Start run", "Release"],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_only_the_buttons_that_a_role_may_use_are_offered(browser, own, hub_with_tokens, team, role, offered):
    lead = bearer(hub_with_tokens, "lead", "operator", team=team)
    own(RawAgent(bearer(hub_with_tokens, "worker", "agent", team=team), "worker", {"hold": hold}))
    lead.post("/v1/members", name="sam")
    lead.ask("plan", "sam", "rename it")
    lead.start_call("hold", key="held")
    lead.post("/v1/graphs", graph_name="leap", schedule={"cron": "0 0 29 2 *"}, nodes=[node("a", intent="hold")])
    run_id = lead.post("/v1/graphs/leap/runs")["run_id"]
    add(lead, task("a"))
    claim(lead, "a", wait_ms=25_000)
    page = own(window(browser, hub_with_tokens.url, token=token("sam", role, team=team))).new_page()
    places = {"": "rename it", f"runs/{run_id}": "Timeline", "calls/held": "Journal", "graphs/leap": "Versions"}
    found = []
    for place, shown in (places | {"tasks": "Held by"}).items():
        visit(page, place, shown)
        found += page.locator("button.action").all_text_contents()
    assert found == offered


@pytest.mark.slow
def test_a_user_signs_in_through_the_provider_and_comes_back_to_the_same_page(page, own):
    provider = own(Provider())
    provider.add_account("ana", reach_role="operator", reach_team="sales")
    hub = own(Embedded(auth_secret=SECRET, oidc_issuer=provider.issuer, oidc_client_id=CLIENT_ID))
    alert = page.get_by_role("main").get_by_role("alert")
    page.goto(f"{hub.url}/?code=stray&state=stray")
    expect(alert).to_contain_text("did not begin that sign-in")

    page.goto(f"{hub.url}/#/runs?state=FAILED")
    page.get_by_role("button", name="Sign in with").click()
    button(page, "Refuse").click()
    expect(alert).to_contain_text("the user refused")
    page.get_by_role("button", name="Sign in with").click()
    page.get_by_label("Account").fill("ana")
    button(page, "Sign in").click()
    expect(page.locator("#identity")).to_have_text("ana · sales operator")
    expect(page.get_by_text("No such runs")).to_be_visible()
    assert page.url == f"{hub.url}/#/runs?state=FAILED"
