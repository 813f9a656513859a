// What a hook's value means, what an approval may hold, and which requests belong to a handler's call.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Decline, InvalidPayloadError, Orchestrator, Reject } from "agent-reach-sdk";
import { gate, onEachTransport, startHub, waitFor } from "./support.js";

const AMOUNT = { amount: { type: "integer", maximum: 200 } };
const TRACE = "5c1e77a0b94d3f28".padStart(32, "0");

const ask = async (lead, type) => lead.waitForResponse((await lead.createRequest(type, "worker")).reqId);
const firstPending = (lead) => waitFor(async () => (await lead.getPending())[0]);
const linesOf = (logged) => logged.mock.calls.map((call) => call.arguments[0]);

onEachTransport((team) => {
  test("a hook that passes a request on, and returns how that ended, gives the same answer", async (t) => {
    const { lead, agent } = team(t);
    await agent({ agentId: "boss" })
      .onRequest("review", ({ payload }) => payload.ok)
      .connect();
    const node = agent().onRequest("review", async ({ payload }) => {
      const { reqId } = await node.createRequest("review", "boss", payload);
      return node.waitForResponse(reqId);
    });
    await node.connect();
    for (const ok of [true, false]) {
      const { reqId } = await lead.createRequest("review", "worker", { ok });
      assert.equal((await lead.waitForResponse(reqId)).approved, ok);
    }
  });

  test("only a plain yes approves", async (t) => {
    const { lead, join } = team(t);
    const node = await join({});
    for (const [index, value] of [undefined, true, {}, Promise.resolve(true)].entries()) {
      node.onRequest(`yes${index}`, () => value);
      assert.equal((await ask(lead, `yes${index}`)).status, "approved");
    }
    const noes = [
      [false, /returned false/],
      [Promise.resolve(false), /returned false/],
      [{ approved: false }, /did not approve/],
      [{ approve: false, reason: "too dear" }, /^too dear$/],
      [new Reject("too late"), /^too late$/],
      [Reject, /Reject/],
      [new Error("bad plan"), /the error bad plan/],
      [new Boolean(false), /Boolean: false/],
      [null, /returned null/],
      ["no", /returned 'no'/],
      [0, /returned 0/],
      [1, /returned 1/],
      [[false, "why"], /why/],
    ];
    for (const [index, [value, cause]] of noes.entries()) {
      node.onRequest(`no${index}`, () => value);
      const { status, reason } = await ask(lead, `no${index}`);
      assert.equal(status, "rejected", `${cause}`);
      assert.match(reason, cause);
    }
  });

  test("a shutdown hook that returns false keeps the agent", async (t) => {
    const { lead, join } = team(t);
    (await join({})).onRequest("shutdown", () => false);
    assert.equal((await ask(lead, "shutdown")).status, "rejected");
    assert.equal((await lead.listTeammates())[0].status, "idle");
  });

  test("an offer hook that returns a no declines quietly", async (t) => {
    const { lead, join } = team(t);
    const logged = t.mock.method(console, "error", () => {});
    const unwilling = await join({ work: () => "unwilling" }, { agentId: "unwilling", logLevel: "warn" });
    (await join({ work: () => "willing" })).onOffer(() => 0);
    for (const no of [false, new Decline("busy")]) {
      unwilling.onOffer(() => no);
      assert.equal(await lead.call("work", {}, { strategy: "pool" }), "willing");
    }
    assert.deepEqual(linesOf(logged), []);
  });

  test("an approval must fit the answer schema", async (t) => {
    const { lead, join } = team(t);
    const node = await join({});
    const { reqId, answerSchema } = await node.createRequest("refund", "lead", {}, { answerSchema: AMOUNT });
    assert.match(JSON.stringify(answerSchema), /amount/);
    for (const payload of [{ amount: 250 }, { amuont: 120 }])
      await assert.rejects(lead.respond(reqId, "approve", payload), InvalidPayloadError);
    assert.equal((await lead.respond(reqId, "approve", { amount: 120, reason: "half" })).status, "approved");
    assert((await node.submitPlan("Split it.")).askerEpoch > 0);
  });

  test("an approval node takes an answer schema", async (t) => {
    const { lead } = team(t);
    await lead.createTaskGraph({ nodes: [{ id: "a", approval: { to: "lead", answerSchema: AMOUNT } }] });
    await assert.rejects(lead.respond((await firstPending(lead)).reqId, "approve", { n: 1 }), InvalidPayloadError);
  });

  test("a hook's approval that is refused is logged with the cause", async (t) => {
    const { lead, join } = team(t);
    const logged = t.mock.method(console, "error", () => {});
    (await join({}, { logLevel: "warn" })).onRequest("refund", () => ({ amount: 250 }));
    const { reqId } = await lead.createRequest("refund", "worker", {}, { answerSchema: AMOUNT });
    assert.match(await waitFor(() => linesOf(logged)[0]), new RegExp(`WARN.*${reqId} stays pending.*amount`));
    assert.equal((await lead.getRequest(reqId)).status, "pending");
  });

  test("a gated call is edited by its approval, and told of a suggestion", async (t) => {
    const { lead, agent } = team(t);
    await agent()
      .skill({ name: "refund", requiresApproval: "lead" }, ({ amount }) => amount)
      .connect();
    const edited = lead.call("refund", { amount: 250 });
    const { reqId, edits } = await firstPending(lead);
    await lead.respond(reqId, "approve", { amount: 120 });
    assert.deepEqual([edits, await edited], ["payload", 120]);

    const rejected = lead.call("refund", { amount: 250 }).catch((error) => error);
    await lead.respond((await firstPending(lead)).reqId, "reject", { reason: "too much", suggestion: "try 120" });
    assert.equal((await rejected).details.suggestion, "try 120");
  });

  test("a handler's request is in its trace if it goes to the same hub and team", async (t) => {
    const { lead, join, options } = team(t);
    const clients = [
      { registryUrl: options.registryUrl.replace("127.0.0.1", "localhost") },
      { team: `${options.team}-b` },
      { registryUrl: (await startHub(t)).url },
    ].map((other) => new Orchestrator({ ...options, ...other, name: "helper" }));
    await join({ ask: () => Promise.all(clients.map((client) => client.submitPlan("Split it."))) });
    const requests = await lead.call("ask", {}, { traceId: TRACE });
    assert.deepEqual(
      requests.map(({ traceId }) => traceId === TRACE),
      [true, false, false],
    );
  });

  test("a task that outlives its handler asks on its own", async (t) => {
    const { lead, join } = team(t);
    const returned = gate();
    const node = await join({
      begin() {
        returned.then(() => node.createRequest("review", "lead"));
      },
    });
    await lead.call("begin", {}, { traceId: TRACE });
    returned.open();
    assert.notEqual((await firstPending(lead)).traceId, TRACE);
  });

  test("a hook is no part of the handler that takes its request in", async (t) => {
    const { lead, join } = team(t);
    const asked = gate();
    const answered = gate();
    let hasBegun = false;
    const node = await join({
      async work(_, context) {
        const { reqId } = await lead.createRequest("review", "worker");
        asked.open(reqId);
        while (!hasBegun && !context.cancelled) await Promise.resolve();
        await answered;
      },
    });
    node.onRequest("review", async () => {
      hasBegun = true;
      return { traceId: (await node.createRequest("review", "lead")).traceId };
    });
    const call = lead.call("work", {}, { traceId: TRACE });
    const { responsePayload } = await lead.waitForResponse(await asked);
    answered.open();
    await call;
    assert.notEqual(responsePayload.traceId, TRACE);
  });
});
