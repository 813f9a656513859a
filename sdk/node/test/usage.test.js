// Labels, usage, budgets and limits, as far as the SDK has a part in them.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as reach from "agent-reach-sdk";
import { gate, onEachTransport, waitFor } from "./support.js";

const NO_RETRY = { retryPolicy: { maxRetries: 0 } };
const keysOf = (calls) => calls.map(({ idempotencyKey }) => idempotencyKey);

onEachTransport((team) => {
  test("calls are listed and summed by their labels", async (t) => {
    const { lead, join } = team(t);
    await join({
      spend: (amounts, { usage }) => usage(amounts),
      parent: (_, { call }) => call("spend", { usd: 0.2 }, { labels: { part: "inner" } }),
    });
    const labels = { customer: "a&b=c 财", tier: "" };
    await lead.call("spend", { usd: 0.1, tokens: 2n ** 53n + 1n }, { idempotencyKey: "first", labels });
    await lead.call("parent", {}, { idempotencyKey: "second", labels: { customer: labels.customer } });
    await lead.call("spend", { usd: 1 }, { idempotencyKey: "third", budget: { usd: 5 } });

    const third = await lead.getCall("third");
    assert.deepEqual([third.usage, third.budget, third.labels, third.from], [{ usd: 1 }, { usd: 5 }, {}, "lead"]);
    const [inner] = await lead.listCalls({ labels: { part: "inner" } });
    assert.deepEqual(inner.labels, { customer: labels.customer, part: "inner" });
    assert.deepEqual(keysOf(await lead.listCalls({ labels })), ["first"]);
    assert.deepEqual(keysOf(await lead.listCalls({ limit: 1 })), ["third"]);
    const filters = { state: "succeeded", agentId: "worker", skill: "spend", from: "lead", since: "1h" };
    assert.deepEqual(keysOf(await lead.listCalls(filters)), ["third", "first"]);
    assert.deepEqual(await lead.listCalls({ since: new Date(Date.now() + 60_000) }), []);

    assert.deepEqual(await lead.getUsage({ by: "customer", since: new Date(0) }), {
      groups: [
        { name: "", usage: { usd: 1 }, steps: [] },
        { name: labels.customer, usage: { tokens: 2n ** 53n + 1n, usd: 0.3 }, steps: [] },
      ],
      total: { tokens: 2n ** 53n + 1n, usd: 1.3 },
    });
  });

  test("bad labels, budgets and filters are named", async (t) => {
    const { lead } = team(t);
    const faults = [
      [() => lead.startCall("spend", {}, { labels: { user: 7 } }), /labels\.user: must be a string/],
      [() => lead.startCall("spend", {}, { labels: ["a=b"] }), /labels: must be an object/],
      [() => lead.startCall("spend", {}, { budget: { usd: Infinity } }), /budget: JSON cannot hold Infinity/],
      [() => lead.startCall("spend", {}, { budget: { usd: -1 } }), /budget.*-1/],
      [() => lead.call("spend", {}, { nested: true }), /nested: unknown key/],
      [() => lead.listCalls({ labels: { "a=b": "c" } }), /cannot hold `=`/],
      [() => lead.listCalls({ state: "done" }), /state: must be one of/],
      [() => lead.listCalls({ limit: 0 }), /limit: must be a whole number/],
      [() => lead.listCalls({ since: new Date(NaN) }), /since/],
      [() => lead.getUsage({ since: "yesterday" }), /since/],
    ];
    for (const [fault, message] of faults) await assert.rejects(fault, { code: "INVALID_ARGUMENT", message });
  });

  test("a budget stops steps and nested calls, and a run goes on from there with more", async (t) => {
    const { lead, join } = team(t);
    const paidFor = [];
    const refusals = [];
    await join({
      async loop(_, { step, call, usage }) {
        const pay = (n) => {
          paidFor.push(n);
          usage({ usd: 1 });
        };
        const noteRefusal = (error) => refusals.push(error);
        await step("pay", () => pay(0));
        await step("outer", async () => {
          await step("pay", () => pay(1));
          await call("echo").catch(noteRefusal);
          await step("pay", () => pay(2));
        });
      },
      echo: () => {},
    });
    const graph = { nodes: [{ id: "loop", intent: "loop" }] };
    const { taskId } = await lead.createTaskGraph(graph, { labels: { night: "1" }, budget: { usd: 2 } });
    await assert.rejects(lead.waitForCompletion(taskId), { code: "BUDGET_EXCEEDED" });
    assert.deepEqual(paidFor, [0, 1]);
    assert(refusals[0] instanceof reach.BudgetExceededError);
    const { details } = refusals[0];
    assert.deepEqual([details.name, details.budget, details.used], ["usd", 2, 2]);

    await lead.retryRun(taskId, { budget: { usd: 10 } });
    const { usage, labels, budget } = await lead.waitForCompletion(taskId);
    assert.deepEqual([usage, labels, budget], [{ usd: 3 }, { night: "1" }, { usd: 10 }]);
    assert.deepEqual([paidFor, refusals.length], [[0, 1, 2], 1]);
  });

  test("`RetryAfter` passes through steps, is never recorded, and spends no retry", async (t) => {
    const { lead, join } = team(t);
    const later = new reach.RetryAfter(0.5, "slow down");
    const caught = [];
    await join({
      async busy(_, { step, attempt }) {
        if (attempt === 1) throw new reach.RetryAfter(-1);
        const model = () => (attempt === 2 ? Promise.reject(later) : attempt);
        try {
          return await step("outer", () => step("model", model));
        } catch (error) {
          caught.push(error);
          await step("note", () => {});
          throw error;
        }
      },
    });
    assert.equal(await lead.call("busy", {}, NO_RETRY), 3);
    assert.equal(caught[0], later);
  });

  test("a skill declares its limits in either spelling, and a wait for its own turn is a deadlock", async (t) => {
    const { lead, agent } = team(t);
    const mayEnd = gate();
    const started = [];
    const concurrency = { limit: 1, by: "user" };
    const chat = reach.skill(
      { name: "chat", concurrency, rate: { limit: 99, perMs: 10, name: "model" } },
      (payload) => {
        started.push(payload.text);
        return mayEnd;
      },
    );
    await agent({ capabilities: [chat] })
      .skill({ name: "again", concurrency: { limit: 1 }, rate: { limit: 99, per_ms: 10 } }, (_, { call }) =>
        call("again").catch((error) => error instanceof reach.DeadlockError),
      )
      .connect();
    for (const text of ["a1", "a2", "b1"])
      await lead.startCall("chat", { user: text[0], text }, { idempotencyKey: text });
    await waitFor(() => started.length === 2);
    assert.deepEqual(started, ["a1", "b1"]);
    mayEnd.open();
    assert.equal((await lead.getCall("a2", { waitMs: 25_000 })).state, "succeeded");
    await assert.rejects(lead.call("chat", {}), { code: "INVALID_PAYLOAD", message: /user/ });
    assert.equal(await lead.call("again"), true);
  });
});
