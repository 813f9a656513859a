"""What the dashboard's tests share."""

import contextlib
import json

from playwright.sync_api import expect

from harness import wait_for

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 700}


@contextlib.contextmanager
def window(browser, url, **credentials):
    """A window that has signed in with these. A script's error, or a breach of the policy, fails the test."""
    stored = {"name": "reach.identity", "value": json.dumps(credentials)}
    state = {"cookies": [], "origins": [{"origin": url, "localStorage": [stored]}]}
    options = {"viewport": DESKTOP, "locale": "en-US", "timezone_id": "UTC"}
    with browser.new_context(base_url=url, storage_state=state, **options) as opened:
        faults = []
        opened.on("weberror", lambda fault: faults.append(fault.error))
        opened.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        yield opened
        assert faults == []


class Clock:
    """The stopped clock of a window's tabs."""

    def __init__(self, context):
        self._clock = context.clock
        self._clock.install(time=0)
        self._clock.pause_at(3600)

    def run_for(self, ms):
        self._clock.run_for(ms)

    def run_until(self, holds, step_ms=100):
        """Moves time on, by default in steps that are much shorter than a button takes to settle."""

        def step():
            if holds():
                return True
            self.run_for(step_ms)
            return False

        wait_for(step)

    def settle(self, button):
        expect(button).to_be_visible()
        self.run_until(button.is_enabled, step_ms=350)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def card(page, request):
    return page.get_by_role("article").filter(has=page.locator(f"a.title[href$='{request['req_id']}']"))


def node_row(page, name):
    """A node's row in a run's timeline."""
    return page.get_by_role("option").filter(has=page.get_by_title(name, exact=True))


def centre(element):
    box = element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def visit(page, place, shown):
    """Opens a place such as `runs?state=FAILED`, and waits until all is read and `shown` is among it."""
    page.goto(f"/#/{place}")
    expect(page.get_by_role("main")).to_contain_text(shown)
    expect(page.locator(".loading")).to_have_count(0)


def record_requests(page):
    """A function that gives the method and the address of each request that the page has begun.

    They are noted inside the page, so a click's request is there as soon as the click returns.
    """
    page.add_init_script("""{
        const send = fetch;
        window.requests = [];
        window.fetch = (url, options) => {
            requests.push([options.method ?? "GET", url]);
            return send(url, options);
        };
    }""")
    return lambda: page.evaluate("requests")


def record_posts(page):
    """As `record_requests`, with the last two parts of the path of each POST."""
    requests = record_requests(page)
    return lambda: ["/".join(url.split("/")[-2:]) for method, url in requests() if method == "POST"]


def lose_reply(page, pattern):
    """The hub gets the next request that matches a pattern, and the page sees its connection break."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(pattern, lose, times=1)


class SlowLink:
    """Holds back the hub's answers to requests that match a pattern, as they were when they were asked for."""

    def __init__(self, page, pattern):
        self._page = page
        self._held = []
        self._is_slow = True
        page.route(pattern, self._take)

    def wait_for_answer(self):
        # Playwright hands routes over only while it is being called.
        wait_for(lambda: self._page.evaluate("true") and self._held)

    def deliver(self):
        self._is_slow = False
        for route, response in self._held:
            route.fulfill(response=response)

    def _take(self, route):
        response = route.fetch() if self._is_slow else None
        if self._is_slow:
            self._held.append((route, response))
        elif response:
            route.fulfill(response=response)
        else:
            route.fallback()
