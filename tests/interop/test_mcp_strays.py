"""What the official clients can use, Reach can adopt. The table of cases is in `strays.py`."""

import asyncio
import contextlib
import json
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import pytest
from interop.scripted_http import Site
from interop.scripted_server import MODERN
from interop.strays import ROWS

from harness import refused, wait_for
from system.support import names_all, pluck

HERE = Path(__file__).parent
QUICK = [name for name, row in ROWS.items() if not row.is_slow]
SLOW = [name for name, row in ROWS.items() if row.is_slow]


def new_site():
    return Site({name: row.script for name, row in ROWS.items()})


def address(site, name):
    """A row's server, as a host's configuration file gives it."""
    if ROWS[name].script.over == "stdio":
        return {"command": sys.executable, "args": ["-S", "-m", "interop.strays", name], "cwd": str(HERE.parent)}
    return {"url": site.url(name)}


def check_row(lead, site, name):
    row = ROWS[name]
    agent_id = f"mcp-{name}"
    skills = sorted(pluck(lead.get(f"/v1/agents/{agent_id}")["skills"], "name"))
    assert [skill for skill, pattern in zip(skills, row.tools, strict=True) if not fnmatch(skill, pattern)] == []

    def call():
        return lead.call(skills[0], row.payload, to=agent_id, timeout_ms=30_000)

    if row.error:
        names_all(refused(row.code, call).message, row.error)
    else:
        assert call()["result"] == row.result
    if row.script.over != "stdio":
        assert len(site.servers[name].sent("tools/call")) == row.sent


@pytest.mark.parametrize("names", [QUICK, pytest.param(SLOW, marks=pytest.mark.slow)], ids=["quick", "slow"])
def test_each_server_that_strays_is_adopted(lead, reach, own, subtests, names):
    site = own(new_site())
    config = reach.write("mcp.json", {"mcpServers": {name: address(site, name) for name in names}})
    process = reach.start("adopt", "mcp", "--config", config)
    # A server that does not join fails its own row, and no other.
    with contextlib.suppress(AssertionError):
        wait_for(lambda: len(lead.get("/v1/agents")["agents"]) == len(names), timeout=120, every=0.5)
    for name in names:
        with subtests.test(name):
            check_row(lead, site, name)
    assert process.terminate() == 0


def with_typescript(site, names):
    servers = {}
    for name in names:
        row = ROWS[name]
        mode = "auto" if row.script.version == MODERN else "legacy"
        servers[name] = address(site, name) | {"over": row.script.over, "mode": mode, "payload": row.payload}
    printed = subprocess.check_output(["node", HERE / "try_servers.js"], input=json.dumps(servers), text=True)
    # The client prints notes of its own first.
    return json.loads(printed.rpartition("\n")[2])


def with_python(site, names):
    # The import takes a second, which the quick tests need not pay.
    import mcp
    from mcp.client.sse import sse_client

    def target(name):
        over = ROWS[name].script.over
        if over == "stdio":
            return mcp.StdioServerParameters(**address(site, name))
        return sse_client(site.url(name)) if over == "sse" else site.url(name)

    async def list_and_call(client, payload):
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor is not None:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        result = await client.call_tool(tools[0].name, payload)
        return {"tools": [tool.name for tool in tools], "result": result.model_dump(by_alias=True)}

    async def use(name):
        try:
            async with mcp.Client(target(name), read_timeout_seconds=30) as client:
                return await list_and_call(client, ROWS[name].payload)
        except Exception as error:
            return {"error": repr(error)}

    async def use_all():
        at_once = asyncio.Semaphore(8)

        async def in_turn(name):
            async with at_once:
                return await use(name)

        return await asyncio.gather(*map(in_turn, names))

    return dict(zip(names, asyncio.run(use_all()), strict=True))


def is_usable(row, outcome):
    if "error" in outcome:
        return row.error is not None and row.error in outcome["error"]
    has_all_tools = len(set(outcome["tools"])) == len(row.tools)
    return has_all_tools and bool(outcome["result"].get("isError")) == bool(row.error)


@pytest.mark.slow
@pytest.mark.parametrize(("client", "try_servers"), [("python", with_python), ("typescript", with_typescript)])
def test_the_official_clients_use_the_servers_that_the_table_says(client, try_servers):
    names = [name for name, row in ROWS.items() if client in row.clients]
    with new_site() as site:
        outcomes = try_servers(site, names)
    assert {name: outcome for name, outcome in outcomes.items() if not is_usable(ROWS[name], outcome)} == {}
