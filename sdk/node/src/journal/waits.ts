/** The entries that the hub carries out while the handler waits: `sleep`, `ask` and `receive`. Also `race`. */
import { followSignals } from "../abort.js";
import { noteRefusal } from "../attempt-outcome.js";
import type { Abortable } from "../call-options.js";
import { CancelledError, InvalidArgumentError } from "../errors.js";
import { checkKeys } from "../faults.js";
import { checkMessage } from "../messages/check.js";
import type * as v1 from "../protos.js";
import { asRequest, type Request, type RequestOptions } from "../requests.js";
import { Entry } from "./entry.js";
import { checkRequestSize, throwUnlessSucceeded } from "./exchange.js";
import type { EntryAction } from "./host.js";
import { hashOf } from "./ids.js";
import type { Journal } from "./journal.js";
import { runInScope } from "./scope.js";

export type AskOptions = Pick<RequestOptions, "answerSchema" | "expiresInMs"> & Abortable;

export interface ReceiveOptions extends Abortable {
  /** Give `null` after this long. With 0 it only looks. Default: it waits for ever. */
  timeoutMs?: number;
}

/** Ten years. */
const MAX_WAIT_MS = 3650 * 24 * 60 * 60 * 1000;

export async function sleep(journal: Journal, durationMs: number, options: Abortable): Promise<void> {
  checkKeys("the sleep", options, ["signal"]);
  const sleepMs = toWholeMs("a sleep", durationMs);
  await wait(journal, "sleep", "sleep", { sleepMs }, options.signal);
}

export async function ask(
  journal: Journal,
  type: string,
  to: string,
  payload: unknown,
  options: AskOptions,
): Promise<Request> {
  checkKeys("the ask", options, ["answerSchema", "expiresInMs", "signal"]);
  const { signal, ...settings } = options;
  const request = checkMessage("CreateRequestRequest", { ...settings, type, to, payload }, "the ask");
  checkRequestSize("the ask", request, journal.host.maxResultBytes);
  const ending = await wait(journal, "ask", `ask:${hashOf(type, to, payload ?? {})}`, { ask: request }, signal);
  return asRequest(ending.request!);
}

export async function receive(journal: Journal, options: ReceiveOptions): Promise<v1.Json> {
  checkKeys("the receive", options, ["timeoutMs", "signal"]);
  const timeoutMs = options.timeoutMs == null ? undefined : toWholeMs("`timeoutMs`", options.timeoutMs);
  const ending = await wait(journal, "receive", "receive", { receive: { timeoutMs } }, options.signal);
  return ending.result;
}

export async function race(journal: Journal, branches: readonly (() => unknown)[]): Promise<unknown> {
  const areFunctions = Array.isArray(branches) && branches.every((branch) => typeof branch === "function");
  if (!areFunctions || branches.length === 0) {
    throw new InvalidArgumentError("a race needs a list of functions, as in race([() => context.receive(), ...])");
  }
  const outerScope = journal.scope;
  const { controller, release } = followSignals(outerScope.signal ?? journal.host.signal);
  const scope = { ...outerScope, signal: controller.signal };
  try {
    return await Promise.race(branches.map(async (branch) => runInScope(scope, branch)));
  } finally {
    release();
    controller.abort(new CancelledError("the race is over"));
  }
}

async function wait(
  journal: Journal,
  kind: v1.EntryKind,
  stem: string,
  action: EntryAction,
  signal: AbortSignal | undefined,
): Promise<v1.JournalEntry> {
  const { scope } = journal;
  const entry = new Entry(kind, scope.ids.next(stem).id, scope.step);
  const outcome = journal.make(entry, [signal, scope.signal], () => journal.request(entry, action));
  return outcome.then(throwUnlessSucceeded).catch(noteRefusal);
}

/** A time that has passed counts as 0, so that `deadline - Date.now()` needs no guard. */
function toWholeMs(subject: string, durationMs: unknown): number {
  if (typeof durationMs === "number" && durationMs <= MAX_WAIT_MS) return Math.max(Math.ceil(durationMs), 0);
  throw new InvalidArgumentError(`${subject} must be a number of milliseconds, of at most ten years`);
}
