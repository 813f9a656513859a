// The agent that ai.test.js kills. It prints a line for each piece of work, and stalls after a turn that made any.
import { writeSync } from "node:fs";
import { AgentNode } from "agent-reach-sdk";
import { durable, skillTools } from "agent-reach-sdk/ai";
import { generateText, stepCountIs, streamText, tool, ToolLoopAgent } from "ai";
import { z } from "zod";
import { scriptedModel } from "./scripted-model.js";

const print = (line) => writeSync(1, `${line}\n`);
const TURNS = [["look_up", "look_up", "look_up"], ["cancel_order", "look_up"], ["refund"]];

let hasCalledModel = false;
const model = scriptedModel(TURNS, async (turn) => {
  if (hasCalledModel) await stall();
  hasCalledModel = true;
  print(`model ${turn}`);
});

function stall() {
  print("stalled");
  return new Promise(() => {});
}

const printingTool = (name, needsApproval) =>
  tool({
    inputSchema: z.object({ id: z.string() }),
    needsApproval,
    execute({ id }) {
      print(`${name} ${id}`);
      return id;
    },
  });
const ownTools = { look_up: printingTool("look_up"), cancel_order: printingTool("cancel_order", true) };

const prompt = "Help me.";
const ways = {
  generateText: (settings) => generateText({ ...settings, prompt }),
  streamText: (settings) => streamText({ ...settings, prompt }),
  "agent.generate": (settings) => new ToolLoopAgent(settings).generate({ prompt }),
  "agent.stream": (settings) => new ToolLoopAgent(settings).stream({ prompt }),
};

const node = new AgentNode({ agentId: "support" });
node.skill("support", async ({ way }) => {
  const tools = { ...ownTools, ...(await skillTools(node, ["refund"])) };
  const result = await ways[way](durable({ model, tools, stopWhen: stepCountIs(10) }, { approver: "finance" }));
  const text = await result.text;
  if (hasCalledModel) await stall();
  return JSON.parse(text).told;
});
await node.serve();
