// Random handlers with parallel branches and races. Whatever an attempt saw, the next must see again in that order.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { run } from "agent-reach-sdk/testing";
import { onEachTransport } from "./support.js";

/** Gives a function that draws whole numbers below a bound. It is a Lehmer generator. */
function seeded(seed) {
  let state = seed * 7919 + 1;
  return (bound) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % bound;
  };
}

function makeProgram(draw, depth, name = "p") {
  const leaves = ["step", "step", "failing", "call", "sleep", "receive"];
  const kind = depth === 0 ? leaves[draw(leaves.length)] : ["all", "race", "sequence", "sequence"][draw(4)];
  const parts = Array.from({ length: depth === 0 ? 0 : 2 + draw(2) }, (_, n) =>
    makeProgram(draw, draw(3) === 0 ? 0 : depth - 1, `${name}.${n}`),
  );
  return { kind, name, parts };
}

/** `draw` decides how long the work takes, and goes on from one attempt to the next. `seen` gets each outcome. */
function perform(program, context, draw, seen) {
  const dawdle = async () => {
    for (let turns = draw(12); turns > 0; turns--) await nextTurn();
    return draw(1_000_000);
  };
  const fail = async () => Promise.reject(new Error(`failure ${await dawdle()}`));
  const actions = {
    step: ({ name }) => context.step(name, dawdle),
    failing: ({ name }) => context.step(name, fail).catch((error) => error.cause?.message ?? Promise.reject(error)),
    call: ({ name }) => context.call("work", { name }),
    sleep: () => context.sleep(2),
    receive: () => context.receive({ timeoutMs: 2 }),
    all: ({ parts }) => Promise.all(parts.map(visit)),
    race: ({ parts }) => context.race(parts.map((part) => () => visit(part))),
    async sequence({ parts }) {
      for (const part of parts) await visit(part);
    },
  };
  async function visit(part) {
    const value = await actions[part.kind](part);
    seen.push([part.name, value]);
    return value;
  }
  return visit(program);
}

const MESSAGES = ["a", "b", "c"];

test("after a crash anywhere, a replay gives the outcomes in their first order", async () => {
  let comparedCount = 0;
  for (let seed = 1; seed <= 150; seed++) {
    const draw = seeded(seed);
    const program = makeProgram(draw, 3);
    const seenByCall = new Map();
    async function handler(_, context) {
      const seen = [];
      const attempts = seenByCall.get(context.idempotencyKey) ?? [];
      seenByCall.set(context.idempotencyKey, [...attempts, seen]);
      await perform(program, context, draw, seen);
    }
    const options = { skills: { work: () => draw(1_000_000) }, messages: MESSAGES, crashEverywhere: true };
    await run(handler, {}, options).catch((error) => assert.fail(`seed ${seed}: ${error.stack}`));
    for (const [before, after] of seenByCall.values()) {
      if (!after) continue;
      // A failure that the handler had not yet acted on is tried afresh, so from there the attempts may differ.
      const firstFailure = before.findIndex(([, value]) => `${value}`.includes("failure"));
      const settled = firstFailure === -1 ? before : before.slice(0, firstFailure);
      assert.deepEqual(after.slice(0, settled.length), settled, `seed ${seed}`);
      comparedCount += settled.length;
    }
  }
  assert(comparedCount > 1000, `only ${comparedCount} outcomes were compared`);
});

onEachTransport((team) => {
  test("a hub's replay gives every outcome in its first order, and each message once", async (t) => {
    const { lead, join } = team(t);
    const seenBySeed = new Map();
    const timing = seeded(0);
    async function twice({ seed }, context) {
      const seen = [];
      await perform(makeProgram(seeded(seed), 3), context, timing, seen);
      await context.step("go on", () => {});
      seenBySeed.set(seed, [...(seenBySeed.get(seed) ?? []), seen]);
      if (context.attempt === 1) throw new Error("once more");
    }
    await join({ twice, work: () => timing(1_000_000) }, { maxTaskConcurrency: 2 });
    const check = async (seed) => {
      const { idempotencyKey } = await lead.startCall("twice", { seed }, { retryPolicy: { backoffBaseMs: 1 } });
      const sent = [];
      for (const message of MESSAGES) {
        const refusal = await lead.sendToCall(idempotencyKey, message).then(
          () => sent.push(message) && undefined,
          (error) => error.code,
        );
        assert([undefined, "ALREADY_RESOLVED"].includes(refusal), refusal);
      }
      const { state, error, unreceived } = await lead.getCall(idempotencyKey, { waitMs: 25_000 });
      assert.equal(state, "succeeded", `seed ${seed}: ${error?.message}`);
      const [live, replayed] = seenBySeed.get(seed);
      assert.deepEqual(replayed, live, `seed ${seed}`);
      const journal = await lead.getJournal(idempotencyKey);
      const taken = journal.filter(({ kind, result }) => kind === "receive" && result).map(({ result }) => result);
      assert.deepEqual([...taken, ...unreceived].sort(), sent, `seed ${seed}`);
    };
    for (let first = 1; first <= 60; first += 6) await Promise.all([0, 1, 2, 3, 4, 5].map((n) => check(first + n)));
  });
});
