import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { AgentNode, InvalidArgumentError, Orchestrator } from "agent-reach-sdk";
import { z } from "zod";
import { folder } from "./support.js";

const read = (t, text, options) => AgentNode.fromConfig(join(folder({ "reach.yaml": text }), "reach.yaml"), options);

test("reach.yaml is YAML 1.2, however it was saved", (t) => {
  for (const id of ["NO", "y", "12:30", "2031-04-05"]) {
    assert.equal(read(t, `agent: {id: ${id}}`).agentId, id);
    assert.equal(read(t, `%YAML 1.1\n---\nagent: {id: ${id}}`).agentId, id);
  }
  assert.equal(read(t, "\ufeffagent:\r\n\r\n  id: a\r\nrouting:\r\n").agentId, "a");
  assert.equal(read(t, "# mine\ragent:\r  id: a\r").agentId, "a");
  assert.equal(read(t, "agent: {id: a}\nprotocol: {transport: gRPC}\nobservability: {log_level: INFO}").agentId, "a");
  assert.throws(() => read(t, Buffer.from("agent: {id: caf\xe9}", "latin1")), /reach\.yaml.*utf-8/);
  assert.equal(read(t, "# nothing yet\n", { agentId: "b" }).agentId, "b");
});

test("a merge key works, and what it brings is checked", (t) => {
  assert.equal(read(t, "<<: {agent: {<<: [{id: a}, {id: b}]}}").agentId, "a");
  assert.equal(read(t, "agent: {id: a, <<: {id: b}}").agentId, "a");
  assert.throws(() => read(t, "agent:\n  <<:\n    max_task_concurrency: 0"), /\(line 3\): must be at least 1/);
  assert.throws(() => read(t, "agent: {<<: {id: a}, <<: {id: b}}"), /this key is repeated/);
  assert.throws(() => read(t, "agent: {<<: [a]}"), InvalidArgumentError);
});

test("an option that is undefined leaves the file's value", (t) => {
  assert.equal(read(t, "agent: {id: a}", { agentId: undefined }).agentId, "a");
});

test("every documented key is read", (t) => {
  const text = `
agent: {id: a, registry_url: "http://127.0.0.1:8080", heartbeat_interval_ms: 1000, heartbeat_timeout_ms: 3000,
        max_task_concurrency: 2, drain_timeout_ms: 0, suspend_after_ms: 0}
protocol: {transport: http+ws, request_timeout_ms: 5, retry: {max_retries: 0, backoff_base_ms: 1, backoff_multiplier: 2}}
routing: {semantic_weight: 1, constraint_weight: 0, min_score: 0.5, max_hops: 2}
observability: {enable_tracing: true, metrics_port: 9100, log_level: warn}`;
  assert.equal(read(t, text).agentId, "a");
});

test("every fault of reach.yaml is reported with its place", (t) => {
  const text = `agent:
  id: a
  id: b
  max_task_concurency: 2
  drain_timeout_ms: 9007199254740993
protocol:
  transport: smoke
observability:
  enable_tracing: yes
  metrics_port: 70000
  logLevel: info`;
  assert.throws(
    () => read(t, text),
    (error) => {
      assert.deepEqual(error.message.split(" faults: ")[1].split(/; (?=\w+\.)/), [
        "agent.id (line 3): this key is repeated; keep one",
        "agent.max_task_concurency (line 4): unknown key; did you mean `max_task_concurrency`?",
        "agent.drain_timeout_ms (line 5): must be a whole number under 2^53",
        "observability.enable_tracing (line 9): must be true or false",
        "observability.logLevel (line 11): unknown key; did you mean `log_level`?",
        "protocol.transport (line 7): must be one of grpc, http+ws",
        "observability.metrics_port (line 10): must be from 0 to 65535",
      ]);
      return error instanceof InvalidArgumentError;
    },
  );
  assert.throws(() => read(t, "agent:\n  id: [a\n"), /line \d/);
  assert.throws(() => read(t, "protocol:\n  retry: {max_retries: -1}"), /max_retries \(line 2\): must be at least 0/);
  assert.throws(() => read(t, "- a"), /must be an object/);
  assert.throws(() => AgentNode.fromConfig(join(folder(), "reach.yaml")), /cannot read .*reach\.yaml/);
});

test("the environment outranks the file, and options outrank both", (t) => {
  process.env.REACH_AGENT_ID = "pod-1";
  t.after(() => delete process.env.REACH_AGENT_ID);
  assert.equal(read(t, "agent: {id: a}").agentId, "pod-1");
  assert.equal(read(t, "agent: {id: a}", { agentId: "b" }).agentId, "b");
});

test("a mistake in options is named before anything is sent", async () => {
  assert.throws(() => new AgentNode({ agent_id: "a" }), /did you mean `agentId`/);
  assert.throws(() => new AgentNode(), /needs an id/);
  assert.throws(() => new Orchestrator({ registryUrl: "127.0.0.1:8080" }), /must be like http:/);
  assert.throws(
    () => new Orchestrator({ token: "se cret" }),
    ({ message }) => /token/.test(message) && !/cret/.test(message),
  );
  const lead = new Orchestrator();
  await lead.close();
  await assert.rejects(lead.call("a", {}, { idempotencykey: "k" }), /did you mean `idempotencyKey`/);
  await assert.rejects(lead.call("a", { n: NaN }), /payload: JSON cannot hold NaN/);
  await assert.rejects(lead.respond("id", "maybe"), /decision: must be one of approve, reject/);
  await assert.rejects(lead.readInbox(1000), /such as \{ waitMs:/);
  await assert.rejects(lead.requestShutdown("a", "all done"), /such as \{ reason:/);
  await assert.rejects(lead.submitPlan("a plan", "reviewer"), /such as \{ to:/);
  const loose = new AgentNode({ agentId: "a" }).skill({ name: "s", inputSchema: { text: z.string() } }, () => {});
  await assert.rejects(loose.connect(), /wrap them in z\.object/);
  await assert.rejects(lead.teamTools("other"), /anthropic, openai/);
});
