import assert from "node:assert/strict";
import { test } from "node:test";
import { AlreadyResolvedError, Reject, RequestStatus } from "agent-reach-sdk";
import { gate, onEachTransport, waitFor } from "./support.js";

onEachTransport((team) => {
  test("a plan is rejected, revised and approved", async (t) => {
    const { lead, join } = team(t);
    const coder = await join({}, { agentId: "coder" });
    const plan = await coder.submitPlan({ summary: "rewrite it all", risk: "high" });
    assert.deepEqual(
      [plan.reqType, plan.fromAgent, plan.toAgent, plan.status],
      ["plan", "coder", "lead", RequestStatus.PENDING],
    );
    assert.deepEqual(
      (await lead.getPending()).map(({ payload }) => payload.risk_level),
      ["high"],
    );
    assert((await lead.pendingRequestsBlock()).includes(`[${plan.reqId}] type=plan from=coder`));

    const answer = coder.waitForResponse(plan.reqId);
    await lead.respond(plan.reqId, "reject", { reason: "too much", suggestion: "one file" });
    assert.deepEqual((await answer).responsePayload, { reason: "too much", suggestion: "one file" });
    await assert.rejects(lead.respond(plan.reqId, "approve"), AlreadyResolvedError);

    const revised = await coder.submitPlan("one file", { revises: plan.reqId });
    await lead.respond(revised.reqId, "approve");
    const { status, revises } = await coder.getRequest(revised.reqId);
    assert.deepEqual([status, revises], ["approved", plan.reqId]);
  });

  test("a hook approves by returning, and never by failing", async (t) => {
    const { lead, agent } = team(t);
    const hooks = {
      yes: [() => {}, "approved", {}],
      noted: [async ({ payload }) => ({ seen: payload.n }), "approved", { seen: 1 }],
      no: [() => Promise.reject(new Reject("late", { days: 2 })), "rejected", { reason: "late", days: 2 }],
      buggy: [() => assert.fail("oops"), "rejected", { reason: "the hook failed: oops" }],
    };
    const node = agent();
    for (const [type, [hook]] of Object.entries(hooks)) node.onRequest(type, hook);
    await node.connect();
    const unhooked = await lead.createRequest("other", "worker");
    for (const [type, [, status, payload]] of Object.entries(hooks)) {
      const answered = await lead.waitForResponse((await lead.createRequest(type, "worker", { n: 1 })).reqId);
      assert.deepEqual([answered.status, answered.responsePayload], [status, payload]);
    }
    assert.equal((await lead.cancelRequest(unhooked.reqId)).status, "cancelled");
  });

  test("an agent that agrees to stop drains, cleans up, approves and leaves, in that order", async (t) => {
    const { lead, agent } = team(t);
    const started = gate();
    const done = gate();
    const steps = [];
    const node = agent()
      .skill("write", async () => {
        started.open();
        steps.push(await done);
      })
      .onRequest("shutdown", ({ payload }) => {
        steps.push(payload.reason);
      })
      .onShutdown(async () =>
        steps.push((await node.getPending()).length, (await node.sendMessage("lead", "bye")).receipts.length),
      );
    const serving = node.serve();
    await node.connect();
    const call = lead.call("write");
    await started;
    const requests = [await lead.requestShutdown("worker", { reason: "asked" })];
    const status = async () => (await lead.listTeammates())[0].status;
    await waitFor(async () => (await status()) === "draining");
    requests.push(await lead.requestShutdown("worker", { reason: "asked again" }));
    done.open("written");
    await Promise.all([call, serving]);
    assert.deepEqual(steps, ["asked", "written", 2, 1]);
    for (const { reqId } of requests) assert.equal((await lead.getRequest(reqId)).status, "approved");
    await waitFor(async () => (await status()) === "shutdown");
  });

  test("a shutdown that is withdrawn while its hook decides stops nothing", async (t) => {
    const { lead, agent } = team(t);
    const logged = t.mock.method(console, "error", () => {});
    const node = agent({ logLevel: "info" }).onRequest("shutdown", async ({ reqId }) => {
      await lead.cancelRequest(reqId);
    });
    await node.connect();
    await lead.requestShutdown("worker");
    await waitFor(() => logged.mock.calls.some((call) => /no longer stands/.test(call.arguments[0])));
    assert.equal((await lead.listTeammates())[0].status, "idle");
  });

  test("a message stays until it is acknowledged", async (t) => {
    const { lead, join } = team(t);
    const node = await join({});
    await assert.rejects(lead.sendMessage("wroker", "hi"), { code: "NOT_FOUND", message: /`worker`/ });
    const waiting = node.readInbox({ waitMs: 60_000, ack: false });
    await lead.sendMessage("worker", { id: 2n ** 60n });
    assert.deepEqual((await waiting)[0].content, { id: 2n ** 60n });
    await lead.broadcast("all");
    assert.deepEqual(
      (await node.readInbox()).map(({ type }) => type),
      ["message", "broadcast"],
    );
    assert.deepEqual(await node.readInbox({ waitMs: 20 }), []);
  });

  test("team tools come in both formats, and a mistake with one is text for the model", async (t) => {
    const { lead, join } = team(t);
    const node = await join({});
    const anthropic = await lead.teamTools();
    const openai = await lead.teamTools("openai");
    assert(anthropic.some(({ name }) => name === "send_message"));
    assert.deepEqual(
      openai,
      anthropic.map(({ input_schema, ...rest }) => ({
        type: "function",
        function: { ...rest, parameters: input_schema },
      })),
    );
    await lead.dispatchTool("send_message", { to: "worker", content: "one" });
    await lead.dispatchTool("send_message", '{"to": "worker", "content": "two"}');
    assert.deepEqual(
      (await node.readInbox()).map(({ content }) => content),
      ["one", "two"],
    );
    assert.match(await lead.dispatchTool("send_mesage", {}), /send_message/);
    assert.match(await lead.dispatchTool("send_message", "{to"), /not JSON/);
  });
});
