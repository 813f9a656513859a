"""Ten popular servers from npm and PyPI have the tools that the official client sees, and one of each is called."""

import asyncio
import json
import subprocess
import sys

import pytest
from interop import scripted_steps as web
from interop.scripted_http import Site
from interop.scripted_server import Script

from harness import new_database, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

NPM = [
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-memory@2026.8.31",
    "@modelcontextprotocol/server-sequential-thinking@2026.8.31",
    "@modelcontextprotocol/server-postgres@0.6.2",
]
PYPI = {
    "new": [
        "mcp-server-git==2026.10.19",
        "mcp-server-time==2026.10.19",
        "mcp-server-fetch==2026.10.24",
        "excel-mcp-server==2.2.2",
    ],
    # These libraries are of the server's own time. That SDK does not survive a request that it does not know.
    "old": ["mcp-server-sqlite==2025.4.25", "mcp==1.6.0", "pydantic==2.11.3", "pydantic-settings==2.9.1"],
}
THOUGHT = {"thought": "First", "thoughtNumber": 1, "totalThoughts": 3, "nextThoughtNeeded": True}
ENTITY = {"name": "Ana", "entityType": "person", "observations": ["likes tides"]}
# For each server: its command, a tool, its input, and words of its result. A word in capitals stands for a place.
SERVERS = {
    "everything": ("NPM/mcp-server-everything", "get-sum", {"a": 40, "b": 2}, "42"),
    "filesystem": ("NPM/mcp-server-filesystem HERE", "read_text_file", {"path": "HERE/tides.txt"}, "high water"),
    "memory": ("NPM/mcp-server-memory", "create_entities", {"entities": [ENTITY]}, "likes tides"),
    "thinking": ("NPM/mcp-server-sequential-thinking", "sequentialthinking", THOUGHT, '"totalThoughts": 3'),
    "postgres": ("NPM/mcp-server-postgres DATABASE", "query", {"sql": "select 6 * 7 as n"}, '"n": 42'),
    "git": ("NEW/mcp-server-git", "git_status", {"repo_path": "HERE"}, "tides.txt"),
    "time": ("NEW/mcp-server-time", "get_current_time", {"timezone": "Asia/Tokyo"}, "+09:00"),
    "fetch": ("NEW/mcp-server-fetch --ignore-robots-txt --allow-private-ips", "fetch", {"url": "PAGE"}, "high water"),
    "excel": ("NEW/excel-mcp-server stdio", "create_workbook", {"path": "HERE/tides.xlsx"}, "tides.xlsx"),
    "sqlite": ("OLD/mcp-server-sqlite --db-path HERE/db", "read_query", {"query": "select 6 * 7 as n"}, "42"),
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    options = ["--silent", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder]
    subprocess.run(["npm", "install", *options, *NPM], check=True)
    for name, requirements in PYPI.items():
        subprocess.run([sys.executable, "-m", "venv", folder / name], check=True)
        subprocess.run([folder / name / "bin/pip", "install", "--quiet", "--no-compile", *requirements], check=True)
    return {"NPM": folder / "node_modules/.bin", "NEW": folder / "new/bin", "OLD": folder / "old/bin"}


def listed_by_the_official_client(command, env):
    # The import takes a second, which collecting the quick tests need not pay.
    import mcp

    async def decline(*_):
        return mcp.types.ElicitResult(action="decline")

    async def list_tools():
        server = mcp.StdioServerParameters(command=command[0], args=command[1:], env=env)
        # A server may offer more tools to a client that can be asked, as Reach can.
        async with mcp.Client(server, mode="legacy", elicitation_callback=decline) as client:
            return (await client.list_tools()).tools

    return asyncio.run(list_tools())


@pytest.mark.parametrize("name", SERVERS)
def test_a_popular_server_is_adopted_whole(lead, adopt, own, programs, tmp_path, name):
    (tmp_path / "tides.txt").write_text("high water at six")
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    site = own(Site({"tides": Script(get=web.responds(200, "high water at six"))}))
    places = programs | {"HERE": tmp_path, "PAGE": site.url("tides")}
    if name == "postgres":
        places["DATABASE"] = own(new_database())

    def placed(text):
        word = next((word for word in places if text.startswith(word)), None)
        return text.replace(word, str(places[word]), 1) if word else text

    line, tool, payload, expected = SERVERS[name]
    command = [placed(word) for word in line.split()]
    payload = {key: placed(value) if isinstance(value, str) else value for key, value in payload.items()}
    env = {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
    official = {tool.name: tool for tool in listed_by_the_official_client(command, env)}
    adopt("mcp", "--as", name, "--", *command, env=env)

    def skills():
        return {skill["name"]: skill for skill in lead.get(f"/v1/agents/{name}")["skills"]}

    for skill in wait_for(skills, lambda found: found.keys() == official.keys()).values():
        listed = official[skill["name"]]
        assert skill["description"].strip() == listed.description.strip()
        assert skill["input_schema"].get("properties") == listed.input_schema.get("properties")
    assert expected in json.dumps(lead.call(tool, payload)["result"])
