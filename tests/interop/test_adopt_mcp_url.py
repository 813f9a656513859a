"""`reach adopt mcp URL`: transports, restarts, headers, and calls that are cut off."""

import select
import socket
import sys
from pathlib import Path

import pytest
from interop import scripted_server as do
from interop import scripted_steps as web
from interop.scripted_http import Site
from interop.scripted_server import DONE, MODERN, Script, tool

from harness import Fail, Process, refused, wait_for
from harness.process import reserved_address
from system.support import cancel, names_all, outcome, pluck, retries

HERE = Path(__file__).parent
QUARTER = '{"progressToken": "@token", "progress": 1, "total": 4, "message": "a quarter"}'
REPORTS_A_QUARTER = do.sends(f'{{"jsonrpc": "2.0", "method": "notifications/progress", "params": {QUARTER}}}')
ANNOUNCES_A_CHANGE = do.sends('{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}')


def skills(lead, agent_id):
    return pluck(lead.get(f"/v1/agents/{agent_id}")["skills"], "name")


def listens(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def restart(server, address):
    server.kill()
    server.start()
    wait_for(lambda: listens(address))


@pytest.mark.parametrize("restarts", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_python_server_is_adopted_and_its_changes_are_followed(lead, adopt, own, restarts):
    address = own(reserved_address())
    server = own(Process(sys.executable, HERE / "http_server.py", address))
    server.wait_for_output("Uvicorn running")
    adopt("mcp", f"http://{address}/mcp")
    if restarts:
        restart(server, address)
    assert lead.call("add", {"a": 2, "b": 7.0})["result"] == {"result": 9}
    lead.call("grow")
    wait_for(lambda: "plus" in skills(lead, "mcp-sums"))


@pytest.mark.parametrize(
    ("transport", "path"), [("streamableHttp", "mcp"), pytest.param("sse", "sse", marks=pytest.mark.slow)]
)
def test_a_typescript_server_that_has_restarted_gets_a_new_session(lead, adopt, own, transport, path):
    address = own(reserved_address())
    program = HERE / "node_modules/.bin/mcp-server-everything"
    command = ["node", "--import", HERE / "on_loopback.js", program, transport]
    server = own(Process(*command, env={"PORT": address.partition(":")[2]}))
    wait_for(lambda: listens(address))
    adopt("mcp", f"http://{address}/{path}")
    assert lead.call("echo", {"message": "before"})["result"] == {"text": "Echo: before"}
    restart(server, address)
    after = lead.call("echo", {"message": "after"}, timeout_ms=30_000)
    assert (after["result"], after["attempts"]) == ({"text": "Echo: after"}, 1)


def test_a_change_is_heard_of_on_the_get_stream_and_after_a_new_session(lead, adopt, own):
    names = ["work"]

    def listing(exchange):
        do.lists(*map(tool, names))(exchange)

    call = do.by_turn(web.loses_session(web.responds(404)), do.gives(DONE))
    site = own(Site({"a": Script(listing=listing, call=call, get=web.streams_outbox)}))
    adopt("mcp", "--as", "a", site.url("a"))
    names.append("announced")
    site.servers["a"].outbox.put(do.encode(method="notifications/tools/list_changed"))
    wait_for(lambda: "announced" in skills(lead, "a"))
    names.append("upgraded")
    lead.call("work", {})
    wait_for(lambda: "upgraded" in skills(lead, "a"))


def test_a_page_that_fails_keeps_the_tools_that_it_had(lead, adopt, own):
    def listing(exchange):
        has_changed = bool(exchange.server.sent("tools/call"))
        first = do.lists(tool(), tool("new" if has_changed else "old"), nextCursor="2")
        second = do.fails(-32603) if has_changed else do.lists(tool("later"))
        do.pages(first, {"2": second})(exchange)

    site = own(Site({"a": Script(listing=listing, call=do.in_order(ANNOUNCES_A_CHANGE, do.gives(DONE)))}))
    adopt("mcp", "--as", "a", site.url("a"))
    lead.call("work", {})
    assert "later" in wait_for(lambda: skills(lead, "a"), lambda names: "new" in names)


@pytest.mark.slow
@pytest.mark.parametrize("hindrance", [web.responds(429), web.responds(503), do.hangs], ids=["429", "503", "blocked"])
def test_a_busy_server_keeps_its_session(lead, adopt, own, hindrance):
    def works_until_listed_again(exchange):
        wait_for(lambda: len(exchange.server.sent("tools/list")) >= 3, timeout=60)

    listing = do.by_turn(do.lists(tool()), hindrance, do.lists(tool()))
    call = do.in_order(ANNOUNCES_A_CHANGE, works_until_listed_again, do.gives(DONE))
    site = own(Site({"a": Script(listing=listing, call=call)}))
    adopt("mcp", site.url("a"))
    assert lead.call("work", {}, timeout_ms=60_000)["result"] == {"text": "done"}
    assert len(site.servers["a"].sent("initialize")) == 1


def test_a_call_that_may_have_run_fails_and_is_not_sent_again(lead, adopt, own):
    endings = {
        "hangs_up": web.hangs_up,
        "ends_its_stream": do.prints(": working\n\n"),
        "cannot_resume": do.prints("id: 1\nretry: 10\ndata:\n\n"),
        "accepts_and_has_no_stream": web.responds(202),
        "sends_half_an_answer": web.responds(200, '{"jsonrpc": "2.0", "id": @id, "res', web.JSON),
        "has_a_bad_gateway": web.responds(502, "<h1>Bad Gateway</h1>", "text/html"),
        "refuses_every_session": web.responds(400, "not today"),
    }
    script = Script(listing=do.lists(*map(tool, endings)), call=lambda it: endings[it.params["name"]](it))
    site = own(Site({"a": script}))
    adopt("mcp", site.url("a"))
    errors = {name: outcome(lead.call, name, {}, timeout_ms=30_000) for name in endings}
    codes = dict.fromkeys(endings, "OUTCOME_UNKNOWN") | {"refuses_every_session": "HANDLER_FAILED"}
    assert {name: error.code for name, error in errors.items()} == codes
    assert "502" in errors["has_a_bad_gateway"].message
    assert "not today" in errors["refuses_every_session"].message
    sent = [message["params"]["name"] for message in site.servers["a"].sent("tools/call")]
    assert sent == [*endings, "refuses_every_session"]


def test_a_parents_retry_does_not_repeat_a_tool_that_may_have_run(lead, join, adopt, own):
    def plan(attempt):
        code = outcome(attempt.call, "work", {}).code
        if attempt.number == 1:
            raise Fail("try again")
        return code

    site = own(Site({"a": Script(call=web.hangs_up)}))
    adopt("mcp", site.url("a"))
    join("planner", {"plan": plan})
    ended = lead.call("plan", retry_policy=retries(1))
    assert (ended["result"], ended["attempts"], len(site.servers["a"].sent("tools/call"))) == ("OUTCOME_UNKNOWN", 2, 1)


def test_a_read_only_tool_that_is_cut_off_is_tried_again(lead, adopt, own):
    listing = do.lists(tool(annotations={"readOnlyHint": True}))
    site = own(Site({"a": Script(listing=listing, call=do.by_turn(web.hangs_up, do.gives(DONE)))}))
    adopt("mcp", site.url("a"))
    ended = lead.call("work", {}, retry_policy=retries(1))
    assert (ended["result"], ended["attempts"]) == ({"text": "done"}, 2)


def test_a_call_that_cannot_reach_its_server_has_plainly_failed(lead, adopt):
    with Site({"a": Script()}) as site:
        adopt("mcp", site.url("a"))
    assert "refused" in refused("HANDLER_FAILED", lead.call, "work", {}).message


def test_a_server_with_no_tools_is_warned_of(adopt, own):
    site = own(Site({"a": Script(listing=do.lists())}))
    assert "has no skills" in adopt("mcp", site.url("a")).stderr


@pytest.mark.parametrize(("over", "version"), [("http", "2025-11-25"), ("http", MODERN), ("sse", "2024-11-05")])
def test_progress_and_a_cancel_are_passed_on(lead, adopt, own, over, version):
    hung_up = []

    def notes_the_hang_up(exchange):
        hung_up.extend(select.select([exchange.request.connection], [], [], 60)[0])

    site = own(Site({"a": Script(over, version=version, call=do.in_order(REPORTS_A_QUARTER, notes_the_hang_up))}))
    adopt("mcp", site.url("a"))
    with lead.events("/v1/calls", {"intent": "work", "idempotency_key": "k"}) as events:
        report = next(event["progress"] for event in events if event.get("progress"))
    assert report == {"note": "a quarter", "data": {"progress": 1, "total": 4}}
    cancel(lead, "k")
    server = site.servers["a"]
    if version == MODERN:
        wait_for(lambda: hung_up)
    else:
        [notice] = wait_for(lambda: server.sent("notifications/cancelled"))
        assert notice["params"]["requestId"] == server.sent("tools/call")[0]["id"]


@pytest.mark.parametrize("over", ["http", "sse"])
def test_headers_go_with_every_request_and_a_401_is_put_in_plain_words(lead, reach, adopt, own, over):
    refusals = []

    def wants_keys(exchange):
        given = [exchange.headers.get(name) for name in ["X-Api-Key", "X-Note", "Authorization"]]
        if given != ["s3cret", "a: b, c", "Bearer t0ken"]:
            refusals.append(given)
            web.responds(401, headers={"WWW-Authenticate": "Bearer"})(exchange)

    url = own(Site({"a": Script(over, front=wants_keys)})).url("a")
    complaint = reach("adopt", "mcp", f"{url}?key=s3cret", "--header", "X-Api-Key: s3cret", code=1).stderr
    names_all(complaint, "401", "--header")
    assert not [word for word in ["s3cret", "::", "Error("] if word in complaint], complaint

    refusals.clear()
    headers = ["--header", "X-Api-Key: s3cret", "--header", "X-Note:a: b, c "]
    adopted = adopt("mcp", url, *headers, env={"REACH_ADOPT_TOKEN": "t0ken"})
    assert lead.call("work", {})["result"] == {"text": "done"}
    adopted.terminate()
    assert refusals == []


def test_a_server_cannot_send_its_client_to_another_origin(reach, own):
    visits = []
    elsewhere = own(Site({"a": Script(front=visits.append)})).url("a")
    scripts = {
        "redirects": Script(front=web.responds(307, headers={"Location": elsewhere})),
        "points": Script("sse", get=do.prints(f"event: endpoint\ndata: {elsewhere}\n\n")),
    }
    site = own(Site(scripts))
    for name in scripts:
        complaint = reach("adopt", "mcp", site.url(name), "--header", "X-Api-Key: s3cret", code=1).stderr
        assert "origin" in complaint or elsewhere in complaint
    assert visits == []


def test_an_address_that_is_no_usable_server_says_why(reach, own):
    scripts = {
        "page": Script(front=web.responds(200, "<html>Welcome</html>", "text/html")),
        "missing": Script(front=web.responds(404)),
        "future": Script(front=do.fails(-32022, "unsupported version", data={"supported": ["2031-01-01"]})),
    }
    site = own(Site(scripts))

    def complaint(url, *flags, code=1):
        return reach("adopt", "mcp", url, *flags, code=code).stderr

    assert "MCP" in complaint(site.url("page"))
    assert "404" in complaint(site.url("missing"))
    assert "version" in complaint(site.url("future"))
    assert "refused" in complaint(f"http://{own(reserved_address())}/mcp")
    malformed = complaint(site.url("page"), "--header", "X-Api-Key s3cret", code=2)
    assert ("--header" in malformed, "s3cret" in malformed) == (True, False)
