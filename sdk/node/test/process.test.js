// What needs an agent in a process of its own, or a hub that comes and goes.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { AgentNode, Orchestrator } from "agent-reach-sdk";
import { gate, onEachTransport, start, startHub, teamOn, waitFor } from "./support.js";

async function startAgent(t, options, script) {
  const source = `import { AgentNode } from "agent-reach-sdk";
    const node = new AgentNode(${JSON.stringify({ agentId: "worker", ...options })});
    ${script};
    await node.serve();`;
  const agent = start(t, [process.execPath, "--input-type=module", "--eval", source]);
  await agent.logged(/registered/);
  return agent;
}

onEachTransport((team, transport) => {
  test("a handler that blocks its thread past the heartbeat timeout keeps its agent online", async (t) => {
    const { lead, options } = team(t);
    const script = `node.skill("spin", (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms))`;
    await startAgent(t, { ...options, heartbeatIntervalMs: 200, heartbeatTimeoutMs: 2000 }, script);
    assert.equal(await lead.call("spin", 5000, { idempotencyKey: "k", retryPolicy: { maxRetries: 0 } }), "timed-out");
    assert.equal((await lead.getCall("k")).attempts, 1);
  });

  test("a handler that never yields can still report, and see its cancel", async (t) => {
    const { lead, options } = team(t);
    const script = `node.skill("spin", (_, context) => { context.progress("spinning"); while (!context.cancelled); })
      .skill("echo", (payload) => payload)`;
    await startAgent(t, options, script);
    const events = lead.stream("spin", {}, { idempotencyKey: "k" });
    assert.equal((await events.next()).value.note, "spinning");
    await lead.cancelCall("k");
    await assert.rejects(events.next(), { code: "CANCELLED" });
    assert.equal(await lead.call("echo", "free"), "free");
  });

  test("after SIGTERM the process cleans up and ends by itself, and a failure forges no log line", async (t) => {
    const { lead, options } = team(t);
    const script = `node.skill("fail", (text) => { throw new Error(text) }).onShutdown(() => node.sendMessage("lead", "bye"))`;
    const agent = await startAgent(t, options, script);
    await assert.rejects(lead.call("fail", "a\nforged \x1b[2J", { retryPolicy: { maxRetries: 0 } }), /forged/);
    assert.equal(await agent.kill("SIGTERM"), 0);
    assert.equal((await lead.readInbox())[0].content, "bye");
    assert(agent.stderr.includes("a\\u{a}forged \\u{1b}[2J"), agent.stderr);
  });

  test("a card is refused with its faults", async (t) => {
    const { agent } = team(t);
    const connect = (capability) => agent({ capabilities: [{ name: "a", handler() {}, ...capability }] }).connect();
    await assert.rejects(connect({ inputSchema: { n: { type: "int" } } }), {
      code: "INVALID_ARGUMENT",
      message: /`int` is not a type/,
    });
    await assert.rejects(
      connect({ descripton: "" }),
      /skills\[0\].descripton: unknown key; did you mean `description`/,
    );
    await assert.rejects(connect({ handler: undefined }), /`a` has no handler/);
  });

  test("a client's first call outlives a hub that is killed, and runs once", async (t) => {
    const hub = await startHub(t);
    const { lead, join } = teamOn(t, hub, transport);
    const done = gate();
    let runs = 0;
    await join({
      slow() {
        runs++;
        return done;
      },
    });
    const call = lead.call("slow");
    await waitFor(() => runs);
    await hub.kill();
    done.open("kept");
    await hub.start();
    assert.deepEqual([await call, runs], ["kept", 1]);
  });

  test("with no hub, a client says how to start one, and an agent waits for it", async (t) => {
    const hub = await startHub(t);
    await hub.kill();
    const { lead, join } = teamOn(t, hub, transport);
    const joining = join({ echo: (payload) => payload });
    const advice = { code: "UNAVAILABLE", message: /^cannot reach a hub at .*reach dev.*$/ };
    await assert.rejects(lead.call("echo", 1, { signal: AbortSignal.timeout(20_000) }), advice);
    await assert.rejects(lead.listTeammates(), advice);
    await hub.start();
    await joining;
    assert.equal(await lead.call("echo", 1), 1);
  });
});

test("a server that is not the gateway is named as such, and gets the token as a bearer", async (t) => {
  const seen = [];
  const server = createServer((request, response) => {
    seen.push(request.headers.authorization);
    response.writeHead(404).end();
  }).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const options = { registryUrl: `http://127.0.0.1:${server.address().port}`, transport: "http+ws", token: "abc\n" };
  await assert.rejects(new Orchestrator(options).call("echo"), /use the gateway's address/);
  await assert.rejects(new AgentNode({ ...options, agentId: "a" }).connect(), /use the gateway's address/);
  assert.deepEqual(seen, ["Bearer abc", "Bearer abc"]);
});

test("the hub is reached directly, whatever `http_proxy` says", async (t) => {
  const hub = await startHub(t);
  let tunnels = 0;
  const proxy = createServer().listen(0, "127.0.0.1");
  proxy.on("connect", (_, socket) => {
    tunnels += 1;
    socket.destroy();
  });
  t.after(() => proxy.close());
  await once(proxy, "listening");
  const url = `http://127.0.0.1:${proxy.address().port}`;
  const program = `import { Orchestrator } from "agent-reach-sdk";
    const lead = new Orchestrator({ transport: "grpc" });
    await lead.listTeammates();
    await lead.close();`;
  const env = { REACH_URL: hub.url, http_proxy: url, https_proxy: url, grpc_proxy: url, no_proxy: "" };
  const client = start(t, [process.execPath, "--input-type=module", "--eval", program], { env });
  assert.deepEqual([await client.exit, tunnels], [0, 0], client.stderr);
});
