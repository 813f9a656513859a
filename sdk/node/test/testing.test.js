// The test kit, which needs no hub.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import * as reach from "agent-reach-sdk";
import { run } from "agent-reach-sdk/testing";
import { z } from "zod";
import { Output } from "../dist/output.js";

const DAY_MS = 86_400_000;
const echo = (payload) => payload;
const refund = reach.skill({ name: "refund", delivery: "at_most_once" }, echo);

test("a handler runs with its skills, answers and messages, and survives a crash after each entry", async () => {
  const refunds = [];
  async function support({ order }, context) {
    const amount = await context.step("model", () => 1 + Math.random());
    const answerSchema = { amount: { type: "number" } };
    const answer = await context.ask("refund", "finance", { amount }, { answerSchema });
    await context.sleep(30 * DAY_MS);
    const done = await context.call("refund", { order, amount: answer.responsePayload.amount });
    return [done, await context.receive()];
  }
  const { result, journal, unreceived, crashes } = await run(
    support,
    { order: 7 },
    {
      skills: { refund: (payload) => refunds.push(payload) && payload },
      answers: { refund: () => ({ amount: 5 }) },
      messages: ["thanks", "bye"],
      crashEverywhere: true,
    },
  );
  assert.deepEqual(result, [{ order: 7, amount: 5 }, "thanks"]);
  const entries = journal.map(({ kind, name, state }) => `${kind} ${name} ${state}`);
  const expected = ["step model", "ask refund", "sleep ", "call refund", "receive "];
  assert.deepEqual(
    entries,
    expected.map((entry) => `${entry} succeeded`),
  );
  assert.deepEqual([unreceived, crashes, refunds.length], [["bye"], 5, 6]);
});

test("`crashEverywhere` catches each way in which a handler fails to replay", async () => {
  const hasRun = new Set();
  const cases = [
    [(_, { step }) => step(`charge ${randomUUID()}`, () => 1), /the step `charge .*` is never replayed, and `charge/],
    [(_, { step, attempt }) => attempt === 1 && step("charge", () => 1), /the step `charge` is never replayed;/],
    [(_, { call }) => call("echo", 1, { idempotencyKey: randomUUID() }), /the call `echo` runs again/],
    [(_, { step }) => step(randomUUID(), () => step("charge", () => 1)), /the step `\S+` is never replayed/],
    [
      (_, { step, attempt }) =>
        attempt === 1 ? step("charge", () => 1) : step("again", () => step("charge", () => 1)),
      /the step `charge` runs again/,
    ],
    [(_, { call, attempt }) => call("echo", { attempt }), /`echo` diverges.*{"attempt":1}.*{"attempt":2}/],
    [(_, { step, call }) => step("pay", () => call("echo", randomUUID())), /`echo` diverges/],
    [(_, { call }) => call("refund", randomUUID()).catch(() => {}), /`refund` diverges/],
    [(_, { ask }) => ask("review", "lead", randomUUID()), /the ask `review` is made again/],
    [
      async (_, { step, idempotencyKey }) => {
        assert(!hasRun.has(idempotencyKey), "it is not the first time");
        hasRun.add(idempotencyKey);
        await step("a", () => 1);
      },
      /after a crash that followed `step:a#0`, the step `a` is never replayed/,
    ],
    [
      async (_, { step }) => {
        let seen;
        await step("look", () => {
          seen = "set inside";
        });
        return seen.length;
      },
      /the handler fails: Cannot read properties of undefined/,
    ],
  ];
  const options = { skills: { echo, refund }, answers: { review: () => true } };
  for (const [handler, message] of cases) {
    await run(handler, {}, options);
    await assert.rejects(run(handler, {}, { ...options, crashEverywhere: true }), { name: "ReplayError", message });
  }
});

test("`crashEverywhere` finds no fault with parallel guarded calls, caught failures or cancelled steps", async () => {
  async function handler(_, { step, call, race, sleep, receive }) {
    await Promise.all([1, 2, 3].map((amount) => call("refund", { amount })));
    await step("flaky", () => Promise.reject(new Error("down"))).catch(() => {});
    await call("broken").catch(() => {});
    const slow = () => step("slow", () => step("inner", randomUUID).then(() => receive()));
    return race([slow, () => sleep(DAY_MS).then(() => "late")]);
  }
  const skills = { refund, broken: () => Promise.reject(new Error("down")) };
  const { result, crashes } = await run(handler, {}, { skills, crashEverywhere: true });
  assert.deepEqual([result, crashes], ["late", 7]);
});

test("sleeps and timeouts end in the order of their times", async () => {
  async function handler(_, { sleep, receive }) {
    const order = [];
    await Promise.all([
      sleep(3 * DAY_MS).then(() => order.push("three days")),
      receive({ timeoutMs: 2 * DAY_MS }).then((message) => order.push(message)),
      sleep(DAY_MS).then(() => sleep(3 * DAY_MS).then(() => order.push("four days"))),
    ]);
    return order;
  }
  assert.deepEqual((await run(handler, {}, { crashEverywhere: true })).result, [null, "three days", "four days"]);
});

test("schemas of every form are checked, and their defaults filled in", async () => {
  const schemas = [
    z.object({ url: z.string(), pages: z.int().default(5) }),
    { type: "object", properties: { url: { type: "string" }, pages: { default: 5 } }, required: ["url"] },
    { url: { type: "string", required: true }, pages: { type: "integer", default: 5 } },
  ];
  for (const schema of schemas) {
    const fetchPages = reach.skill({ name: "fetch", inputSchema: schema }, echo);
    assert.deepEqual((await run(fetchPages, { url: "a" })).result, { url: "a", pages: 5 });
    await assert.rejects(run(fetchPages, {}), { code: "INVALID_PAYLOAD", message: /url/ });
    const caller = (_, { call }) => call("fetch", { url: 7 });
    await assert.rejects(run(caller, {}, { skills: { fetch: fetchPages } }), reach.InvalidPayloadError);
    await assert.rejects(run(reach.skill({ name: "a", outputSchema: schema }, echo)), reach.InvalidResultError);
  }
});

