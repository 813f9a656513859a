/** An agent's options. config.ts reads the same from a `reach.yaml`. */
import type { OrchestratorOptions } from "./client.js";
import type { LogLevel } from "./log.js";
import type { Capability } from "./skills.js";
import { CONNECTION_KEYS } from "./transport/endpoint.js";

export interface AgentOptions extends Omit<OrchestratorOptions, "name"> {
  /** Unique in the team. Default: `REACH_AGENT_ID`. */
  agentId?: string;
  /** A word for people, such as `collector`. Default: `REACH_ROLE`. */
  role?: string;
  /** The skills. `skill()` adds more. */
  capabilities?: readonly Capability[];
  /** How many handlers work at once. Default 8. */
  maxTaskConcurrency?: number;
  /** How often to send a heartbeat. Default: the hub's, 5 s. */
  heartbeatIntervalMs?: number;
  /** How long the agent may go unheard before it is lost: at least three intervals. Default: the hub's, 15 s. */
  heartbeatTimeoutMs?: number;
  /** How long a stopping agent waits for its handlers. Default 30 s; with 0 it does not wait. */
  drainTimeoutMs?: number;
  /** How long a durable handler only waits before it is unloaded, unless its skill says. Default 30 s. */
  suspendAfterMs?: number;
  /** The least that is logged, on standard error. Default `info`. */
  logLevel?: LogLevel;
  /** Whether handlers get spans from the program's OpenTelemetry tracer, if it has one. Default `true`. */
  enableTracing?: boolean;
  /** A port on which to serve `/metrics` and `/readyz`, on every address of the machine. */
  metricsPort?: number;
}

export const AGENT_OPTION_KEYS = [
  ...CONNECTION_KEYS,
  "callDefaults",
  "agentId",
  "role",
  "capabilities",
  "maxTaskConcurrency",
  "heartbeatIntervalMs",
  "heartbeatTimeoutMs",
  "drainTimeoutMs",
  "suspendAfterMs",
  "logLevel",
  "enableTracing",
  "metricsPort",
];

export const DEFAULT_MAX_TASK_CONCURRENCY = 8;
export const DEFAULT_DRAIN_TIMEOUT_MS = 30_000;
export const DEFAULT_SUSPEND_AFTER_MS = 30_000;
