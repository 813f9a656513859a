"""Claude Code, which speaks Anthropic's Messages API."""

import json
import uuid

from hosts.host import TOOL_TIMEOUT_SECONDS, Host, text_in


class ClaudeCode(Host):
    name = "claude-code"
    package = "@anthropic-ai/claude-code@2.1.358"

    def configure(self, mcp_config, hooks):
        """Writes the host's files. Returns its variables and its command."""
        self.reach.write(".mcp.json", mcp_config)
        self.reach.write(".claude/settings.json", hooks)
        variables = {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "made-up",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": 1,
            "DISABLE_AUTOUPDATER": 1,
            "DISABLE_ERROR_REPORTING": 1,
            "DISABLE_TELEMETRY": 1,
            "MCP_TOOL_TIMEOUT": TOOL_TIMEOUT_SECONDS * 1000,
        }
        # The host's own permissions allow every tool that the test uses, so only the gate denies.
        options = ["--print", "Do the task on the board.", "--allowedTools", "Bash,Edit,mcp__reach"]
        return variables, ["node", self.packages / "@anthropic-ai/claude-code/cli-wrapper.cjs", *options]

    def shell(self, command):
        return self.use("Bash", {"command": command})

    def edit(self, path, old, new):
        self.use("Read", {"file_path": str(path)})
        return self.use("Edit", {"file_path": str(path), "old_string": old, "new_string": new})

    def mcp(self, tool, arguments):
        assert self.has_tool(tool), tool
        return self.use(f"mcp__reach__{tool}", arguments)

    def has_tool(self, tool):
        """Loads a tool's schema, as the model must before it uses the tool."""
        name = f"mcp__reach__{tool}"
        self.use("ToolSearch", {"query": f"select:{name}"})
        return name in [listed["name"] for listed in self.request["tools"]]

    def in_subagent(self, *commands):
        """Has a subagent run shell commands, and returns what it was told of each."""
        task = {"description": "Look around", "prompt": "Look.", "subagent_type": "Explore", "run_in_background": False}
        self.model.answers.put(self.tool_events("call_subagent", "Agent", task))
        self.await_request()
        results = [self.shell(command) for command in commands]
        self.model.answers.put(self.text_events("I have looked."))
        self.await_request()
        assert "I have looked." in self.result_of("call_subagent")
        return results

    def result_of(self, use_id):
        contents = [message["content"] for message in self.request["messages"]]
        blocks = [block for content in contents if isinstance(content, list) for block in content]
        [result] = [block for block in blocks if block.get("tool_use_id") == use_id]
        return text_in(result["content"])

    def tool_events(self, use_id, tool, arguments):
        block = {"type": "tool_use", "id": use_id, "name": tool, "input": {}}
        return self.events(block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use")

    def text_events(self, text):
        return self.events({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")

    def events(self, block, delta, stop_reason):
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": []}
        return [
            {"type": "message_start", "message": message | {"model": self.request["model"], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
            {"type": "message_stop"},
        ]
