"""The examples of the manual give what it shows.

A block that follows "`NAME.EXT`:" is a file. In a `console` block, a command follows `$ `, and what it prints comes
next. It exits 0 unless it ends with `# exits N`, and stays running if it ends with `&`. JSON may leave out fields. A
word such as `RUN_ID` stands for whatever is printed in its place, also in later commands. `kill -9 %2` kills the
second command that was left running. The README of an example is run in a copy of its folder.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, Client, Embedded, Process, binary, environment, wait_for
from system.support import echo, outcome, pluck

NAMES = [
    *["a2a", "adopting-mcp", "agent-loops", "calls", "cards", "gate", "graphs", "limits", "mcp", "performance"],
    *["protocols", "routing", "running", "saved-graphs", "security", "streams", "tasks", "usage"],
]
EXAMPLES = ["examples/framework/README.md", "examples/support/README.md"]
PAGES = ["README.md", *(f"docs/{name}.md" for name in NAMES), *EXAMPLES]
PLACEHOLDER = re.compile("[A-Z]+_ID")
DOWNLOAD_SECONDS = 840


class Terminal:
    """A folder, and the hub that commands typed in it reach."""

    def __init__(self, own, folder):
        self.own, self.folder, self.lead, self.ids = own, folder, None, {}
        self.jobs = []
        self.env = {"REACH_LISTEN": "127.0.0.1:0"}
        self.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment()["PATH"]])

    def use(self, url):
        self.lead, self.env["REACH_URL"] = self.own(Client(url)), url

    def start(self, command):
        """Returns once the hub that it starts is ready, and whatever agent it starts has joined."""
        words = shlex.split(command)
        is_hub = words[1] in {"dev", "up"}
        before = [] if is_hub else self.agents()
        process = self.own(Process(*words, cwd=self.folder, env=self.env))
        is_restart = words in [job.command for job in self.jobs]
        self.jobs.append(process)
        if is_restart:
            process.wait_for_output("has registered")
            return
        if is_hub:
            # `reach up` must get to stop its agents, which a kill of its process group may not reach.
            self.own(contextlib.ExitStack()).callback(process.terminate)
            process.wait_for_output("is listening on")
            self.use(wait_for(lambda: re.search(r"is listening on (http://[\d.]+:\d+)\D", process.stderr))[1])
            wait_for(lambda: self.lead.http.get("/readyz").is_success)
        if words[1] != "dev":
            wait_for(self.agents, lambda agents: len(agents) > len(before))

    def agents(self):
        return self.lead.get("/v1/agents")["agents"]

    def run(self, command):
        typed = PLACEHOLDER.sub(lambda found: self.ids[found[0]], command)
        typed = typed.replace("127.0.0.1:8080", self.env.get("REACH_URL", ""))
        options = {"cwd": self.folder, "env": environment(**self.env), "timeout": DOWNLOAD_SECONDS}
        return subprocess.run(typed, shell=True, capture_output=True, text=True, **options)

    def fits(self, shown, answer):
        if isinstance(shown, dict):
            return isinstance(answer, dict) and all(k in answer and self.fits(v, answer[k]) for k, v in shown.items())
        if isinstance(shown, list):
            return isinstance(answer, list) and len(shown) == len(answer) and all(map(self.fits, shown, answer))
        if PLACEHOLDER.fullmatch(str(shown)):
            return self.ids.setdefault(shown, answer) == answer
        return shown == answer


@pytest.mark.timeout(DOWNLOAD_SECONDS + 60)
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_run_in_order(own, tmp_path, page):
    text, terminal = (ROOT / page).read_text(), Terminal(own, tmp_path)
    if page in EXAMPLES:
        shutil.copytree(
            (ROOT / page).parent, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "*.txt")
        )
    for name, content in re.findall(r"(?s)`(\w+\.\w+)`:\n\n```\w+\n(.*?)```", text):
        (tmp_path / name).write_text(content)
    session = "".join(re.findall(r"(?s)```console\n(.*?)```", text))
    examples = [example.partition("\n")[::2] for example in re.split(r"(?m)^\$ ", session)[1:]]
    if not examples[0][0].startswith(("reach dev &", "export ")):
        terminal.use(own(Embedded()).url)

    for command, shown in examples:
        if command.startswith("export "):
            name = re.search(r"(\w+)=", command)[1]
            terminal.env[name] = terminal.run(f"{command} && printf %s ${name}").stdout
            continue
        if command.startswith("kill -9 %"):
            terminal.jobs[int(command.partition("%")[2]) - 1].kill()
            continue
        if command.endswith("&"):
            terminal.start(command.removesuffix("&"))
            continue
        done = terminal.run(command)
        report = f"$ {command}\n{done.stdout}{done.stderr}"
        assert done.returncode == int(command.partition("# exits")[2] or 0), report
        if shown.startswith("{"):
            assert terminal.fits(json.loads(shown), json.loads(done.stdout)), report
        elif shown:
            assert terminal.fits(shown.strip(), (done.stdout or done.stderr).strip()), report


def test_the_program_in_rust_runs(own, hub, team):
    shown = re.search(r"(?s)```rust,no_run\n(.*?)```", (ROOT / "docs/rust.md").read_text())[1]
    assert (ROOT / "crates/sdk/examples/counter.rs").read_text().endswith(shown)
    program = own(Process(binary("examples/counter"), env={"REACH_URL": hub.url, "REACH_TEAM": team}))
    assert (program.wait(), program.stdout) == (0, "3 words\n")


def test_no_page_has_examples_that_nothing_runs():
    with_examples = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md") if "```console" in page.read_text()}
    have_tests_of_their_own = {"docs/http.md", "docs/tutorial.md"}
    assert with_examples - set(PAGES) == have_tests_of_their_own


def test_the_two_forms_of_the_schema_in_cards_are_the_same(reach, lead):
    forms = re.findall(r"(?s)```yaml\n(input_schema:.*?)```", (ROOT / "docs/cards.md").read_text())
    skills = [f"- name: form_{n}\n  command: [cat]\n" + re.sub("(?m)^(?=.)", "  ", f) for n, f in enumerate(forms)]
    reach.start("agent", reach.write("card.yaml", "agent_id: forms\nskills:\n" + "".join(skills)))
    wait_for(lambda: lead.get("/v1/agents")["agents"])
    for skill in ["form_0", "form_1"]:
        assert lead.call(skill, {"url": "a", "more": 1})["result"] == {"url": "a", "more": 1, "pages": 5}
        refusals = [outcome(lead.call, skill, payload) for payload in [{}, {"url": "a", "pages": 0}]]
        assert [refusal.details["field"] for refusal in refusals] == ["url", "pages"]


def test_each_source_in_graphs_gives_what_its_table_says(lead, join):
    join("mirror", {"echo": echo})
    table = re.search(r"(?s)\| Source \| Gives \|\n.*?\n(.*?)\n\n", (ROOT / "docs/graphs.md").read_text())[1]
    sources = [
        source.strip("[]").split(", ") if source[0] == "[" else source for source in re.findall("`(.*?)`", table)
    ]
    tides, moons = {"title": "Tides", "words": 300}, {"title": "Moons", "words": 2400}
    nodes = [{"id": "collect", "intent": "echo", "payload": {"titles": []}}]
    for n, source in enumerate(sources):
        nodes.append({"id": f"n{n}", "intent": "echo", "depends_on": ["collect"], "data_mapping": {"found": source}})
    _, *outputs = pluck(lead.run(nodes, input={"articles": [tides, moons]})["nodes"].values(), "output")
    expected = [{"titles": []}, "Tides", moons, ["Tides", "Moons"], ["Moons"], [moons], [[], [tides, moons]]]
    assert pluck(outputs, "found") == expected


def test_the_hook_in_gate_passes_the_listed_tools_and_denies_even_without_the_command(reach):
    page = (ROOT / "docs/gate.md").read_text()
    [hook] = json.loads(re.search(r"```json\n(.*)", page)[1])["hooks"]["PreToolUse"][0]["hooks"]

    def code(tool, **env):
        given = json.dumps({"tool_name": tool})
        return subprocess.run(
            hook["command"], shell=True, input=given, text=True, env=environment(**reach.env, **env)
        ).returncode

    listed = re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\| (`.*) \| Always", page)))
    assert ({code(tool) for tool in listed}, code("Bash"), code("Read", PATH="")) == ({0}, 2, 2)
