/** The errors that users catch, with one class for each code, and those that they throw from handlers and hooks. */
import type * as v1 from "./protos.js";

/** An error that the hub reports, or that the SDK reports in its place. */
export class ReachError extends Error {
  /** The code of this class's errors. */
  static readonly code: string = "";
  /** One of the documented codes, such as `NO_ROUTE`. */
  readonly code: string;

  /** `details` holds the values that the message names. */
  constructor(
    message: string,
    readonly details: Record<string, v1.Json> = {},
    code: string = new.target.code,
  ) {
    super(message);
    this.name = new.target.name;
    this.code = code;
  }

  /** Turns an error from the wire into an instance of the class that has its code. */
  static from({ code, message, details }: v1.Error): ReachError {
    const ErrorClass = ERROR_CLASSES.find((each) => each.code === code) ?? ReachError;
    return new ErrorClass(message, details ?? {}, code);
  }
}

/** The request, a card or a file is malformed. */
export class InvalidArgumentError extends ReachError {
  static override readonly code = "INVALID_ARGUMENT";
}
/** The graph has faults, which `details.faults` lists. */
export class InvalidGraphError extends ReachError {
  static override readonly code = "INVALID_GRAPH";
}
/** The token is missing or refused. */
export class UnauthenticatedError extends ReachError {
  static override readonly code = "UNAUTHENTICATED";
}
/** The caller may not do this. */
export class PermissionDeniedError extends ReachError {
  static override readonly code = "PERMISSION_DENIED";
}
/** An approver said no, or did not answer in time. */
export class RejectedError extends ReachError {
  static override readonly code = "REJECTED";
}
/** The thing named does not exist. */
export class NotFoundError extends ReachError {
  static override readonly code = "NOT_FOUND";
}
/** No skill fits the intent. */
export class NoRouteError extends ReachError {
  static override readonly code = "NO_ROUTE";
}
/** The key was used for something else. */
export class KeyConflictError extends ReachError {
  static override readonly code = "KEY_CONFLICT";
}
/** The request already has another answer. */
export class AlreadyResolvedError extends ReachError {
  static override readonly code = "ALREADY_RESOLVED";
}
/** An earlier attempt asked a guarded skill for something else, and this one has not repeated that call. */
export class DivergedError extends ReachError {
  static override readonly code = "DIVERGED";
}
/** A nested call would wait for a turn that is not freed until it has ended. */
export class DeadlockError extends ReachError {
  static override readonly code = "DEADLOCK";
}
/** Somebody cancelled the work. */
export class CancelledError extends ReachError {
  static override readonly code = "CANCELLED";
}
/** Something is past a stated limit. */
export class LimitExceededError extends ReachError {
  static override readonly code = "LIMIT_EXCEEDED";
}
/** A sum of usage has reached its budget. `details` has `name`, `budget` and `used`. */
export class BudgetExceededError extends ReachError {
  static override readonly code = "BUDGET_EXCEEDED";
}
/** The payload does not fit the skill's schema. */
export class InvalidPayloadError extends ReachError {
  static override readonly code = "INVALID_PAYLOAD";
}
/** A chain of nested calls is too long. */
export class HopsExceededError extends ReachError {
  static override readonly code = "HOPS_EXCEEDED";
}
/** Too many calls are waiting. */
export class OverloadedError extends ReachError {
  static override readonly code = "OVERLOADED";
}
/** The handler failed. */
export class HandlerFailedError extends ReachError {
  static override readonly code = "HANDLER_FAILED";
}
/** The result does not fit the skill's schema. */
export class InvalidResultError extends ReachError {
  static override readonly code = "INVALID_RESULT";
}
/** The agent was lost, and the work may or may not have happened. */
export class OutcomeUnknownError extends ReachError {
  static override readonly code = "OUTCOME_UNKNOWN";
}
/** No agent could take or finish the call. */
export class AgentUnreachableError extends ReachError {
  static override readonly code = "AGENT_UNREACHABLE";
}
/** The hub, or a part of it, cannot be reached. */
export class UnavailableError extends ReachError {
  static override readonly code = "UNAVAILABLE";
}
/** The work took too long. */
export class TimedOutError extends ReachError {
  static override readonly code = "TIMED_OUT";
}
/** The hub met a fault of its own. */
export class InternalError extends ReachError {
  static override readonly code = "INTERNAL";
}

