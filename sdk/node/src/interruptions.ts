/**
 * `RetryAfter` and `BUDGET_EXCEEDED` say that work cannot be done now, and not that it has failed. So no journal
 * records them, and they pass through steps as they are.
 */
import { BudgetExceededError, ReachError, RetryAfter } from "./errors.js";

/** Gives what a framework's own error holds, or else nothing. */
type Unwrapper = (thrown: unknown) => unknown;

const unwrappers: Unwrapper[] = [];

/** For an adapter whose framework wraps the errors that pass through it. */
export function addUnwrapper(unwrap: Unwrapper): void {
  unwrappers.push(unwrap);
}

/** The interruption that was thrown, if it was one. */
export function interruptionOf(thrown: unknown): RetryAfter | ReachError | undefined {
  const candidates = [thrown, ...unwrappers.map((unwrap) => unwrap(thrown))];
  return candidates.find(isInterruption);
}

function isInterruption(error: unknown): error is RetryAfter | ReachError {
  return error instanceof RetryAfter || (error instanceof ReachError && error.code === BudgetExceededError.code);
}
