/** Reads an agent's `reach.yaml`, and reports each fault with its line. */
import { readFileSync } from "node:fs";
import { type Document, isMap, isScalar, isSeq, LineCounter, parseDocument } from "yaml";
import type { AgentOptions } from "./agent-options.js";
import { InvalidArgumentError } from "./errors.js";
import { type Fault, type Path, throwIfFaults } from "./faults.js";
import { isRecord } from "./json.js";
import { LOG_LEVELS, type LogLevel, reasonOf } from "./log.js";
import { type Checked, checkFile } from "./messages/check.js";
import type * as v1 from "./protos.js";
import { TRANSPORTS, type TransportName } from "./transport/transport.js";
import { isMergeKey, YAML_OPTIONS } from "./yaml.js";

type ValueRule = { oneOf: readonly string[] } | { min: number; max?: number };

/** The limits on values that the file's message in the protos cannot express. */
const VALUE_RULES: Record<string, ValueRule> = {
  "agent.heartbeat_interval_ms": { min: 1 },
  "agent.heartbeat_timeout_ms": { min: 1 },
  "agent.max_task_concurrency": { min: 1 },
  "agent.drain_timeout_ms": { min: 0 },
  "agent.suspend_after_ms": { min: 0 },
  "protocol.transport": { oneOf: TRANSPORTS },
  "protocol.request_timeout_ms": { min: 1 },
  "protocol.retry.max_retries": { min: 0 },
  "protocol.retry.backoff_base_ms": { min: 0 },
  "protocol.retry.backoff_multiplier": { min: 1 },
  "routing.semantic_weight": { min: 0 },
  "routing.constraint_weight": { min: 0 },
  "routing.min_score": { min: 0, max: 1 },
  "routing.max_hops": { min: 1 },
  "observability.metrics_port": { min: 0, max: 65535 },
  "observability.log_level": { oneOf: LOG_LEVELS },
};

interface ParsedFile {
  /** The syntax tree, which knows where each key is written. */
  document: Document;
  /** The same as plain values. */
  content: unknown;
  lineAt(offset: number): number;
}

/** One place where the file has a key. */
interface KeyLocation {
  path: Path;
  offset: number;
  /** Whether the same mapping has had this key before. */
  isRepeated: boolean;
}

/** The options that the file gives. `REACH_AGENT_ID` and `REACH_URL` outrank it. */
export function readConfig(file: string | URL): AgentOptions {
  const parsed = parseFile(file);
  throwIfFaults(`${file}`, syntaxFaults(parsed));

  const { checked, faults: typeFaults } = checkFile("AgentConfig", parsed.content);
  const faults = [...typeFaults, ...valueFaults(parsed.content)];
  throwIfFaults(`${file}`, [...repeatedKeyFaults(parsed), ...withLines(faults, parsed)]);
  return toAgentOptions(checked ?? {});
}

function parseFile(file: string | URL): ParsedFile {
  try {
    const decoded = new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
    // YAML ends a line at a lone carriage return too, but the library does not.
    const text = decoded.replace(/\r\n?/g, "\n");
    const lineCounter = new LineCounter();
    // Repeated keys are let through, so that they can be reported with their paths and beside the other faults.
    const document = parseDocument(text, { ...YAML_OPTIONS, lineCounter, prettyErrors: false, uniqueKeys: false });
    return { document, content: document.toJS() ?? {}, lineAt: (offset) => lineCounter.linePos(offset).line };
  } catch (error) {
    throw new InvalidArgumentError(`cannot read ${file}: ${reasonOf(error)}`);
  }
}

