// The adapter for the Vercel AI SDK, with the real framework.
import assert from "node:assert/strict";
import { test } from "node:test";
import { OutcomeUnknownError, PermanentError, Reject, skill } from "agent-reach-sdk";
import { durable, skillTools } from "agent-reach-sdk/ai";
import { run } from "agent-reach-sdk/testing";
import { APICallError, generateText, stepCountIs, streamText, tool, ToolLoopAgent } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";
import { scriptedModel } from "./scripted-model.js";
import { gate, start, startHub, teamOn, waitFor } from "./support.js";

const LOOP = { prompt: "Help me.", stopWhen: stepCountIs(10) };
const toolOf = (execute, more) => tool({ inputSchema: z.object({ id: z.string() }), execute, ...more });
const toldIn = (text) => JSON.parse(text).told;

for (const way of ["generateText", "streamText", "agent.generate", "agent.stream"]) {
  test(`${way} does nothing twice when its agent is killed after every turn`, { timeout: 120_000 }, async (t) => {
    const { lead, agent, env } = teamOn(t, await startHub(t), "grpc");
    const refunds = [];
    const asked = [];
    await agent({ agentId: "finance" })
      .skill({ name: "refund", delivery: "at_most_once" }, ({ id }) => refunds.push(id) && id)
      .onRequest("tool", ({ payload }) => asked.push(payload) > 0)
      .connect();
    const launch = () => start(t, [process.execPath, "test/ai-agent.mjs"], { env });
    let support = launch();
    await support.logged(/registered/);
    const { idempotencyKey } = await lead.startCall("support", { way }, { retryPolicy: { backoffBaseMs: 1 } });

    let output = "";
    for (let turn = 0; turn < 4; turn++) {
      await waitFor(() => support.stdout.includes("stalled"));
      await support.kill("SIGKILL");
      output += support.stdout;
      support = launch();
    }
    const { result, error } = await lead.getCall(idempotencyKey, { waitMs: 25_000 });
    assert.equal(error, null);
    assert.equal(support.stdout, "");
    assert.deepEqual(output.match(/^model .*/gm), ["model 0", "model 1", "model 2", "model 3"]);
    const idsOf = (name) => [...output.matchAll(new RegExp(`^${name} (.*)`, "gm"))].map(([, id]) => id);
    assert.equal(result.length, 6);
    assert.deepEqual([...idsOf("look_up"), ...idsOf("cancel_order"), ...refunds].sort(), result.toSorted());
    assert.deepEqual(asked, [{ tool: "cancel_order", arguments: { id: idsOf("cancel_order")[0] } }]);
  });
}

for (const [name, complete] of Object.entries({ generateText, streamText })) {
  const textOf = async (settings, options) => (await complete(durable({ ...LOOP, ...settings }, options))).text;

  test(`${name} survives a crash after every entry, with parallel tools, failures and a loop inside a tool`, async () => {
    const tools = {
      plain: toolOf(() => "found"),
      failing: toolOf(() => Promise.reject(new Error("no such order"))),
      risky: toolOf(() => assert.fail("it was rejected"), { needsApproval: () => true }),
      yielding: toolOf(async function* () {
        yield "half";
        yield "whole";
      }),
      delegate: toolOf(async () => toldIn(await textOf({ model: scriptedModel([["plain"]]), tools }))),
    };
    const model = scriptedModel([
      ["plain", "plain", "failing", "delegate"],
      ["risky", "yielding"],
    ]);
    const refusal = "The request to lead for this tool call ended as rejected. Reason: too risky";
    const handler = async () => {
      const told = toldIn(await textOf({ model, tools }));
      assert.deepEqual(told, ["found", "found", "no such order", ["found"], refusal, "whole"]);
    };
    const answers = { tool: () => new Reject("too risky") };
    const { journal, crashes } = await run(handler, {}, { answers, crashEverywhere: true });
    assert.equal(crashes, 13);
    const modelIds = journal.filter(({ id }) => id.startsWith("step:model")).map(({ id }) => id);
    assert.deepEqual(modelIds, ["step:model#0", "step:model#1", "step:model#2"]);
  });

  test(`${name} retries a busy model, and a replay passes over that failure`, async () => {
    const busy = { message: "busy", url: "", statusCode: 429, responseHeaders: { "retry-after-ms": "1" } };
    const refusedCalls = new Set();
    const handler = async (_, { idempotencyKey }) => {
      const model = scriptedModel([["plain"]], () => {
        if (refusedCalls.has(idempotencyKey)) return;
        refusedCalls.add(idempotencyKey);
        throw new APICallError(busy);
      });
      return toldIn(await textOf({ model, tools: { plain: toolOf(() => "found") } }));
    };
    const { result, journal } = await run(handler, {}, { crashEverywhere: true });
    assert.deepEqual(result, ["found"]);
    const states = journal.map(({ state }) => state);
    assert.deepEqual(states, ["failed", "succeeded", "succeeded", "succeeded"]);
  });
}

