"""An MCP server of 2025-11-25 with every bad habit, and no SDK. It notes each cancel in the file `cancelled`."""

import json
import os
import sys
import time
from pathlib import Path

NAMES = ["echo", "die", "hang", "freeze", "fail", "grow", "env", "sulk"]
DEFAULTS = {
    "path": {"type": "string", "default": None},
    "archived": {"type": "boolean", "default": True},
    "sort": {"enum": ["new", "old"], "default": "any"},
}
sulks = []
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
TOOLS += [
    {"name": "look", "inputSchema": {"type": "object", "properties": DEFAULTS}, "annotations": {"readOnlyHint": True}},
    {"name": "huge", "description": "word " * 900_000, "inputSchema": {"type": "object"}},
    {"name": "bad_type", "inputSchema": {"properties": {"n": {"type": "strin", "description": "A count."}}}},
    {"name": "long" * 100, "inputSchema": {"type": "object"}},
]


def send(**message):
    sys.stdout.buffer.write(b'chatter \xff\x1b[2J\n{"level": "info"}\nloading...')
    sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\r\n")
    sys.stdout.flush()


def call(name, arguments, _meta):
    if name == "die":
        sys.exit("out of memory")
    if name == "freeze":
        time.sleep(600)
    if name == "hang":
        return send(
            method="notifications/progress", params={**_meta, "progress": 1, "total": 4, "message": "a quarter"}
        )
    if name == "grow":
        TOOLS[:] = [*(tool for tool in TOOLS if tool["name"] != "fail"), {"name": "new", "inputSchema": {}}]
        send(method="notifications/tools/list_changed")
    if name == "sulk":
        sulks.append("slow down")
        TOOLS.append({"name": "sorry", "inputSchema": {}})
        send(method="notifications/tools/list_changed")
    text = os.environ.get("REACH_ADOPT_TOKEN", "unset") if name == "env" else json.dumps(arguments)
    return {"content": [{"type": "text", "text": text}], "isError": name == "fail"}


for message in map(json.loads, sys.stdin):
    match message.get("method"):
        case "initialize":
            about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "Fickle", "version": "1"}}
            send(id=message["id"], result={"protocolVersion": "2025-11-25", **about})
        case "tools/list" if sulks:
            send(id=message["id"], error={"code": -32000, "message": sulks.pop()})
        case "tools/list":
            first = "cursor" not in message.get("params", {})
            send(id=message["id"], result={"tools": TOOLS[:3], "nextCursor": "2"} if first else {"tools": TOOLS[3:]})
        case "tools/call":
            if result := call(**message["params"]):
                send(id=message["id"], result=result)
        case "notifications/cancelled":
            Path("cancelled").touch()
        case method if method and "id" in message:
            send(id=message["id"], error={"code": -32601, "message": "no such method"})
