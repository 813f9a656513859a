// What is particular to durable handlers in Node. tests/conformance has the cases that every SDK must pass.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { getEventListeners, once } from "node:events";
import { test } from "node:test";
import * as reach from "agent-reach-sdk";
import { z } from "zod";
import { gate, onEachTransport, start, startHub, teamOn, waitFor } from "./support.js";

const QUICK_RETRY = { retryPolicy: { backoffBaseMs: 1 } };
const HOUR_MS = 3_600_000;

const reachState = (lead, key, state) => waitFor(async () => (await lead.getCall(key)).state === state);
async function resultOf(lead, key) {
  const call = await lead.getCall(key, { waitMs: 25_000 });
  assert.equal(call.state, "succeeded", call.error?.message);
  return call.result;
}

/** Runs `work` in two attempts of one call, and gives what each saw. A last step makes the hub keep any failure. */
async function liveAndReplayed({ lead, join }, work, otherSkills) {
  const seen = [];
  async function twice(_, context) {
    seen.push(await work(context).catch((error) => error));
    await context.step("go on", () => {});
    if (context.attempt === 1) throw new Error("once more");
  }
  await join({ twice, ...otherSkills });
  await lead.call("twice", {}, QUICK_RETRY);
  assert.equal(seen.length, 2);
  return seen;
}

