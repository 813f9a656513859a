"""`reach adopt mcp --config`, with the files of real hosts."""

import json
import sys
from pathlib import Path

import pytest
from interop import scripted_server as do
from interop import scripted_steps as web
from interop.scripted_http import Site
from interop.scripted_server import Script

from harness import wait_for
from system.support import names_all, pluck

SCRIPT = str(Path(__file__).parent / "scripted_server.py")
ALL_TOOLS = ["read", "wipe", "work"]
ENV = {"KEY": "s3cret", "REACH_ADOPT_TOKEN": "for-another-server"}


def local(*args, **fields):
    """An entry for a server that tells how it was started."""
    return {"command": sys.executable, "args": ["-S", SCRIPT, *args], **fields}


def tells_headers(exchange):
    headers = {name.lower(): value for name, value in exchange.headers.items()}
    do.gives({"content": [], "structuredContent": headers})(exchange)


@pytest.fixture(scope="module")
def site():
    scripts = {"new": Script(call=tells_headers), "old": Script("sse", call=tells_headers)}
    with Site(scripts | {"locked": Script(front=web.responds(401))}) as serving:
        yield serving


@pytest.fixture
def adopt_file(reach, lead, adopt):
    """Writes a file and adopts it. Waits until the team's agents are `expected`, and gives the process."""

    def start(path, content, expected, *flags, env=None):
        process = adopt("mcp", "--config", reach.write(path, content), *flags, env=ENV | (env or {}))
        wait_for(lambda: sorted(agents(lead)), lambda found: found == expected)
        return process

    return start


def agents(lead):
    return pluck(lead.get("/v1/agents")["agents"], "agent_id")


def tools(lead, agent_id):
    return sorted(pluck(lead.get(f"/v1/agents/{agent_id}")["skills"], "name"))


def report(lead, agent_id):
    return lead.call("work", {}, to=agent_id)["result"]


def test_claude_codes_file(lead, adopt_file, site):
    given = {"GIVEN": "<${KEY:-other}>", "PASSWORD": "$ecret1"}
    servers = {
        "My Files": local("${KEY}", "${UNSET:-two words}", "a$KEY", "5$", env=given),
        "web": {"type": "http", "url": "${SITE}", "headers": {"X-Api-Key": "${KEY}"}},
        "old": {"type": "sse", "url": site.url("old"), "headers": {"Authorization": "Bearer ${KEY}"}},
        "team": {"command": "reach", "args": ["mcp", "--as", "coder"]},
        "reach": {"type": "http", "url": f"{lead.url}/mcp", "headers": {"Reach-As": "coder"}},
    }
    expected = ["mcp-my-files", "mcp-old", "mcp-web"]
    adopt_file(".mcp.json", {"mcpServers": servers}, expected, env={"SITE": site.url("new")})
    started = report(lead, "mcp-my-files")
    assert started["args"] == ["s3cret", "two words", "a$KEY", "5$"]
    assert (started["env"]["GIVEN"], started["env"].get("REACH_ADOPT_TOKEN")) == ("<s3cret>", None)
    assert started["env"]["PASSWORD"] == "$ecret1"
    headers = report(lead, "mcp-web")
    assert (headers["x-api-key"], headers.get("authorization")) == ("s3cret", None)
    assert report(lead, "mcp-old")["authorization"] == "Bearer s3cret"
    assert sorted(agents(lead)) == expected


def test_cursors_file(lead, reach, adopt_file, tmp_path):
    reach.write("shop/.env", '# Keys\nexport FIRST=1\nSECOND="two words"\r\nTHIRD=0\nFOURTH=pa$sword # A note\n')
    args = ["${env:KEY}", "${userHome}${/}bin", "${workspaceFolder}${pathSeparator}src", "${workspaceFolderBasename}"]
    entry = local(*args, envFile="${workspaceFolder}/.env", env={"THIRD": "3"})
    adopt_file("shop/.cursor/mcp.json", {"mcpServers": {"a": entry}}, ["mcp-a"], env={"HOME": tmp_path / "home"})
    started = report(lead, "mcp-a")
    assert started["args"] == ["s3cret", f"{tmp_path}/home/bin", f"{tmp_path}/shop/src", "shop"]
    values = [started["env"][name] for name in ["FIRST", "SECOND", "THIRD", "FOURTH"]]
    assert values == ["1", "two words", "3", "pa$sword"]