const ERROR_CLASSES: (typeof ReachError)[] = [
  InvalidArgumentError,
  InvalidGraphError,
  UnauthenticatedError,
  PermissionDeniedError,
  RejectedError,
  NotFoundError,
  NoRouteError,
  KeyConflictError,
  AlreadyResolvedError,
  DivergedError,
  DeadlockError,
  CancelledError,
  LimitExceededError,
  BudgetExceededError,
  InvalidPayloadError,
  HopsExceededError,
  OverloadedError,
  HandlerFailedError,
  InvalidResultError,
  OutcomeUnknownError,
  AgentUnreachableError,
  UnavailableError,
  TimedOutError,
  InternalError,
];

/** A run failed or was cancelled. `code` is its error's, and `details.nodes` names the nodes at fault. */
export class TaskFailedError extends ReachError {
  constructor(readonly run: v1.Run) {
    super(describeEnding(run), run.error?.details ?? {}, run.error?.code);
  }
}

/** A run, or one of its nodes, timed out. `details.nodes` names the nodes. */
export class TaskTimeoutError extends TimedOutError {
  constructor(readonly run: v1.Run) {
    super(describeEnding(run), run.error?.details ?? {});
  }
}

function describeEnding(run: v1.Run): string {
  return `run ${run.runId} ended ${run.state}: ${run.error?.message}`;
}

/** From `serve()`: the hub has told this process to stop. `details.reason` is `evicted` or `removed`. */
export class AgentStoppedError extends CancelledError {}

/**
 * A step's code threw. It is the same the first time and on replay, so `cause` is a copy with the name and the message
 * of what was thrown. If that was a nested call's error, the copy has its class and its code too.
 */
export class StepError extends Error {
  override name = "StepError";
  declare readonly cause: Error;

  /** `step` is the step's name. */
  constructor(
    readonly step: string,
    cause: Error,
  ) {
    super(`the step \`${step}\` failed: ${cause.message}`, { cause });
  }
}

/** Throw it from a handler: the call fails, and is not tried again. */
export class PermanentError extends Error {
  override name = "PermanentError";
}

/** A day. */
const MAX_RETRY_AFTER_MS = 24 * 60 * 60 * 1000;

/**
 * Throw it from a handler or a step: the call is tried again after this long, and spends no retry. Its skill's `rate`
 * is held back for as long.
 */
export class RetryAfter extends Error {
  override name = "RetryAfter";
  readonly delayMs: number;

  /** A time that has passed counts as 0, so that `resetsAt - Date.now()` needs no guard. */
  constructor(delayMs: number, message = "") {
    if (typeof delayMs !== "number" || !(delayMs <= MAX_RETRY_AFTER_MS)) {
      throw new PermanentError("`RetryAfter` needs a number of milliseconds, of at most a day");
    }
    const wholeMs = Math.max(Math.ceil(delayMs), 0);
    super(message || `the handler asked to be tried again after ${wholeMs} ms`);
    this.delayMs = wholeMs;
  }
}

/** Throw it from a handler that has done no work, or from an offer's hook: another agent should take the call. */
export class Decline extends Error {
  override name = "Decline";
}

/** Throw it from a request's hook to say no. The answer's payload is `{reason, ...details}`. */
export class Reject extends Error {
  override name = "Reject";

  constructor(
    readonly reason: string,
    readonly details: Record<string, v1.Json> = {},
  ) {
    super(reason);
  }
}
