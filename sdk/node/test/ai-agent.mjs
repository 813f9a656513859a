// The agent that ai.test.js kills. It prints a line for each piece of work, and a call stalls after a turn that made
// any. A stream stalls after its first token.
import { writeSync } from "node:fs";
import { AgentNode } from "agent-reach-sdk";
import { durable, skillTools } from "agent-reach-sdk/ai";
import { generateText, stepCountIs, streamText, tool, ToolLoopAgent } from "ai";
import { z } from "zod";
import { scriptedModel } from "./scripted-model.js";

const TURNS = [["look_up", "look_up", "look_up"], ["cancel_order", "look_up"], ["refund"]];

const prompt = "Help me.";
const ways = {
  generateText: (settings) => generateText({ ...settings, prompt }),
  streamText: (settings) => streamText({ ...settings, prompt }),
  "agent.generate": (settings) => new ToolLoopAgent(settings).generate({ prompt }),
  "agent.stream": (settings) => new ToolLoopAgent(settings).stream({ prompt }),
};

const node = new AgentNode({ agentId: "support" });
node.skill("support", async ({ way }) => {
  const print = (work, id) => writeSync(1, `${JSON.stringify({ way, work, id })}\n`);
  let hasCalledModel = false;
  async function stallIfCalled() {
    if (!hasCalledModel) return;
    print("stall");
    await new Promise(() => {});
  }
  async function doOneTurn(turn) {
    await stallIfCalled();
    hasCalledModel = true;
    print("model", turn);
  }
  const printingTool = (name, needsApproval) =>
    tool({
      inputSchema: z.object({ id: z.string() }),
      needsApproval,
      execute({ id }) {
        print(name, id);
        return id;
      },
    });

  const model = way.includes("stream") ? scriptedModel(TURNS, undefined, doOneTurn) : scriptedModel(TURNS, doOneTurn);
  const ownTools = { look_up: printingTool("look_up"), cancel_order: printingTool("cancel_order", true) };
  const tools = { ...ownTools, ...(await skillTools(node, ["refund"])) };
  const result = await ways[way](durable({ model, tools, stopWhen: stepCountIs(10) }, { approver: "finance" }));
  const steps = await result.steps;
  await stallIfCalled();
  return steps.map(({ text }) => text);
});
await node.serve();
