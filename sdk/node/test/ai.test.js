// The adapter for the Vercel AI SDK, with the real framework.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BudgetExceededError, OutcomeUnknownError, PermanentError, Reject, RetryAfter, skill } from "agent-reach-sdk";
import { durable, skillTools } from "agent-reach-sdk/ai";
import { run } from "agent-reach-sdk/testing";
import { APICallError, generateText, stepCountIs, streamText, tool, ToolLoopAgent } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { z } from "zod";
import { scriptedModel } from "./scripted-model.js";
import { gate, readAll, sharedHub, standing, start, teamOn, waitFor } from "./support.js";

const LOOP = { prompt: "Help me.", stopWhen: stepCountIs(10) };
const toolOf = (execute, more) => tool({ inputSchema: z.object({ id: z.string() }), execute, ...more });
const toldIn = (text) => JSON.parse(text).told;
const BUSY = { message: "busy", url: "", statusCode: 429, responseHeaders: { "retry-after-ms": "1" } };
const hub = sharedHub();

test(
  "no way of looping does anything twice when its agent is killed after every turn",
  { timeout: 120_000 },
  async (t) => {
    const { lead, agent, env } = teamOn(t, hub, "grpc");
    const refunds = [];
    const asked = [];
    await agent({ agentId: "finance" })
      .skill({ name: "refund", delivery: "at_most_once" }, ({ id }) => refunds.push(id) && id)
      .onRequest("tool", ({ payload }) => asked.push(payload) > 0)
      .connect();
    const launch = () => start(t, [process.execPath, "test/ai-agent.mjs"], { env });
    let support = launch();
    await support.logged(/registered/);

    const calls = ["generateText", "streamText", "agent.generate", "agent.stream"].map((way) => {
      return { way, streams: way.includes("stream"), events: [] };
    });
    const endings = calls.map(async ({ way, events }) => {
      for await (const event of lead.stream("support", { way }, { retryPolicy: { backoffBaseMs: 1 } }))
        events.push(event);
    });
    const countBegunTurns = (events) => standing(events).filter((text) => text === '{"nonce":').length;

    let output = "";
    for (let turn = 0; turn < 4; turn++) {
      await waitFor(() => support.stdout.match(/"stall"/g)?.length === calls.length);
      // The first token of the next turn is seen while its model call is still under way.
      for (const { streams, events } of calls) {
        if (streams && turn < 3) await waitFor(() => countBegunTurns(events) === turn + 2);
      }
      await support.kill("SIGKILL");
      output += support.stdout;
      support = launch();
    }
    await Promise.all(endings);
    assert.equal(support.stdout, "");
    assert.deepEqual([refunds.length, asked.length], [calls.length, calls.length]);

    const lines = output
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    for (const { way, streams, events } of calls) {
      await t.test(way, () => {
        const idsOf = (work) => lines.filter((line) => line.way === way && line.work === work).map(({ id }) => id);
        const { result: texts, usage } = events.at(-1);
        const told = toldIn(texts.at(-1));
        assert.deepEqual(idsOf("model"), [0, 1, 2, 3]);
        assert.equal(told.length, 6);
        const ownRefunds = refunds.filter((id) => told.includes(id));
        assert.deepEqual([...idsOf("look_up"), ...idsOf("cancel_order"), ...ownRefunds].sort(), told.toSorted());
        const ownAsks = asked.filter((payload) => told.includes(payload.arguments.id));
        assert.deepEqual(ownAsks, [{ tool: "cancel_order", arguments: { id: idsOf("cancel_order")[0] } }]);

        assert.equal(standing(events).join(""), texts.join(""));
        assert.equal(events.filter(({ type }) => type === "reset").length, streams ? 3 : 0);
        assert.deepEqual(usage, { input_tokens: 12, output_tokens: 8 });
      });
    }
  },
);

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
    const refusedCalls = new Set();
    const handler = async (_, { idempotencyKey }) => {
      const model = scriptedModel([["plain"]], () => {
        if (refusedCalls.has(idempotencyKey)) return;
        refusedCalls.add(idempotencyKey);
        throw new APICallError(BUSY);
      });
      return toldIn(await textOf({ model, tools: { plain: toolOf(() => "found") } }));
    };
    const { result, journal } = await run(handler, {}, { crashEverywhere: true });
    assert.deepEqual(result, ["found"]);
    const states = journal.map(({ state }) => state);
    assert.deepEqual(states, ["failed", "succeeded", "succeeded", "succeeded"]);
  });

  test(`${name} emits only text, splits a long one, and reports no tokens that are unknown`, async () => {
    const text = "a" + "🎉".repeat(300_000);
    const finishReason = { unified: "stop" };
    const usage = { inputTokens: { total: NaN }, outputTokens: {} };
    const partsOf = (type, delta) =>
      ["start", "delta", "end"].map((end) => ({ type: `${type}-${end}`, id: "p", delta }));
    const parts = [...partsOf("reasoning", "hmm"), ...partsOf("text", text), { type: "finish", finishReason, usage }];
    const content = [
      { type: "reasoning", text: "hmm" },
      { type: "text", text: "" },
      { type: "text", text },
    ];
    const model = new MockLanguageModelV3({
      doGenerate: { content, finishReason, usage, warnings: [] },
      doStream: { stream: ReadableStream.from(parts) },
    });
    const outcome = await run(() => textOf({ model }));
    assert.equal(outcome.chunks.join(""), text);
    assert(outcome.chunks.every((chunk) => chunk !== "" && chunk.isWellFormed()));
    assert.deepEqual(outcome.usage, {});
  });

  test(`${name} throws a tool's error that a model cannot mend, also on the last turn`, async () => {
    const spent = new BudgetExceededError("the budget is spent");
    const ownErrors = [new PermanentError("out of money"), new RetryAfter(5, "slow down")];
    for (const error of [...ownErrors, spent, new OutcomeUnknownError("the agent was lost")]) {
      for (const stopWhen of [stepCountIs(1), stepCountIs(10)]) {
        let modelCalls = 0;
        const model = scriptedModel([["pay", "plain"], ["pay"]], () => modelCalls++);
        const handler = (_, { call }) => {
          const pay = toolOf(() => (ownErrors.includes(error) ? Promise.reject(error) : call("pay")));
          return textOf({ model, tools: { pay, plain: toolOf(() => "found") }, stopWhen });
        };
        const thrown = await run(handler, {}, { skills: { pay: () => Promise.reject(error) } }).catch((each) => each);
        assert.equal((thrown.cause ?? thrown).name, error.name);
        assert.match(thrown.message, new RegExp(error.message));
        assert.equal(modelCalls, 1);
      }
    }
  });

  test(`${name} stops at its budget, and comes back after a \`RetryAfter\` with no work done twice`, async (t) => {
    const { lead, join } = teamOn(t, hub, "grpc");
    let faults = [];
    const throwNext = (place) => {
      if (faults[0]?.place === place) throw faults.shift().error;
    };
    const model = scriptedModel(
      [["plain"], ["plain"]],
      (turn) => throwNext(`model ${turn}`),
      (turn) => throwNext(`token ${turn}`),
    );
    const tools = { plain: toolOf(() => throwNext("tool") ?? "found") };
    await join({ support: () => textOf({ model, tools }) });

    const spent = { code: "BUDGET_EXCEEDED", message: /input_tokens/ };
    await assert.rejects(lead.call("support", {}, { idempotencyKey: "poor", budget: { input_tokens: 6 } }), spent);
    const { attempts, usage } = await lead.getCall("poor");
    assert.deepEqual([attempts, usage], [1, { input_tokens: 6, output_tokens: 4 }]);

    // The first comes in a try that the framework has made after a busy model, and would be wrapped by it.
    const places = ["model 0", "tool", "model 1", ...(name === "streamText" ? ["token 2"] : [])];
    faults = places.map((place) => ({ place, error: new RetryAfter(1) }));
    faults.unshift({ place: "model 0", error: new APICallError(BUSY) });
    const events = await readAll(lead.stream("support", {}, { retryPolicy: { maxRetries: 0 } }));
    const ending = events.at(-1);
    assert.deepEqual(toldIn(ending.result), ["found", "found"]);
    assert.deepEqual([ending.attempts, ending.usage], [places.length + 1, { input_tokens: 9, output_tokens: 6 }]);
    assert.equal(standing(events).join("").match(/nonce/g).length, 3);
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

test("every way of reading a stream throws a `RetryAfter`, whenever that comes", async () => {
  const later = new RetryAfter(5);
  const refuseIn = (refusedTurn) => (turn) => turn === refusedTurn && Promise.reject(later);
  const tools = { plain: toolOf(() => "found"), busy: toolOf(() => Promise.reject(later)) };
  const models = [
    scriptedModel([["plain"]], refuseIn(0)),
    scriptedModel([["plain"]], refuseIn(1)),
    scriptedModel([["plain"]], undefined, refuseIn(1)),
    scriptedModel([["busy"]]),
  ];
  const reads = [({ text }) => text, ({ textStream }) => readAll(textStream), ({ fullStream }) => readAll(fullStream)];
  for (const model of models) {
    const agent = new ToolLoopAgent(durable({ model, tools }));
    for (const read of reads) {
      const handler = async () => read(await agent.stream({ prompt: "Help me." }));
      await assert.rejects(run(handler), (error) => error === later);
    }
  }
});

test("a tool keeps its own `toModelOutput`", async () => {
  const toModelOutput = ({ output }) => ({ type: "text", value: output.toUpperCase() });
  const tools = { loud: toolOf(() => "found", { toModelOutput }), silent: toolOf(() => {}) };
  const model = scriptedModel([["loud", "silent"]]);
  const { result } = await run(async () => (await generateText(durable({ ...LOOP, model, tools }))).text);
  assert.deepEqual(toldIn(result), ["FOUND", null]);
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
  const { lead, agent } = teamOn(t, hub, "grpc");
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