onEachTransport((team) => {
  test("a step gives its result after the trip through JSON, parsed by `returns`, both times", async (t) => {
    let runs = 0;
    const value = () => ({ run: ++runs, at: new Date(5), id: 2n ** 63n + 1n, gone: undefined });
    const returns = z.object({ run: z.number(), at: z.coerce.date() });
    const seen = await liveAndReplayed(team(t), async ({ step }) => [
      await step("a/b#c%", value),
      await step("typed", value, { returns }),
      await step("nothing", () => {}),
    ]);
    const expected = [
      { run: 1, at: "1970-01-01T00:00:00.005Z", id: 2n ** 63n + 1n },
      { run: 2, at: new Date(5) },
      null,
    ];
    assert.deepEqual(seen, [expected, expected]);
  });

  test("a step's failure is the same both times", async (t) => {
    const failures = {
      plain: () => Promise.reject(new RangeError("too far", { cause: new Error("ECONNRESET") })),
      permanent: () => Promise.reject(new reach.PermanentError("no such city")),
      declined: () => Promise.reject(new reach.Decline("busy")),
      unwritable: () => new Map(),
      large: () => "x".repeat(17 << 20),
    };
    const [live, replayed] = await liveAndReplayed(team(t), async ({ step, call }) => {
      const errors = {};
      const all = { ...failures, nested: () => call("echo", 1, { to: "nobody" }) };
      for (const [name, code] of Object.entries(all)) errors[name] = await step(name, code).catch((error) => error);
      errors.unfit = await step("unfit", () => "7", { returns: z.number() }).catch((error) => error);
      return errors;
    });
    assert.deepEqual(replayed, live);
    for (const { plain, permanent, declined, unwritable, large, nested, unfit } of [live, replayed]) {
      assert(plain instanceof reach.StepError);
      assert.equal(plain.message, "the step `plain` failed: too far: ECONNRESET");
      assert.deepEqual([plain.step, plain.cause.name], ["plain", "RangeError"]);
      assert(nested.cause instanceof reach.NotFoundError);
      for (const error of [permanent, declined, unwritable, large, unfit])
        assert(error instanceof reach.PermanentError);
      assert.match(unwritable.message, /step `unwritable` cannot be written as JSON/);
      assert.match(large.message, /step `large` is \d+ bytes, larger than/);
      assert.match(unfit.message, /step `unfit` does not fit `returns`/);
    }
  });

  test("what no retry could mend fails the call at once", async (t) => {
    const { lead, join } = team(t);
    const cases = {
      twins: [(_, { step }) => Promise.all([1, 2].map((n) => step("page", () => n))), /put what differs/],
      nested: [(_, { step, call }) => step("outer", () => step("inner", () => call("x", 1, { to: "y" }))), /`inner`/],
      late: [(_, { sleep }) => sleep(0).then(() => Promise.reject(new reach.Decline("busy"))), /too late: busy/],
      stranger: [(_, { ask }) => ask("review", "nobody"), /nobody/],
    };
    await join(Object.fromEntries(Object.entries(cases).map(([name, [handler]]) => [name, handler])));
    for (const [name, [, message]] of Object.entries(cases)) {
      await assert.rejects(lead.call(name, {}, { idempotencyKey: name, ...QUICK_RETRY }), { message });
      assert.equal((await lead.getCall(name)).attempts, 1, name);
    }
  });

  test("a misused step fails its call with no retry", async (t) => {
    const { lead, join } = team(t);
    const misuses = {
      "needs a function": (step) => step("model", Promise.resolve()),
      "is unfinished": (step) => Promise.all([step("same", Date.now), step("same", Date.now)]),
      "1 to 256 bytes": (step) => step("outer", () => step("", Date.now)),
      "did you mean": (step) => step("model", Date.now, { return: z.number() }),
    };
    await join({ misuse: ({ fault }, { step }) => misuses[fault](step) });
    for (const fault of Object.keys(misuses)) {
      await assert.rejects(lead.call("misuse", { fault }, { idempotencyKey: fault, ...QUICK_RETRY }), RegExp(fault));
      assert.equal((await lead.getCall(fault)).attempts, 1);
    }
  });

  test("bad input is named, and harms neither the stream nor the journal", async (t) => {
    const { lead, join } = team(t);
    const huge = "x".repeat(40 << 20);
    await join({
      async bad(_, { step, sleep, ask, receive, race, call }) {
        await assert.rejects(step("é".repeat(129), Date.now), /1 to 256 bytes/);
        await assert.rejects(step("a", Promise.resolve()), /needs a function/);
        await assert.rejects(step("a", Date.now, { return: z.number() }), /did you mean `returns`/);
        await assert.rejects(step("a", Date.now, { returns: { type: "number" } }), /Standard Schema/);
        for (const ms of ["5", NaN, Infinity, new Date()]) await assert.rejects(sleep(ms), /number of milliseconds/);
        await assert.rejects(receive(1000), /options must be an object/);
        await assert.rejects(race([]), /list of functions/);
        await assert.rejects(ask("review", "lead", new Set()), /JSON cannot hold/);
        await assert.rejects(ask("review", "lead", huge), reach.LimitExceededError);
        await assert.rejects(call("bad", huge), reach.LimitExceededError);
        await assert.rejects(call(huge), reach.LimitExceededError);
        await sleep(-1.5);
      },
    });
    await lead.call("bad", {}, { idempotencyKey: "k", retryPolicy: { maxRetries: 0 } });
    const ids = (await lead.getJournal("k")).map(({ id }) => id);
    assert.deepEqual(ids, ["sleep#0"]);
  });

  test("parallel steps each keep their own key and their maker's asynchronous context", async (t) => {
    const storage = new AsyncLocalStorage();
    const [live, replayed] = await liveAndReplayed(team(t), async (context) => {
      const look = () => [storage.getStore(), context.idempotencyKey];
      const branch = (name) =>
        context.step(name, async () => {
          const inner = await context.step("inner", look);
          return [look(), inner];
        });
      const pairs = await Promise.all(["a", "b"].map((name) => storage.run(name, branch, name)));
      return [...pairs.flat(), look()];
    });
    assert.deepEqual(replayed, live);
    const stores = live.map(([store]) => store);
    assert.deepEqual(stores, ["a", "a", "b", "b", undefined]);
    assert.equal(new Set(live.map(([, key]) => key)).size, 5);
    assert.match(live[0][1], /^step-[0-9a-f]{32}$/);
  });

  test("a loop that races a receive against a sleep loses no message", async (t) => {
    const { lead, join } = team(t);
    let ticks = 0;
    async function collect(_, { race, receive, sleep }) {
      const messages = [];
      while (messages.length < 10) {
        const message = await race([() => receive(), () => sleep(3)]);
        if (message === undefined) ticks++;
        else messages.push(message);
      }
      return messages;
    }
    await join({ collect });
    const { idempotencyKey } = await lead.startCall("collect");
    for (let n = 0; n < 10; n++) {
      const ticksBefore = ticks;
      await waitFor(() => ticks > ticksBefore);
      await lead.sendToCall(idempotencyKey, n);
    }
    assert.deepEqual(await resultOf(lead, idempotencyKey), [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]);
  });

  test("a signal stops a wait, and a step with all that is inside it", async (t) => {
    const { lead, join } = team(t);
    await join({
      async impatient(_, context) {
        const controller = new AbortController();
        const { signal } = controller;
        const inside = gate();
        const waitInside = () => {
          inside.open(context.signal);
          return context.receive();
        };
        const waits = [context.sleep(HOUR_MS, { signal }), context.step("s", waitInside, { signal })];
        const stepSignal = await inside;
        controller.abort(new Error("enough"));
        const reasons = (await Promise.allSettled(waits)).map(({ reason }) => reason.message);
        await context.step("s", () => "the name is free again");
        return [...reasons, stepSignal.aborted, context.signal.aborted];
      },
    });
    assert.deepEqual(await lead.call("impatient"), ["enough", "enough", true, false]);
  });

  test("an unloaded handler runs no `catch` and no `finally`, and leaves no listener", async (t) => {
    const { lead, agent } = team(t);
    const events = [];
    const { signal } = new AbortController();
    async function review(_, { ask, onUnload }) {
      onUnload(() => events.push("unloaded"));
      try {
        return await ask("review", "lead", { pages: 3 }, { signal });
      } catch {
        events.push("catch");
      } finally {
        events.push("finally");
      }
    }
    await agent({ suspendAfterMs: HOUR_MS }).skill({ name: "review", suspendAfterMs: 1 }, review).connect();
    const { idempotencyKey } = await lead.startCall("review");
    await reachState(lead, idempotencyKey, "suspended");
    assert.match((await lead.getCall(idempotencyKey)).reason, /\S/);
    assert.deepEqual(events, ["unloaded"]);
    assert.equal(getEventListeners(signal, "abort").length, 1, "only the listener that all entries share");

    const [request] = await lead.getPending();
    assert.equal((await lead.respond(request.reqId, "approve", { note: "fine" })).approved, true);
    const { approved, reqType, responsePayload } = await resultOf(lead, idempotencyKey);
    assert.deepEqual([approved, reqType, responsePayload], [true, "review", { note: "fine" }]);
    assert.deepEqual(events, ["unloaded", "finally"]);
  });

  test("the memory of unloaded handlers is collected", async (t) => {
    const { lead, options } = team(t);
    const script = `import { AgentNode } from "agent-reach-sdk";
      const node = new AgentNode(${JSON.stringify({ ...options, agentId: "worker" })});
      const references = [];
      const { signal } = new AbortController();
      node.skill("nap", async (_, context) => {
        const held = { context };
        references.push(new WeakRef(held));
        const nap = () => context.race([() => context.sleep(${HOUR_MS}, { signal }), () => context.receive()]);
        await context.step("nap", nap, { signal });
        return Object.keys(held);
      });
      node.skill("count", () => {
        gc();
        return { made: references.length, alive: references.filter((each) => each.deref()).length };
      });
      await node.serve();`;
    await start(t, [process.execPath, "--expose-gc", "--input-type=module", "--eval", script]).logged(/registered/);
    const calls = await Promise.all(Array.from({ length: 20 }, () => lead.startCall("nap")));
    for (const { idempotencyKey } of calls) await reachState(lead, idempotencyKey, "suspended");
    assert.deepEqual(await lead.call("count"), { made: 20, alive: 0 });
  });

  test("a drain lets a step end, starts no other, and spends no retry", async (t) => {
    const { lead, join } = team(t);
    const started = gate();
    const mayEnd = gate();
    const worker = (name) => async (_, context) => {
      const first = await context.step("first", () => {
        started.open();
        return mayEnd.then(() => name);
      });
      return [first, await context.step("second", () => name)];
    };
    const old = await join({ work: worker("old") }, { agentId: "old" });
    const call = lead.call("work", {}, { retryPolicy: { maxRetries: 0 } });
    await started;
    await join({ work: worker("new") }, { agentId: "new" });
    const shutdown = old.shutdown();
    mayEnd.open();
    assert.deepEqual(await call, ["old", "new"]);
    await shutdown;
  });

  test("a cancel fails the open entries and all later ones, but waits for a step's code", async (t) => {
    const { lead, join } = team(t);
    const started = gate();
    const ended = gate();
    const events = [];
    await join({
      async work(_, { step, sleep, signal }) {
        const slow = step("slow", async () => {
          started.open();
          await once(signal, "abort");
          await nap.catch(() => events.push("sleep"));
          events.push("code");
        });
        const nap = sleep(HOUR_MS);
        await slow.catch((error) => events.push(error.code));
        await step("late", () => events.push("late")).catch((error) => events.push(error.code));
        ended.open();
      },
    });
    const { idempotencyKey } = await lead.startCall("work");
    await started;
    await lead.cancelCall(idempotencyKey);
    await ended;
    assert.deepEqual(events, ["sleep", "code", "CANCELLED", "CANCELLED"]);
  });

  test("a task that outlives its handler gets the outcome of a nested call, which runs once", async (t) => {
    const { lead, join } = team(t);
    const started = gate();
    const mayEnd = gate();
    let runs = 0;
    let outliving;
    await join({
      parent(_, { call }) {
        outliving = call("child");
        return started;
      },
      child() {
        runs++;
        started.open();
        return mayEnd;
      },
    });
    await lead.call("parent");
    mayEnd.open("late");
    assert.equal(await outliving, "late");
    assert.equal(runs, 1);
  });

  test("a changed mind gives `DivergedError`", async (t) => {
    const { lead, agent } = team(t);
    async function support(_, { call, attempt }) {
      const refund = await call("refund", { amount: attempt }).catch((error) => error);
      if (attempt === 1) throw new Error("once more");
      return refund instanceof reach.DivergedError;
    }
    await agent()
      .skill("support", support)
      .skill({ name: "refund", delivery: "at_most_once" }, () => "done")
      .connect();
    assert.equal(await lead.call("support", {}, QUICK_RETRY), true);
  });

  test("a journal of several pages is replayed and read whole, and unreceived messages are listed", async (t) => {
    const { lead, join } = team(t);
    let runs = 0;
    await join({
      async many(_, { step, receive, attempt }) {
        await Promise.all(Array.from({ length: 2500 }, (_, n) => step(`n${n}`, () => ++runs)));
        if (attempt === 1) throw new Error("once more");
        await mayReceive;
        return receive();
      },
    });
    const mayReceive = gate();
    const { idempotencyKey } = await lead.startCall("many", {}, QUICK_RETRY);
    for (const text of ["one", "two"]) await lead.sendToCall(idempotencyKey, text, { idempotencyKey: text });
    assert.equal((await lead.sendToCall(idempotencyKey, "two", { idempotencyKey: "two" })).deduplicated, true);
    mayReceive.open();
    assert.equal(await resultOf(lead, idempotencyKey), "one");
    assert.equal(runs, 2500);
    assert.equal((await lead.getJournal(idempotencyKey)).length, 2501);
    assert.deepEqual((await lead.getCall(idempotencyKey)).unreceived, ["two"]);
  });
});

test("open entries are sent again after the hub restarts", { timeout: 120_000 }, async (t) => {
  const hub = await startHub(t);
  const { lead, join } = teamOn(t, hub, "grpc");
  const started = gate();
  const mayEnd = gate();
  let runs = 0;
  const slow = () => {
    started.open();
    return mayEnd.then(() => ++runs);
  };
  await join({ work: (_, { step, receive }) => Promise.all([receive(), step("slow", slow)]) });
  const { idempotencyKey } = await lead.startCall("work");
  await started;
  await hub.kill();
  mayEnd.open();
  await hub.start();
  await lead.sendToCall(idempotencyKey, "hello");
  assert.deepEqual(await resultOf(lead, idempotencyKey), ["hello", 1]);
});
