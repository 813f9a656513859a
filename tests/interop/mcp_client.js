// Uses the team tools with the official TypeScript client, and prints what it got. Arguments: a version, and a URL or a command.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [version, target, ...args] = process.argv.slice(2);
const mode = version === "2026-07-28" ? { pin: version } : "legacy";
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
const requestInit = { headers: { "reach-team": process.env.REACH_TEAM } };
await client.connect(
  target.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit })
    : new StdioClientTransport({ command: target, args, env: process.env }),
);
const { tools } = await client.listTools();
const { content } = await client.callTool({ name: "delegate", arguments: { intent: "echo", payload: { n: 7 } } });
console.log(JSON.stringify([client.getNegotiatedProtocolVersion(), tools.length, JSON.parse(content[0].text)]));
await client.close();