test("a rejection is a value, and a handler's own error is thrown", async () => {
  const asker = async (_, { ask }) => {
    const { approved, reason } = await ask("review", "lead");
    return [approved, reason];
  };
  const answers = { review: () => new reach.Reject("too long") };
  assert.deepEqual((await run(asker, {}, { answers })).result, [false, "too long"]);
  const failing = (_, { step }) => step("model", () => Promise.reject(new Error("down")));
  await assert.rejects(run(failing), reach.StepError);
});

test("what a test has left out is named, even if the handler catches everything", async () => {
  const careless = (work) => (_, context) => work(context).catch(() => "caught");
  await assert.rejects(run(careless(({ call }) => call("refund"))), /`refund`, which is not in `skills`/);
  await assert.rejects(run(careless(({ ask }) => ask("review", "lead"))), /`review`, which is not in `answers`/);
  await assert.rejects(run(careless(({ receive }) => receive())), /`messages` has no more/);
  const strict = careless(({ ask }) => ask("review", "lead", {}, { answerSchema: { amount: { type: "number" } } }));
  await assert.rejects(
    run(strict, {}, { answers: { review: () => ({ amuont: 1 }) } }),
    /does not fit its answerSchema/,
  );
  await assert.rejects(run(echo, {}, { crash_everywhere: true }), /did you mean `crashEverywhere`/);
});

test("a step's result may be nested as deep as a hub allows", async () => {
  const tree = (levels) => (levels === 1 ? {} : [tree(levels - 1)]);
  const nest = async ({ levels }, { step }) => (await step("tree", () => tree(levels))).length;
  assert.equal((await run(nest, { levels: 100 })).result, 1);
  await assert.rejects(run(nest, { levels: 101 }), { name: "PermanentError", message: /`tree`.*more than 100 levels/ });
});

test("the outcome has the handler's chunks, and exact sums of its usage and that of its nested calls", async () => {
  async function write(_, { step, call, emit, usage }) {
    emit("a");
    await step("model", () => {
      emit({ b: 2n ** 63n });
      usage({ usd: 0.1, tokens: 2n ** 53n, unknown: undefined });
    });
    await call("check");
  }
  function check(_, { emit, usage }) {
    emit("its own");
    usage({ usd: 0.2, tokens: 1, dust: 1e-7 });
  }
  const { chunks, usage } = await run(write, {}, { skills: { check }, crashEverywhere: true });
  assert.deepEqual(chunks, ["a", { b: 2n ** 63n }]);
  assert.deepEqual(usage, { usd: 0.3, tokens: 2n ** 53n + 1n, dust: 1e-7 });
});

test("output that breaks a rule is a permanent error that names the cause, and is not counted", async () => {
  const MIB = 1 << 20;
  const manyNames = Object.fromEntries(Array.from({ length: 65 }, (_, n) => [`n${n}`, 1]));
  const { chunks, usage } = await run((_, { emit, usage }) => {
    const faults = [
      [() => emit(new Map()), /chunk cannot be written as JSON.*Map/],
      [() => emit("é".repeat(MIB / 2)), /1048578 bytes is larger than 1 MiB/],
      [() => usage(5), /needs an object of amounts/],
      [() => usage({ good: 1, usd: -1 }), /`usd` is -1;/],
      [() => usage({ usd: NaN }), /`usd` is NaN;/],
      [() => usage({ usd: Infinity }), /`usd` is Infinity;/],
      [() => usage({ usd: 10n ** 18n }), /below 10\^18/],
      [() => usage({ usd: "5" }), /`usd` is of type string;/],
      [() => usage({ usd: null }), /`usd` is null;/],
      [() => usage({ "": 1 }), /1 to 64 bytes/],
      [() => usage({ ["é".repeat(33)]: 1 }), /1 to 64 bytes/],
      [() => usage(manyNames), /at most 64 names, and this has 65/],
    ];
    for (const ms of ["5", NaN, undefined, DAY_MS + 1]) faults.push([() => new reach.RetryAfter(ms), /at most a day/]);
    for (const [fault, message] of faults) assert.throws(fault, { name: "PermanentError", message });
  });
  assert.deepEqual([chunks, usage], [[], {}]);
});

test("an attempt may emit 1,000,000 chunks, and 256 MiB of them", () => {
  const cases = [
    [0, 1_000_000, /1,000,000 chunks/],
    ["x".repeat((1 << 20) - 2), 256, /256 MiB/],
  ];
  for (const [data, most, message] of cases) {
    const output = new Output({ sendOutput() {} });
    for (let count = 0; count < most; count++) output.emit(data, "");
    assert.throws(() => output.emit(0, ""), { name: "PermanentError", message });
  }
});

test("a payload needs the field by which its skill is limited", async () => {
  for (const limits of [{ concurrency: { limit: 1, by: "user" } }, { rate: { limit: 1, by: "user" } }]) {
    const limited = reach.skill({ name: "limited", ...limits }, echo);
    await assert.rejects(run(limited, { user: null }), { code: "INVALID_PAYLOAD", message: /has no `user`/ });
    assert.deepEqual((await run(limited, { user: 0 })).result, { user: 0 });
  }
});
