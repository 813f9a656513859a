// Real hubs, processes and agents for tests. Each is ended with the test that made it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, before, describe } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";
import { AgentNode, Orchestrator } from "agent-reach-sdk";

export const SDK = fileURLToPath(new URL("..", import.meta.url));
export const ROOT = resolve(SDK, "../..");
const BINARIES = resolve(ROOT, process.env.REACH_BIN_DIR ?? "target/debug");
for (const name of Object.keys(process.env)) {
  if (/^(REACH_(?!BIN_DIR)|DATABASE_URL|REDIS_URL)/.test(name)) delete process.env[name];
}

/** Waits until `look` gives something true, and gives that. */
export async function waitFor(look) {
  for (const deadline = Date.now() + 30_000; ; await sleep(10)) {
    const seen = await look();
    if (seen) return seen;
    assert(Date.now() < deadline, `still ${inspect(seen)}: ${look}`);
  }
}

/** A promise that its own method `open(value)` resolves. */
export function gate() {
  let open;
  const promise = new Promise((resolve) => {
    open = resolve;
  });
  return Object.assign(promise, { open });
}

export async function readAll(stream) {
  const events = [];
  for await (const event of stream) events.push(event);
  return events;
}

/** The data of the chunks that no reset has taken back. */
export function standing(events) {
  let chunks = [];
  for (const event of events) {
    if (event.type === "chunk") chunks.push(event);
    if (event.type === "reset") chunks = chunks.filter(({ id }) => id <= event.after);
  }
  return chunks.map(({ data }) => data);
}

// A test's hooks run in the order that they were added, which would remove a folder before its process has ended.
const FOLDERS = mkdtempSync(join(tmpdir(), "reach-node-"));
process.on("exit", () => rmSync(FOLDERS, { recursive: true, force: true }));

/** A new folder with these files. */
export function folder(files = {}) {
  const path = mkdtempSync(join(FOLDERS, "test-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(path, name), text);
  return path;
}

export function start(t, [program, ...args], { env, cwd = SDK } = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
  const running = { stdout: "", stderr: "", exit: once(child, "close").then(([code]) => code) };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      running[name] += text;
    });
  }
  running.kill = (signal = "SIGKILL") => {
    child.kill(signal);
    return running.exit;
  };
  running.logged = (pattern) =>
    waitFor(() => pattern.exec(running.stderr) ?? assert.equal(child.exitCode, null, running.stderr));
  t.after(() => running.kill());
  return running;
}

/** `reach dev`, with `REACH_*` settings. */
export async function startHub(t, env = {}) {
  const data = folder();
  const launch = async (address) => {
    const running = start(t, [join(BINARIES, "reach"), "dev", "--listen", address, "--data-dir", data], { env });
    const [, listening] = await running.logged(/listening on http:\/\/([\d.:]+)/);
    const url = `http://${listening}`;
    await waitFor(async () => (await fetch(`${url}/readyz`)).ok);
    return Object.assign(hub, { url, kill: running.kill, start: () => launch(listening) });
  };
  const hub = {};
  return launch("127.0.0.1:0");
}

/** A team of its own on a hub: its `lead`, and `join`, which connects an agent with these handlers. */
export function teamOn(t, hub, transport) {
  const options = { registryUrl: hub.url, team: randomUUID(), transport };
  const closeAfterTest = (client) => {
    t.after(() => client.close());
    return client;
  };
  const agent = (more) => closeAfterTest(new AgentNode({ ...options, agentId: "worker", logLevel: "error", ...more }));
  return {
    options,
    env: { REACH_URL: hub.url, REACH_TEAM: options.team },
    lead: closeAfterTest(new Orchestrator(options)),
    agent,
    async join(handlers, more) {
      const node = agent(more);
      for (const [name, handler] of Object.entries(handlers)) node.skill(name, handler);
      await node.connect();
      return node;
    },
  };
}

/** A hub for all the tests of a file. It is there once the first of them starts. */
export function sharedHub() {
  const hub = {};
  const cleanUps = [];
  before(async () => Object.assign(hub, await startHub({ after: (cleanUp) => cleanUps.unshift(cleanUp) })));
  after(async () => {
    for (const cleanUp of cleanUps) await cleanUp();
  });
  return hub;
}

/** Defines the same tests for each transport, on one hub. `team(t)` is `teamOn` that hub. */
export function onEachTransport(define, hub = sharedHub()) {
  for (const transport of ["grpc", "http+ws"]) {
    describe(transport, { timeout: 300_000 }, () => define((t) => teamOn(t, hub, transport), transport));
  }
}
