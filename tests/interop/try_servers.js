// Lists each server's tools with the official TypeScript client, and calls one. It reads the servers as JSON, by name,
// and prints what came of each: `{tools, result}` or `{error}`.
import { readFileSync } from "node:fs";

import { Client, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

function transport({ over, url, command, args, cwd }) {
  if (over === "stdio") return new StdioClientTransport({ command, args, cwd, stderr: "ignore" });
  if (over === "sse") return new SSEClientTransport(new URL(url));
  return new StreamableHTTPClientTransport(new URL(url));
}

async function use(server) {
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: server.mode } });
  const options = { timeout: 30_000 };
  try {
    await client.connect(transport(server), options);
    const { tools } = await client.listTools(undefined, options);
    const result = await client.callTool({ name: tools[0].name, arguments: server.payload }, options);
    return { tools: tools.map((tool) => tool.name), result };
  } catch (error) {
    return { error: String(error) };
  } finally {
    await client.close();
  }
}

const servers = Object.entries(JSON.parse(readFileSync(0, "utf8")));
const outcomes = await Promise.all(servers.map(async ([name, server]) => [name, await use(server)]));
process.stdout.write(JSON.stringify(Object.fromEntries(outcomes)), () => process.exit());