def test_vs_codes_file_with_comments(lead, adopt_file, tmp_path):
    entry = local("http://a//b /* c */", "${input:region}", type="stdio", cwd="${workspaceFolder}", env={"PORT": 80})
    content = f"""\ufeff// The servers of "shop".\r
    {{
      "inputs": [{{"type": "promptString", "id": "region", "default": "eu"}}, {{"id": "key", "password": true}},],
      /* Two of them. */
      "servers": {{"a": {json.dumps(entry)}, "prompts": {json.dumps(local("${input:key}"))},}},
    }} // The end."""
    process = adopt_file("shop/.vscode/mcp.json", content, ["mcp-a"])
    started = report(lead, "mcp-a")
    assert started["args"] == ["http://a//b /* c */", "eu"]
    assert (started["cwd"], started["env"]["PORT"]) == (f"{tmp_path}/shop", "80")
    names_all(process.stderr, "prompts", "input:key")


def test_vs_codes_settings(adopt_file):
    adopt_file("settings.json", {"editor.tabSize": 2, "mcp": {"servers": {"a": local()}}}, ["mcp-a"])


def test_geminis_settings(lead, adopt_file, site):
    servers = {
        "a": local(env={"GIVEN": "$KEY"}, includeTools=["work", "wipe"], excludeTools=["wipe"], trust=True),
        "excluded": local(),
        "unlisted": local(),
        "new": {"httpUrl": site.url("new"), "timeout": 5000},
        "old": {"url": site.url("old")},
    }
    choice = {"allowed": ["a", "excluded", "new", "old"], "excluded": ["excluded"]}
    expected = ["mcp-a", "mcp-new", "mcp-old"]
    adopt_file(".gemini/settings.json", {"theme": "dark", "mcp": choice, "mcpServers": servers}, expected)
    assert (tools(lead, "mcp-a"), report(lead, "mcp-a")["env"]["GIVEN"]) == (["work"], "s3cret")
    assert sorted(agents(lead)) == expected


def test_windsurfs_file(lead, reach, adopt_file, site, tmp_path):
    reach.write("key.txt", "from-a-file\n")
    servers = {
        "a": local(disabled=False, disabledTools=["wipe"]),
        "off": local(disabled=True),
        "web": {"serverUrl": site.url("new"), "headers": {"X-Api-Key": f"${{file:{tmp_path}/key.txt}}"}},
    }
    adopt_file("mcp_config.json", {"mcpServers": servers}, ["mcp-a", "mcp-web"])
    assert (tools(lead, "mcp-a"), report(lead, "mcp-web")["x-api-key"]) == (["read", "work"], "from-a-file")
    assert "mcp-off" not in agents(lead)


def test_codexs_file(lead, adopt_file, site, tmp_path):
    (tmp_path / "data").mkdir()
    content = f"""
    model = "any"  # This is not about servers.

    [mcp_servers.a]
    command = '{sys.executable}'
    args = ["-S", '{SCRIPT}', "${{KEY}}"]
    cwd = '{tmp_path}/data'
    env_vars = ["KEY"]
    enabled_tools = ["work", "wipe"]
    disabled_tools = ["wipe"]
    startup_timeout_sec = 120.5

    [mcp_servers.a.env]
    GIVEN = "$KEY"

    [mcp_servers."the.web"]
    url = "{site.url("new")}"
    bearer_token_env_var = "KEY"
    http_headers = {{ X-Region = "eu" }}
    env_http_headers = {{ X-Api-Key = "KEY", X-Optional = "UNSET" }}

    [mcp_servers.off]
    url = "{site.url("new")}"
    enabled = false
    """
    adopt_file(".codex/config.toml", content, ["mcp-a", "mcp-the-web"])
    started = report(lead, "mcp-a")
    assert (started["args"], started["cwd"], tools(lead, "mcp-a")) == (["${KEY}"], f"{tmp_path}/data", ["work"])
    assert (started["env"]["GIVEN"], started["env"]["KEY"]) == ("$KEY", "s3cret")
    headers = report(lead, "mcp-the-web")
    sent = [headers.get(name) for name in ["authorization", "x-region", "x-api-key", "x-optional"]]
    assert sent == ["Bearer s3cret", "eu", "s3cret", None]
    assert "mcp-off" not in agents(lead)


