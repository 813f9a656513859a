"""What holds for every page: it is accessible, fits a phone, and is quiet while nothing happens."""

from pathlib import Path

import pytest
from dashboard import scene
from dashboard.support import DESKTOP, PHONE, button, record_requests, region, visit
from playwright.sync_api import expect

from harness import stays, wait_for

AXE = Path(__file__).parent / "node_modules/axe-core/axe.min.js"
FIND_VIOLATIONS = """async () => (await axe.run({resultTypes: ["violations"]})).violations.map(
    ({id, nodes}) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`)"""
# Whatever lies beyond the right edge. Only a graph and a table of sums may scroll sideways.
FIND_OFF_SCREEN = """[...document.querySelectorAll("body *")]
    .filter((element) => !element.closest(".graph *, .sums, .line *, .causes li *"))
    .filter((element) => element.getBoundingClientRect().right > innerWidth)
    .map((element) => element.outerHTML.slice(0, 200))"""
FIND_OVERLAPPING_LABELS = """[...document.querySelectorAll(".axis .track, .times")].flatMap((axis) => {
    const boxes = [...axis.children].flatMap((label) => {
        const range = new Range();
        range.selectNodeContents(label);
        return range.getBoundingClientRect().width ? [range.getBoundingClientRect()] : [];
    });
    return boxes.some((box, at) => at > 0 && box.left < boxes[at - 1].right) ? [axis.textContent] : [];
})"""


@pytest.fixture
def places(lead, join):
    return scene.build(lead, join)


def violations(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    return page.evaluate(FIND_VIOLATIONS)


def test_every_page_fits_a_phone_and_makes_no_requests_while_idle(page, places, clock):
    requests = record_requests(page)
    page.set_viewport_size(PHONE)

    def is_quiet_for_five_seconds():
        before = len(requests())
        clock.run_for(5000)
        return len(requests()) == before

    for place, shown in places.items():
        visit(page, place, shown)
        assert page.evaluate(FIND_OFF_SCREEN) == [], place
        assert page.evaluate(FIND_OVERLAPPING_LABELS) == [], place
        if place.startswith("runs/"):
            expect(region(page, "Node").locator(".badge").first).to_be_in_viewport()
        clock.run_until(is_quiet_for_five_seconds)


def test_axe_finds_nothing_on_the_fullest_pages(page, places):
    for place in ["calls/chat-41", next(place for place in places if place.startswith("runs/"))]:
        visit(page, place, places[place])
        assert violations(page) == [], place


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "size"), [("light", DESKTOP), ("dark", DESKTOP), ("light", PHONE)])
def test_axe_finds_nothing_on_any_page(page, places, scheme, size):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size(size)
    for place, shown in (places | {"sign-in": "Team", "nowhere": "No such page", "runs/0": "Run"}).items():
        visit(page, place, shown)
        assert violations(page) == [], place
    visit(page, "", "A-1042")
    button(page, "Edit…").click()
    button(page, "Reject…").click()
    assert violations(page) == []
    visit(page, "calls/chat-41", places["calls/chat-41"])
    button(page, "Cancel call").click()
    assert violations(page) == []


@pytest.mark.slow
def test_an_idle_page_stays_quiet_and_trusts_the_hub_through_its_keepalives(page, places):
    requests = record_requests(page)
    visit(page, "", places[""])

    def is_quiet_for_longer_than_a_stream_may_be_silent():
        before = requests()
        stays(page.locator("#notice").count, 0, seconds=30)
        return requests() == before

    # The last changes of the scene may still be arriving.
    wait_for(is_quiet_for_longer_than_a_stream_may_be_silent, timeout=100)