test("a stream's text comes at once, and one that breaks off fails its step and runs no tool", async () => {
  const wasRead = gate();
  const parts = async function* () {
    yield { type: "text-start", id: "t" };
    yield { type: "text-delta", id: "t", delta: "Hel" };
    await wasRead;
    yield { type: "tool-call", toolCallId: "c", toolName: "plain", input: '{"id": "7"}' };
    yield { type: "error", error: new Error("overloaded") };
  };
  const model = new MockLanguageModelV3({ doStream: async () => ({ stream: ReadableStream.from(parts()) }) });
  const handler = async () => {
    const errors = [];
    const settings = { ...LOOP, model, tools: { plain: toolOf(() => "found") } };
    const { textStream } = streamText({ ...durable(settings), onError: ({ error }) => errors.push(error.message) });
    for await (const text of textStream) wasRead.open(text);
    return [await wasRead, errors];
  };
  const { result, journal } = await run(handler);
  assert.deepEqual(result, ["Hel", ["the step `model` failed: the model's stream broke off: overloaded"]]);
  assert.deepEqual(
    journal.map(({ name, state }) => [name, state]),
    [["model", "failed"]],
  );
});

test("an error that a model cannot mend ends the loop", async () => {
  for (const error of [new PermanentError("out of money"), new OutcomeUnknownError("the agent was lost")]) {
    const handler = (_, { call }) => {
      const pay = toolOf(() => (error instanceof PermanentError ? Promise.reject(error) : call("pay")));
      return generateText(durable({ ...LOOP, model: scriptedModel([["pay"], ["pay"]]), tools: { pay } }));
    };
    const skills = { pay: () => Promise.reject(error) };
    await assert.rejects(run(handler, {}, { skills }), { message: new RegExp(error.message) });
  }
});

test("one agent object serves many calls, and the models that its hooks choose are durable too", async () => {
  const other = scriptedModel([["plain"]]);
  const prepareStep = ({ stepNumber, model }) => ({ model: stepNumber === 0 ? model : other });
  const settings = { model: scriptedModel([["plain"]]), tools: { plain: toolOf(() => "found") }, prepareStep };
  const agent = new ToolLoopAgent(durable(settings, { name: "helper" }));
  const handler = async () => toldIn((await agent.generate({ prompt: "Help me." })).text);
  for (const { result, journal } of await Promise.all([run(handler), run(handler)])) {
    assert.deepEqual(result, ["found"]);
    const names = journal.map(({ name }) => name.split(" ")[0]);
    assert.deepEqual(names, ["helper", "tool", "helper"]);
  }
  await assert.rejects(handler(), /outside a handler/);
  assert.throws(() => durable({}), /needs settings/);
});

test("the team's skills become tools, with their descriptions and schemas", async (t) => {
  const { lead, agent } = teamOn(t, await startHub(t), "grpc");
  const inputSchema = { id: { type: "string", required: true } };
  const find = skill({ name: "orders.find", description: "Finds an order.", inputSchema }, () => "found");
  const node = agent({ capabilities: [find] });
  const model = scriptedModel([["orders_find"]]);
  node.skill("support", async () => {
    await assert.rejects(skillTools(node, ["missing"]), /no agent of the team has the skill `missing`/);
    const { text } = await generateText(durable({ ...LOOP, model, tools: await skillTools(node) }));
    return toldIn(text);
  });
  await node.connect();
  assert.deepEqual(await lead.call("support"), ["found"]);
  const shown = model.doGenerateCalls[0].tools.map(({ name, description, inputSchema }) => [
    name,
    description,
    inputSchema,
  ]);
  const schema = { type: "object", properties: { id: { type: "string" } }, required: ["id"] };
  assert.deepEqual(shown, [["orders_find", "Finds an order.", schema]]);
});