def test_servers_that_fail_are_named_and_do_not_cost_the_rest(lead, reach, adopt_file, site):
    reach.write("broken.env", "FIRST=1\ns3cret\n")
    failing = {
        "absent": ({"command": "no-such-server", "env": {"GIVEN": "${KEY}"}}, "no-such-server"),
        "exits": ({"command": "sh", "args": ["-c", "echo no licence >&2; exit 3"]}, "no licence"),
        "locked": ({"url": site.url("locked") + "?key=${KEY}", "headers": {"X-Api-Key": "${KEY}"}}, "401"),
        "unset": (local("${NOT_SET}"), "NOT_SET"),
        "hollow": ({}, "command"),
        "mistyped": ({"command": "sh", "args": "${KEY}"}, ""),
        "multiline": ({"url": site.url("new"), "headers": {"X-Api-Key": "${KEY}\nmore"}}, ""),
        "numeric": (7, ""),
        "garbled": (local(envFile="broken.env"), "line 2"),
        "confined": (local(sandboxEnabled=True), "sandbox"),
    }
    servers = {name: entry for name, (entry, _) in failing.items()}
    silent = {"command": "sh", "args": ["-c", "cat > /dev/null"]}
    process = adopt_file("mcp.json", {"mcpServers": {"silent": silent, **servers, "good": local()}}, ["mcp-good"])

    def unreported():
        lines = process.stderr.splitlines()
        return [name for name, (_, why) in failing.items() if not any(name in it and why in it for it in lines)]

    wait_for(unreported, lambda names: names == [])
    assert tools(lead, "mcp-good") == ALL_TOOLS
    assert "s3cret" not in process.stderr
    assert process.terminate() == 0
    wait_for(lambda: "online" not in pluck(lead.get("/v1/agents")["agents"], "status"))


def test_servers_are_picked_by_name_and_share_the_other_flags(lead, adopt_file):
    servers = {name: local() for name in "abc"}
    flags = ["--server", "a", "--server", "c", "--prefix", "x_", "--requires-approval", "lead"]
    adopt_file("mcp.json", {"mcpServers": servers}, ["mcp-a", "mcp-c"], *flags)
    skills = lead.get("/v1/agents/mcp-c")["skills"]
    assert {skill["name"]: skill["requires_approval"] for skill in skills} == {f"x_{it}": "lead" for it in ALL_TOOLS}


def test_servers_of_the_current_project_count_and_like_names_get_ids_of_their_own(lead, adopt_file, tmp_path):
    projects = {str(tmp_path): {"mcpServers": {"a b": local("here")}}, "/elsewhere": {"mcpServers": {"c": local()}}}
    content = {"mcpServers": {"a b": local("anywhere"), "A-B": local("other")}, "projects": projects}
    expected = ["mcp-a-b", "mcp-a-b-2"]
    adopt_file(".claude.json", content, expected)
    assert [report(lead, agent_id)["args"] for agent_id in expected] == [["here"], ["other"]]


def test_a_file_that_gives_no_agent_says_why(reach):
    def complaint(name, content, *flags):
        process = reach.start("adopt", "mcp", "--config", reach.write(name, content), *flags)
        assert process.wait() in {1, 2}
        return process.stderr

    names_all(complaint("a.json", '{\n"mcpServers": {\n"a" 1}}'), "a.json", "line 3")
    names_all(complaint("b.json", {"theme": "dark"}), "b.json", "server")
    names_all(complaint("c.json", {"mcpServers": {"files": local()}}, "--server", "filez"), "filez", "files")
    names_all(complaint("d.json", {"mcpServers": {"a": {"command": "no-such-server"}}}), "no-such-server")
    broken = complaint("e.toml", '[mcp_servers.a]\nenv = { KEY = "s3cret" ]\n')
    names_all(broken, "e.toml", "line 2")
    assert "s3cret" not in broken
    assert "--as" in complaint("f.json", {"mcpServers": {"a": local(), "b": local()}}, "--as", "both")
    missing = reach.start("adopt", "mcp", "--config", "missing.json")
    assert missing.wait() in {1, 2}
    assert "missing.json" in missing.stderr
