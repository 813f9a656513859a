/** Reads an agent's `reach.yaml`, as YAML 1.2. */
import { readFileSync } from "node:fs";
import { type Document, isMap, isScalar, LineCounter, parseDocument } from "yaml";
import type { AgentOptions } from "./agent.js";
import { InvalidArgumentError } from "./errors.js";
import { type Fault, type Path, refuse } from "./faults.js";
import { LOG_LEVELS, type LogLevel, reasonOf } from "./log.js";
import { checkFile } from "./messages.js";
import { TRANSPORTS, type TransportName } from "./transport/transport.js";

/** What the file's types do not say: a section, a key, and the values or the range that it may have. */
const RULES: [string, string, readonly string[] | { min: number; max?: number }][] = [
  ["agent", "heartbeat_interval_ms", { min: 1 }],
  ["agent", "heartbeat_timeout_ms", { min: 1 }],
  ["agent", "max_task_concurrency", { min: 1 }],
  ["agent", "drain_timeout_ms", { min: 0 }],
  ["protocol", "transport", TRANSPORTS],
  ["protocol", "request_timeout_ms", { min: 1 }],
  ["protocol.retry", "max_retries", { min: 0 }],
  ["protocol.retry", "backoff_base_ms", { min: 0 }],
  ["protocol.retry", "backoff_multiplier", { min: 1 }],
  ["routing", "semantic_weight", { min: 0 }],
  ["routing", "constraint_weight", { min: 0 }],
  ["routing", "min_score", { min: 0, max: 1 }],
  ["routing", "max_hops", { min: 1 }],
  ["observability", "metrics_port", { min: 0, max: 65535 }],
  ["observability", "log_level", LOG_LEVELS],
];

/** The options that the file gives, with `REACH_AGENT_ID` and `REACH_URL` over them. */
export function readConfig(file: string | URL): AgentOptions {
  const lineCounter = new LineCounter();
  let document: Document, content: unknown;
  try {
    // YAML ends a line at a lone carriage return too, and the library does not.
    const text = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file)).replace(/\r\n?/g, "\n");
    // The schema is named so that a `%YAML 1.1` line cannot turn `NO` into false.
    document = parseDocument(text, {
      schema: "core",
      lineCounter,
      prettyErrors: false,
      uniqueKeys: false,
    });
    content = document.toJS() ?? {};
  } catch (error) {
    throw new InvalidArgumentError(`cannot read ${file}: ${reasonOf(error)}`);
  }
  const lineAt = (offset: number) => lineCounter.linePos(offset).line;
  refuse(
    `${file}`,
    document.errors.map(({ message, pos }) => ({ path: [], message, line: lineAt(pos[0]) })),
  );

  const keys = [...keysOf(document.contents, [])].map(({ path, offset }) => ({ path, line: lineAt(offset) }));
  const find = (path: Path) => keys.find((key) => `${key.path}` === `${path}`);
  const repeated = keys.filter((key) => find(key.path) !== key);
  const [{ agent, protocol, routing, observability } = {}, misfits] = checkFile("AgentConfig", content);
  refuse(`${file}`, [
    ...repeated.map((key) => ({ ...key, message: "this key is repeated; keep one" })),
    ...[...misfits, ...brokenRules(document)].map((fault) => ({ ...fault, line: find(fault.path)?.line })),
  ]);

  const { maxHops, ...weights } = routing ?? {};
  return {
    agentId: process.env.REACH_AGENT_ID || agent?.id,
    registryUrl: process.env.REACH_URL || agent?.registryUrl,
    heartbeatIntervalMs: agent?.heartbeatIntervalMs ?? undefined,
    heartbeatTimeoutMs: agent?.heartbeatTimeoutMs ?? undefined,
    maxTaskConcurrency: agent?.maxTaskConcurrency ?? undefined,
    drainTimeoutMs: agent?.drainTimeoutMs ?? undefined,
    transport: protocol?.transport?.toLowerCase() as TransportName | undefined,
    logLevel: observability?.logLevel?.toLowerCase() as LogLevel | undefined,
    enableTracing: observability?.enableTracing ?? undefined,
    metricsPort: observability?.metricsPort ?? undefined,
    callDefaults: { timeoutMs: protocol?.requestTimeoutMs, retryPolicy: protocol?.retry, routing: weights, maxHops },
  };
}

function* keysOf(node: unknown, parent: Path): Generator<{ path: Path; offset: number }> {
  for (const { key, value } of isMap(node) ? node.items : []) {
    if (!isScalar(key)) continue;
    const path = [...parent, String(key.value)];
    yield { path, offset: key.range?.[0] ?? 0 };
    yield* keysOf(value, path);
  }
}

function* brokenRules(document: Document): Generator<Fault> {
  for (const [section, key, rule] of RULES) {
    const path = [...section.split("."), key];
    const value = document.getIn(path);
    if (!("min" in rule)) {
      if (typeof value === "string" && !rule.includes(value.toLowerCase()))
        yield { path, message: `must be one of ${rule.join(", ")}` };
    } else if (typeof value === "number" && (value < rule.min || value > (rule.max ?? Infinity))) {
      yield { path, message: rule.max ? `must be from ${rule.min} to ${rule.max}` : `must be at least ${rule.min}` };
    }
  }
}
