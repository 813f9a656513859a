// Uses the team tools with the official TypeScript client, and prints what it got. Arguments: a version, and a URL or a command.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [version, target, ...args] = process.argv.slice(2);
const mode = version === "2026-07-28" ? { pin: version } : "legacy";
let onChanged;
const translateIsListed = new Promise((resolve) => {
  onChanged = (_error, tools) => tools?.some((tool) => tool.name === "skill_translate") && resolve();
});
const options = { versionNegotiation: { mode }, listChanged: { tools: { onChanged } } };
const client = new Client({ name: "test", version: "1" }, options);
const requestInit = { headers: { "reach-team": process.env.REACH_TEAM } };
await client.connect(
  target.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit })
    : new StdioClientTransport({ command: target, args, env: process.env }),
);
console.log("version:", client.getNegotiatedProtocolVersion());
const { tools } = await client.listTools();
console.log("tools:", ...tools.map((tool) => tool.name));

const onprogress = ({ message }) => console.log("progress:", message);
await print("result:", { name: "delegate", arguments: { intent: "slow", payload: { n: 7 } } }, { onprogress });
if (args.includes("--skills")) {
  await translateIsListed;
  await print("translate:", { name: "skill_translate", arguments: { n: 8 } });
}
await client.close();

async function print(label, ...call) {
  const { content } = await client.callTool(...call);
  console.log(label, JSON.stringify(JSON.parse(content[0].text)));
}
