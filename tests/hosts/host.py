"""What the real hosts have in common. The test plays the model: it picks each tool, and reads what the host answers."""

import contextlib
import json
import re
import shlex
import shutil
import uuid
from pathlib import Path

from hosts.model import ScriptedModel

from harness import ROOT, Process, binary, wait_for

NAME = "coder"
# Each host is set to give up on a tool after this long, as the least patient ones do by default.
TOOL_TIMEOUT_SECONDS = 60
TURN_SECONDS = 180


class Host(contextlib.ExitStack):
    """A host that was installed in `installed`, at work in the folder of `reach`, with the empty home `home`."""

    # Its name for `reach mcp --print-config`, and its npm package.
    name: str
    package: str

    def __init__(self, installed, home, reach):
        super().__init__()
        self.packages = installed / "node_modules"
        self.home = home
        self.reach = reach
        self.model = self.enter_context(ScriptedModel())
        self.process = None
        # The host's latest request to the model.
        self.request = None

    def start(self):
        """Returns once the host has sent the model its prompt."""
        self.home.mkdir()
        url, team = self.reach.env["REACH_URL"], self.reach.env["REACH_TEAM"]
        flags = ["--as", NAME, "--url", url, "--team", team]
        config = self.reach("mcp", "--print-config", self.name, "--skills", *flags).stdout
        variables, command = self.configure(config, documented_hooks(flags))
        # As on a desktop, `reach` is not on the host's PATH.
        variables |= {"HOME": self.home, "PATH": f"/usr/bin:/bin:{Path(shutil.which('node')).parent}"}
        variables["TMPDIR"] = self.home.with_name("tmp")
        variables["TMPDIR"].mkdir()
        assignments = [f"{name}={value}" for name, value in variables.items()]
        self.process = self.enter_context(Process("env", "-i", *assignments, *command, cwd=self.reach.cwd))
        self.await_request()

    def await_request(self):
        wait_for(lambda: not self.model.requests.empty() or not self.process.running, timeout=TURN_SECONDS)
        assert self.process.running, "the host has ended"
        self.request = self.model.requests.get()

    def use(self, tool, arguments):
        """Has the model use a tool. Returns the text that the model is then given."""
        use_id = f"call_{uuid.uuid4().hex}"
        self.model.answers.put(self.tool_events(use_id, tool, arguments))
        self.await_request()
        return self.result_of(use_id)

    def team_tool(self, tool, /, **arguments):
        """Uses one of Reach's tools, which must answer with JSON."""
        text = self.mcp(tool, arguments)
        assert text.startswith("{"), text
        return json.JSONDecoder().raw_decode(text)[0]

    def finish(self):
        """Has the model end its turn. Returns the host's exit code."""
        self.model.answers.put(self.text_events("Done."))
        return self.process.wait(TURN_SECONDS)


def documented_hooks(flags):
    """The first settings in the gate's page, with the command's full path and these flags."""
    settings = json.loads(re.search(r"```json\n(.*)", (ROOT / "docs/gate.md").read_text())[1])
    [hook] = settings["hooks"]["PreToolUse"][0]["hooks"]
    hook["command"] = hook["command"].replace(f"reach gate --as {NAME}", shlex.join([binary("reach"), "gate", *flags]))
    return json.dumps(settings)


def text_in(content):
    """Both APIs give a tool's result as text, or as a list of blocks."""
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)
