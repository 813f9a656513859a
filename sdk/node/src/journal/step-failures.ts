/** Takes a step's failure to its stored form and back. The handler only ever sees what comes back. */
import { failureOf, noteFinalError } from "../attempt-outcome.js";
import { Decline, HandlerFailedError, PermanentError, ReachError, StepError } from "../errors.js";
import { stringifyJson } from "../json.js";
import type { Checked } from "../messages/check.js";
import type * as v1 from "../protos.js";

export function toStoredError(thrown: unknown): Checked<v1.Error> {
  const { message, permanent, causeCode } = failureOf(thrown);
  const details = {
    type: thrown instanceof Error ? String(thrown.name).toWellFormed() : "Error",
    // A step is an entry, and after an entry it is too late to decline.
    permanent: permanent || thrown instanceof Decline || undefined,
    cause_code: causeCode || undefined,
  };
  return { code: HandlerFailedError.code, message, details: { text: stringifyJson(details) } };
}

/** `stack` is that of the cause, which only the attempt that ran the step has. */
export function fromStoredError(stepName: string, { code, message, details }: v1.Error, stack?: string): Error {
  // With any other code, it was the hub that could not take the step's result.
  if (code !== HandlerFailedError.code) return unusableResultError(stepName, `was refused: ${message}`);
  if (details?.permanent) return new PermanentError(message);

  const causeCode: string = details?.cause_code ?? "";
  const cause = causeCode ? ReachError.from({ code: causeCode, message, details: {} }) : new Error(message);
  cause.name = details?.type ?? cause.name;
  if (stack) cause.stack = stack;
  const error = new StepError(stepName, cause);
  if (causeCode) noteFinalError(error, causeCode);
  return error;
}

/** The work is done, and doing it again would end the same way. */
export function unusableResultError(stepName: string, problem: string): PermanentError {
  return new PermanentError(`the result of the step \`${stepName}\` ${problem}`);
}
