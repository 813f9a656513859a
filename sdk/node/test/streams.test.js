// A call's chunks, from its handler to its readers.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as reach from "agent-reach-sdk";
import { EventQueue } from "../dist/event-queue.js";
import { gate, onEachTransport, readAll, standing, start, startHub, teamOn, waitFor } from "./support.js";

const MIB = 1 << 20;
const QUICK_RETRY = { retryPolicy: { backoffBaseMs: 1 } };
const numbersUpTo = (count) => Array.from({ length: count }, (_, n) => n);

onEachTransport((team, transport) => {
  test("chunks cross unchanged, and can be read again from any id, or by a link", async (t) => {
    const { lead, join } = team(t);
    const values = [
      "a\n\0 财 🎉",
      "",
      null,
      0,
      false,
      { error: { code: "none" } },
      [2n ** 63n + 1n],
      "x".repeat(MIB - 2),
    ];
    let emitLate;
    await join({
      write(_, { emit }) {
        for (const value of values) emit(value);
        emitLate = emit;
        return "whole";
      },
    });
    const key = "order/17 ?#%";
    const events = await readAll(lead.stream("write", {}, { idempotencyKey: key }));
    emitLate("too late");
    const chunks = events.slice(0, -1);
    const expected = values.map((data, n) => ({
      type: "chunk",
      id: chunks[n].id,
      data,
      skill: "",
      idempotencyKey: "",
    }));
    assert.deepEqual(chunks, expected);

    const lastId = chunks.at(-1).id;
    for (const afterId of [undefined, chunks[4].id, lastId, lastId + 1]) {
      const again = await readAll(lead.watchCall(key, { afterId }));
      assert.equal(again.pop().result, "whole");
      const later = chunks.filter(({ id }) => id > (afterId ?? 0));
      assert.deepEqual(again, later);
    }
    await assert.rejects(readAll(lead.watchCall(key, { afterId: lastId + 2 })), reach.InvalidArgumentError);
    await assert.rejects(readAll(lead.watchCall(key, { after: 1 })), /did you mean `afterId`/);
    await assert.rejects(readAll(lead.watchCall("no such key")), reach.NotFoundError);

    const response = await fetch(await lead.watchUrl(key, { expiresInMs: 60_000 }));
    assert.equal((await response.text()).match(/^event: ?chunk$/gm).length, values.length);
    assert.equal(await lead.call("write"), "whole");
  });

  test("a step that runs again is reset, a replayed one adds nothing, and a failure ends the stream", async (t) => {
    const { lead, join } = team(t);
    await join({
      async write(_, { step, emit, usage, attempt }) {
        emit("title");
        await step("outer", () => step("first", () => emit(`first ${attempt}`)));
        await step("second", async () => {
          await null;
          emit(`second ${attempt}`);
          usage({ usd: 0.1 });
          if (attempt < 3) throw new Error("once more");
        });
        throw new reach.PermanentError("out of ink");
      },
    });
    const streams = [lead.stream("write", {}, { idempotencyKey: "k", ...QUICK_RETRY }), lead.watchCall("k")];
    for (const stream of streams) {
      const events = [];
      const read = async () => {
        for await (const event of stream) events.push(event);
      };
      await assert.rejects(read, { name: "HandlerFailedError", message: /out of ink/ });
      assert.deepEqual(standing(events), ["title", "first 1", "second 3"]);
      assert.deepEqual(Object.keys(events.find(({ type }) => type === "reset")), ["type", "id", "after"]);
    }
    assert.deepEqual((await lead.getCall("k")).usage, { usd: 0.3 });
  });

  test("`nested` adds the chunks of nested calls, and a watcher gets reports and can stop", async (t) => {
    const { lead, join } = team(t);
    const mayEnd = gate();
    let report;
    await join({
      async parent(_, { call, emit, progress }) {
        emit("own");
        await call("child");
        report = progress;
        await mayEnd;
      },
      child: (_, { emit }) => emit("the child's"),
    });
    const streaming = readAll(lead.stream("parent", {}, { idempotencyKey: "k", nested: true }));
    await waitFor(() => report);
    const controller = new AbortController();
    const watcher = lead.watchCall("k", { signal: controller.signal });
    assert.equal((await watcher.next()).value.data, "own");
    report("half", 7);
    assert.deepEqual((await watcher.next()).value, { type: "progress", note: "half", data: 7 });
    controller.abort(new Error("enough"));
    await assert.rejects(watcher.next(), /enough/);
    mayEnd.open();

    for (const events of [await streaming, await readAll(lead.watchCall("k", { nested: true }))]) {
      const chunks = events.filter(({ type }) => type === "chunk");
      const seen = chunks.map(({ data, skill, idempotencyKey }) => [data, skill, idempotencyKey !== ""]);
      assert.deepEqual(seen, [
        ["own", "", false],
        ["the child's", "child", true],
      ]);
    }
  });

  test("a reader that falls behind holds little, delays no other, and loses no chunk", async (t) => {
    const { lead, join, options } = team(t);
    const count = 96;
    await join({
      flood(_, { emit }) {
        for (const n of numbersUpTo(count)) emit(String(n).padEnd(MIB / 4));
      },
    });
    await lead.startCall("flood", {}, { idempotencyKey: "k" });
    // The second reader has the same client, and reads all while the first has taken one chunk.
    const script = `import { Orchestrator } from "agent-reach-sdk";
      const hub = new Orchestrator(${JSON.stringify(options)});
      function heldBytes() {
        // A buffer is freed only by the collection after the one that finds it unused.
        gc();
        gc();
        const { heapUsed, external } = process.memoryUsage();
        return heapUsed + external;
      }
      const slow = hub.watchCall("k");
      const numbers = [Number((await slow.next()).value.data)];
      const before = heldBytes();
      for await (const event of hub.watchCall("k"));
      const grown = heldBytes() - before;
      for await (const { type, data } of slow) if (type === "chunk") numbers.push(Number(data));
      console.log(JSON.stringify({ grown, numbers }));`;
    const reader = start(t, [process.execPath, "--expose-gc", "--input-type=module", "--eval", script]);
    assert.equal(await reader.exit, 0, reader.stderr);
    const { grown, numbers } = JSON.parse(reader.stdout);
    assert.deepEqual(numbers, numbersUpTo(count));
    assert(grown < 12 * MIB, `a reader of 24 MiB held ${grown / MIB} MiB`);
  });

  test("a hub that is killed causes no gap and no repeat, even for a reader that is behind", async (t) => {
    const hub = await startHub(t);
    const { lead, join } = teamOn(t, hub, transport);
    const hubIsDown = gate();
    await join({
      async write(_, { emit, usage, step }) {
        const write = (numbers) => {
          for (const n of numbers) {
            emit(String(n).padEnd(MIB / 32));
            usage({ usd: 0.01 });
          }
        };
        write(numbersUpTo(100));
        await step("rest", async () => {
          await hubIsDown;
          write(numbersUpTo(110).slice(100));
        });
      },
    });
    const behind = lead.stream("write", {}, { idempotencyKey: "k" });
    const first = await behind.next();
    const watched = [];
    for await (const event of lead.watchCall("k")) {
      watched.push(event);
      if (watched.length !== 100) continue;
      await hub.kill();
      hubIsDown.open();
      await hub.start();
    }
    for (const events of [watched, [first.value, ...(await readAll(behind))]]) {
      const { usage, attempts } = events.pop();
      assert.deepEqual([usage, attempts], [{ usd: 1.1 }, 1]);
      const numbers = events.map(({ data }) => Number(data));
      assert.deepEqual(numbers, numbersUpTo(110));
    }
  });
});

test("a full queue drops its oldest reports, and for chunks pauses each source until there is room", async () => {
  const calls = [];
  const sourceOf = (name) => ({ pause: () => calls.push(`pause ${name}`), resume: () => calls.push(`resume ${name}`) });
  const sources = [sourceOf("lost"), sourceOf("new")];
  const queue = new EventQueue();
  const text = "x".repeat(MIB);
  for (const id of numbersUpTo(6)) {
    const source = sources[id < 3 ? 0 : 1];
    queue.add({ type: "progress", id, note: text }, source);
    queue.add({ type: "chunk", id, data: [{ text }] }, source);
  }
  queue.end();
  assert.deepEqual(calls, ["pause lost", "pause new"]);
  const taken = [];
  for (let event = await queue.take(); event; event = await queue.take()) taken.push(event.type[0] + event.id);
  assert.equal(taken.join(" "), "c0 c1 p2 c2 p3 c3 p4 c4 p5 c5");
  assert.deepEqual(calls.slice(2), ["resume new"]);
});
