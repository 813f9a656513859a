/** Turns what a handler returned or threw into the outcome that is sent to the hub. */
import { isTemporary } from "./backoff.js";
import { CancelledError, Decline, PermanentError, ReachError, RetryAfter } from "./errors.js";
import { interruptionOf } from "./interruptions.js";
import { stringifyJson } from "./json.js";
import { reasonOf, reasonWithCause } from "./log.js";
import type { Checked } from "./messages/check.js";
import type * as v1 from "./protos.js";

/** It has exactly one of `result`, `failure`, `declined` and `suspended`. */
export type Outcome = Checked<Omit<v1.AttemptResult, "attemptId" | "skippedEntryId">>;

/** An outcome as metrics and spans name it. */
export type OutcomeLabel = "succeeded" | "failed" | "cancelled" | "declined" | "suspended";

/** A failure's message is for a person, and must not overfill a frame. */
const MAX_MESSAGE_CHARS = 16_384;

/** The errors that fail a call with no retry if its handler lets them through. A nested call's has its code here. */
const causeCodesOfFinalErrors = new WeakMap<Error, string>();

export function noteFinalError(error: Error, causeCode: string): void {
  causeCodesOfFinalErrors.set(error, causeCode);
}

/** Throws the error of an entry. If the hub refused the entry for good, another attempt would fare no better. */
export function noteRefusal(error: unknown): never {
  const isRefusal = error instanceof ReachError && !(error instanceof CancelledError);
  if (isRefusal && !isTemporary(error)) noteFinalError(error, "");
  throw error;
}

/** Throws `PermanentError` if JSON cannot hold the value. */
export function outcomeOfReturned(returned: unknown, maxResultBytes: number): Outcome {
  const text = stringifyResult(returned);
  const bytes = Buffer.byteLength(text);
  if (bytes > maxResultBytes) return { failure: { oversizedBytes: bytes } };
  return { result: { text } };
}

export function outcomeOfThrown(thrown: unknown, hasMadeEntries: boolean): Outcome {
  const interruption = interruptionOf(thrown);
  if (interruption) return { failure: failureOfInterruption(interruption) };
  const failure = failureOf(thrown);
  if (!(thrown instanceof Decline)) return { failure };
  if (!hasMadeEntries) return { declined: failure.message };
  const message = `the handler declined after it had begun its work, which is too late: ${failure.message}`;
  return { failure: { message, permanent: true } };
}

export function failureOf(thrown: unknown): Pick<v1.Failure, "message" | "permanent" | "causeCode"> {
  const message = messageOf(thrown);
  const causeCode = thrown instanceof Error ? causeCodesOfFinalErrors.get(thrown) : undefined;
  const permanent = thrown instanceof PermanentError || causeCode === "";
  return { message, permanent, causeCode: causeCode ?? "" };
}

export function labelOf(outcome: Outcome, wasCancelled: boolean): OutcomeLabel {
  if (outcome.result) return "succeeded";
  if (outcome.suspended) return "suspended";
  if (!outcome.failure) return "declined";
  return wasCancelled ? "cancelled" : "failed";
}

function failureOfInterruption(interruption: RetryAfter | ReachError): Checked<v1.Failure> {
  const message = messageOf(interruption);
  if (interruption instanceof RetryAfter) return { message, retryAfterMs: interruption.delayMs };
  return { message, causeCode: interruption.code };
}

function messageOf(thrown: unknown): string {
  return reasonWithCause(thrown).slice(0, MAX_MESSAGE_CHARS).toWellFormed();
}

function stringifyResult(returned: unknown): string {
  try {
    return stringifyJson(returned);
  } catch (error) {
    // The work is done, and doing it again would end the same way.
    throw new PermanentError(`the result cannot be written as JSON: ${reasonOf(error)}`);
  }
}
