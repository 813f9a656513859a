/** How long clients and agents wait before they try the hub again. */
import { OverloadedError, type ReachError, UnavailableError } from "./errors.js";

/** How long to go on trying while the hub is away or overloaded. */
export const GIVE_UP_AFTER_MS = 60_000;

const FIRST_BACKOFF_MS = 50;
const MAX_BACKOFF_MS = 2000;

/** The wait doubles with each failure in a row. Jitter keeps many clients from coming back at the same moment. */
export function backoffMs(earlierFailures: number): number {
  const fullMs = Math.min(FIRST_BACKOFF_MS * 2 ** earlierFailures, MAX_BACKOFF_MS);
  const jitter = 0.5 + Math.random() / 2;
  return fullMs * jitter;
}

/** Decides how long one request waits between its tries, and when it gives up. */
export class ResendSchedule {
  #failures = 0;
  #giveUpAtMs = Infinity;

  /** Notes a failed try. One that `wasHealthy` starts the count afresh. Returns undefined if it is time to give up. */
  nextWaitMs(error: ReachError, wasHealthy: boolean): number | undefined {
    const nowMs = performance.now();
    if (wasHealthy) this.#failures = 0;
    if (this.#failures === 0) this.#giveUpAtMs = nowMs + GIVE_UP_AFTER_MS;

    const retryAfterMs: number = error.details.retry_after_ms ?? 0;
    const waitMs = backoffMs(this.#failures) + retryAfterMs;
    this.#failures += 1;
    return nowMs + waitMs > this.#giveUpAtMs ? undefined : waitMs;
  }
}

export function isTemporary(error: ReachError): boolean {
  if (error instanceof OverloadedError) return true;
  // A hub that has no embedding model will not get one while we wait.
  return error instanceof UnavailableError && error.details.model !== "missing";
}