function toAgentOptions({ agent, protocol, routing, observability }: Checked<v1.AgentConfig>): AgentOptions {
  const { maxHops, ...weights } = routing ?? {};
  return {
    agentId: process.env.REACH_AGENT_ID || agent?.id,
    registryUrl: process.env.REACH_URL || agent?.registryUrl,
    heartbeatIntervalMs: agent?.heartbeatIntervalMs ?? undefined,
    heartbeatTimeoutMs: agent?.heartbeatTimeoutMs ?? undefined,
    maxTaskConcurrency: agent?.maxTaskConcurrency ?? undefined,
    drainTimeoutMs: agent?.drainTimeoutMs ?? undefined,
    suspendAfterMs: agent?.suspendAfterMs ?? undefined,
    transport: protocol?.transport?.toLowerCase() as TransportName | undefined,
    logLevel: observability?.logLevel?.toLowerCase() as LogLevel | undefined,
    enableTracing: observability?.enableTracing ?? undefined,
    metricsPort: observability?.metricsPort ?? undefined,
    callDefaults: { timeoutMs: protocol?.requestTimeoutMs, retryPolicy: protocol?.retry, routing: weights, maxHops },
  };
}

function syntaxFaults({ document, lineAt }: ParsedFile): Fault[] {
  return document.errors.map(({ message, pos }) => ({ path: [], message, line: lineAt(pos[0]) }));
}

function repeatedKeyFaults({ document, lineAt }: ParsedFile): Fault[] {
  const faults: Fault[] = [];
  for (const { path, offset, isRepeated } of locateKeys(document.contents, [])) {
    if (isRepeated) faults.push({ path, line: lineAt(offset), message: "this key is repeated; keep one" });
  }
  return faults;
}

function withLines(faults: Fault[], { document, lineAt }: ParsedFile): Fault[] {
  const lineByPath = new Map<string, number>();
  for (const { path, offset, isRepeated } of locateKeys(document.contents, [])) {
    if (!isRepeated) lineByPath.set(path.join(), lineAt(offset));
  }
  return faults.map((fault) => ({ ...fault, line: lineByPath.get(fault.path.join()) }));
}

/** Yields every key under `node`. Where several have one path, the one whose value counts comes last. */
function* locateKeys(node: unknown, parentPath: Path): Generator<KeyLocation> {
  if (!isMap(node)) return;
  // A mapping's own keys outrank those that it merges, and an earlier source of a merge outranks a later one.
  for (const { key, value } of node.items) {
    if (!isMergeKey(key)) continue;
    const sources = isSeq(value) ? value.items.toReversed() : [value];
    for (const source of sources) yield* locateKeys(source, parentPath);
  }

  const seenNames = new Set<string>();
  for (const { key, value } of node.items) {
    if (!isScalar(key)) continue;
    const name = isMergeKey(key) ? "<<" : String(key.value);
    const path = [...parentPath, name];
    yield { path, offset: key.range?.[0] ?? 0, isRepeated: seenNames.has(name) };
    seenNames.add(name);
    if (!isMergeKey(key)) yield* locateKeys(value, path);
  }
}

function valueFaults(content: unknown): Fault[] {
  const faults: Fault[] = [];
  for (const [dottedPath, rule] of Object.entries(VALUE_RULES)) {
    const path = dottedPath.split(".");
    const message = problemWithValue(valueAt(content, path), rule);
    if (message) faults.push({ path, message });
  }
  return faults;
}

function valueAt(content: unknown, path: string[]): unknown {
  let value = content;
  for (const key of path) {
    if (!isRecord(value)) return undefined;
    value = value[key];
  }
  return value;
}

/** Says how a value breaks its rule. One of the wrong type passes, since `checkFile` reports that. */
function problemWithValue(value: unknown, rule: ValueRule): string | undefined {
  if ("oneOf" in rule) {
    const isUnknown = typeof value === "string" && !rule.oneOf.includes(value.toLowerCase());
    return isUnknown ? `must be one of ${rule.oneOf.join(", ")}` : undefined;
  }
  const { min, max = Infinity } = rule;
  const isOutOfRange = typeof value === "number" && (value < min || value > max);
  if (!isOutOfRange) return undefined;
  return max === Infinity ? `must be at least ${min}` : `must be from ${min} to ${max}`;
}
