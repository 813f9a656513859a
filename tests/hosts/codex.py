"""Codex, which speaks OpenAI's Responses API. Its default model uses every tool from JavaScript."""

import json
import uuid

from hosts.host import TOOL_TIMEOUT_SECONDS, TURN_SECONDS, Host, text_in

SETTINGS = """
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"

{mcp_config}
default_tools_approval_mode = "approve"
tool_timeout_sec = {timeout}
required = true
"""


class Codex(Host):
    name = "codex"
    package = "@openai/codex@0.177.4"

    def configure(self, mcp_config, hooks):
        """Writes the host's files. Returns its variables and its command."""
        folder = self.home / ".codex"
        folder.mkdir()
        settings = SETTINGS.format(url=self.model.url, mcp_config=mcp_config, timeout=TOOL_TIMEOUT_SECONDS)
        (folder / "config.toml").write_text(settings)
        (folder / "hooks.json").write_text(hooks)
        # The sandbox allows edits, so only the gate denies. Nobody is there to trust the test's hook with `/hooks`.
        options = ["--strict-config", "--sandbox", "workspace-write", "--dangerously-bypass-hook-trust"]
        command = [self.packages / ".bin/codex", "exec", *options, "Do the task on the board."]
        return {"SCRIPTED_KEY": "made-up"}, command

    def shell(self, command):
        return self.script(f"(await tools.exec_command({json.dumps({'cmd': command})})).output")

    def edit(self, path, old, new):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        return self.script(f"await tools.apply_patch({json.dumps(patch)})")

    def mcp(self, tool, arguments):
        return self.script(f"(await tools.mcp__reach__{tool}({json.dumps(arguments)})).content[0].text")

    def script(self, expression):
        """The value of an expression, or the error that it throws."""
        options = json.dumps({"yield_time_ms": TURN_SECONDS * 1000})
        return self.use("exec", f"// @exec: {options}\ntext({expression})").partition("Output:\n")[2]

    def result_of(self, use_id):
        [result] = [item for item in self.request["input"] if item.get("call_id") == use_id and "output" in item]
        return text_in(result["output"])

    def tool_events(self, use_id, tool, source):
        call = {"type": "custom_tool_call", "call_id": use_id, "namespace": "functions", "name": tool, "input": source}
        return self.events(call)

    def text_events(self, text):
        return self.events({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})

    def events(self, item):
        response = {"id": f"resp_{uuid.uuid4().hex}"}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]
