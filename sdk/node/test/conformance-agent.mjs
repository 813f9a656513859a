// The agent that tests/conformance drives. Its README says what each skill and hook does.
import { randomUUID } from "node:crypto";
import { existsSync, writeSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { AgentNode, Decline, PermanentError, ReachError, Reject, RetryAfter } from "agent-reach-sdk";

const config = process.argv[2];
const exists = (name) => existsSync(join(dirname(config), name));
const print = (event, fields) => writeSync(1, JSON.stringify({ event, ...fields }) + "\n");

/** Gives a stream's reports, the data of the chunks that stand, and its result. */
async function readToEnd(events) {
  const progress = [];
  let chunks = [];
  for await (const event of events) {
    if (event.type === "progress") progress.push({ note: event.note, data: event.data });
    if (event.type === "chunk") chunks.push(event);
    if (event.type === "reset") chunks = chunks.filter(({ id }) => id <= event.after);
    if (event.type === "result") return { progress, chunks: chunks.map(({ data }) => data), result: event.result };
  }
}

const operations = {
  call: async (node, { intent, payload, key, to, bytes, labels, budget }) => ({
    result: await node.call(intent, bytes ? "x".repeat(bytes) : payload, { idempotencyKey: key, to, labels, budget }),
  }),
  stream: (node, { intent, payload, nested }) => readToEnd(node.stream(intent, payload, { nested })),
  async watch(node, { key, nested }) {
    const { chunks, result } = await readToEnd(node.watchCall(key, { nested }));
    return { chunks, result };
  },
  watch_url: async (node, { key }) => ({ url: await node.watchUrl(key) }),
  async calls(node, { skill, labels }) {
    const calls = await node.listCalls({ skill, labels });
    return { keys: calls.map(({ idempotencyKey }) => idempotencyKey) };
  },
  async usage(node, { by }) {
    const { groups } = await node.getUsage({ by });
    return { groups: Object.fromEntries(groups.map(({ name, usage }) => [name, usage])) };
  },
  async graph(node, { nodes }) {
    const { taskId } = await node.createTaskGraph({ nodes });
    return { outputs: (await node.waitForCompletion(taskId)).outputs };
  },
  async plan(node, { plan }) {
    const { status, responsePayload } = await node.waitForResponse((await node.submitPlan(plan)).reqId);
    return { status, response_payload: responsePayload };
  },
  send: (node, { to, content }) => node.sendMessage(to, content).then(() => ({})),
  inbox: async (node, { wait_ms }) => ({
    contents: (await node.readInbox({ waitMs: wait_ms })).map(({ content }) => content),
  }),
  pending: async (node) => ({ block: await node.pendingRequestsBlock() }),
  tool: async (node, { name, input }) => ({ text: await node.dispatchTool(name, input) }),
  tools: async (node, { format }) => ({ tools: await node.teamTools(format) }),
  async start(node, { intent, payload, key, labels, budget }) {
    const { idempotencyKey, state } = await node.startCall(intent, payload, { idempotencyKey: key, labels, budget });
    return { idempotency_key: idempotencyKey, state };
  },
  send_to_call: (node, { key, data }) => node.sendToCall(key, data).then(() => ({})),
  async journal(node, { key }) {
    const entries = await node.getJournal(key);
    return {
      entries: entries.map(({ kind, name, state, attempt, result }) => ({ kind, name, state, attempt, result })),
    };
  },
};

function fail({ kind = "plain", message }) {
  if (kind === "unwritable") return { value: NaN };
  throw new { plain: Error, permanent: PermanentError, decline: Decline }[kind](message);
}

const isSpared = ({ unless }) => unless && exists(unless);

/** Node cannot stop code that is running, so this wait is made never to end once its handler has been unloaded. */
function waitForFile(name, context) {
  return new Promise((resolve) => {
    const look = () => {
      if (!exists(name) && !context.cancelled) return;
      clearInterval(timer);
      resolve(null);
    };
    const timer = setInterval(look, 10);
    context.onUnload(() => clearInterval(timer));
    look();
  });
}

const scriptOperations = {
  step: (op, context) =>
    context.step(op.name, async () => {
      print("step", { name: op.name, key: context.idempotencyKey });
      if (op.until) await waitForFile(op.until, context);
      context.signal.throwIfAborted();
      const values = await doInTurn(op.ops ?? [], context);
      if (op.kind && !isSpared(op)) return fail(op);
      return op.bytes ? "x".repeat(op.bytes) : { nonce: randomUUID(), values };
    }),
  sleep: ({ ms }, context) => context.sleep(ms).then(() => null),
  async ask({ type, to, payload, answer_schema, expires_in_ms }, context) {
    const request = await context.ask(type, to, payload, { answerSchema: answer_schema, expiresInMs: expires_in_ms });
    return { status: request.status, approved: request.approved, response_payload: request.responsePayload };
  },
  receive: ({ timeout_ms }, context) => context.receive({ timeoutMs: timeout_ms }),
  call: ({ intent, payload, key, random }, context) =>
    context.call(intent, random ? { ...payload, nonce: randomUUID() } : payload, { idempotencyKey: key }),
  hold({ until }, context) {
    print("holding");
    return waitForFile(until, context);
  },
  fail: (op) => (isSpared(op) ? null : fail(op)),
  emit({ data, times = 1, bytes }, context) {
    for (let count = 0; count < times; count++) context.emit(bytes ? "x".repeat(bytes) : data);
    return null;
  },
  usage({ amounts, not_finite }, context) {
    context.usage(not_finite ? { usd: Infinity } : amounts);
    return null;
  },
  retry_after(op) {
    if (isSpared(op)) return null;
    throw new RetryAfter(op.ms);
  },
  async try({ ops }, context) {
    try {
      return { values: await doInTurn(ops, context) };
    } catch (error) {
      const code = error.code ?? error.cause?.code;
      return { error: code ? `${code}: ${error.message}` : error.message };
    }
  },
  all: ({ ops }, context) => Promise.all(ops.map((op) => doOne(op, context))),
  race: ({ ops }, context) =>
    context.race(ops.map((op, winner) => async () => ({ winner, value: await doOne(op, context) }))),
};

const doOne = async (op, context) => scriptOperations[op.op](op, context);

async function doInTurn(ops, context) {
  const values = [];
  for (const op of ops) values.push(await doOne(op, context));
  return values;
}

const script = async ({ ops }, context) => ({ values: await doInTurn(ops, context) });

const skillsOf = (node) => ({
  echo: (payload) => payload,
  once: (payload) => payload,
  async hold({ until, stubborn, report_ms }, context) {
    let n = 0;
    const ticker = report_ms && setInterval(() => context.progress("tick", { n: ++n }), report_ms);
    while (!exists(until) && (stubborn || !context.cancelled)) await sleep(10);
    clearInterval(ticker);
    return { agent: node.agentId };
  },
  spin({ ms }) {
    for (const until = performance.now() + ms; performance.now() < until;);
    return {};
  },
  fail,
  large: ({ bytes }) => "x".repeat(bytes),
  relay: async ({ intent, payload, to, times = 1 }, context) => ({
    results: await Promise.all(Array.from({ length: times }, () => context.call(intent, payload, { to }))),
  }),
  script,
  script_once: script,
  one_at_a_time: script,
  client: (payload) =>
    operations[payload.op](node, payload).catch((error) => {
      if (!(error instanceof ReachError)) throw error;
      return payload.with_details ? { error: error.code, details: error.details } : { error: error.code };
    }),
});

async function main() {
  const node = AgentNode.fromConfig(config);
  for (const [skill, handler] of Object.entries(skillsOf(node))) {
    const delivery = skill.endsWith("once") ? "at_most_once" : undefined;
    const concurrency = skill === "one_at_a_time" ? { limit: 1, by: "key" } : undefined;
    node.skill({ name: skill, delivery, concurrency }, async (payload, context) => {
      const { idempotencyKey: key, attempt, traceId } = context;
      print("start", { skill, key, attempt, trace_id: traceId });
      try {
        return await handler(payload, context);
      } finally {
        print("end", { skill, key, cancelled: context.cancelled });
      }
    });
  }
  node.onOffer(({ payload }) => payload?.bids?.[node.agentId]);
  node.onRequest("shutdown", async () => {
    if (exists("undecided")) print("deciding");
    while (exists("undecided")) await new Promise((resolve) => setTimeout(resolve, 10));
    if (exists("busy")) throw new Reject("files half written", { files: 2 });
  });
  node.onRequest("review", ({ payload }) => {
    print("review");
    if (payload?.reject) throw new Reject(payload.reject);
  });
  node.onShutdown(async () => {
    print("cleanup");
    await node.sendMessage("lead", "bye");
  });
  await Promise.all([node.serve(), node.connect().then(() => print("connected"))]);
}

// A stubborn handler would keep the process alive, so it is ended outright.
try {
  await main();
  process.exit(0);
} catch (error) {
  console.error(`${error.code}: ${error.message}`);
  process.exit(1);
}
