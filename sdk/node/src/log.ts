/** The SDK's log, on standard error. Users' text in a line can neither start another nor steer a terminal. */
import { inspect } from "node:util";

export const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;
export type LogLevel = (typeof LOG_LEVELS)[number];
export type Log = (level: LogLevel, message: string) => void;

/** A log for one agent, which leaves out what is below `least`. */
export function createLog(agentId: string, least: LogLevel): Log {
  return (level, message) => {
    if (LOG_LEVELS.indexOf(level) < LOG_LEVELS.indexOf(least)) return;
    const line = `${new Date().toISOString()} ${level.toUpperCase()} ${agentId}: ${message}`;
    console.error(line.replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, (char) => `\\u{${char.charCodeAt(0).toString(16)}}`));
  };
}

/** Whatever was thrown, as text. */
export function reasonOf(thrown: unknown): string {
  if (thrown instanceof Error) return String(thrown.message || thrown.name);
  return typeof thrown === "string" ? thrown : inspect(thrown);
}

/** The same, with its `cause`: the message of a failed `fetch` is only "fetch failed". */
export function reasonWithCause(thrown: unknown): string {
  const reason = reasonOf(thrown);
  const cause = thrown instanceof Error && thrown.cause != null ? reasonOf(thrown.cause) : "";
  return reason.includes(cause) ? reason : `${reason}: ${cause}`;
}
