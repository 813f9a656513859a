/** A promise that is settled from outside, and that can be asked whether it has been. */

/** Node fires a timer at once if its delay is longer than this. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Something that happens once, perhaps with an error. */
export class OneTimeEvent {
  /** Resolves when the event fires, or rejects if it fires with an error. */
  readonly promise: Promise<void>;
  #hasHappened = false;
  #resolve!: () => void;
  #reject!: (error: Error) => void;

  constructor() {
    this.promise = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    // There may be nobody waiting, and an unhandled rejection would end the process.
    this.promise.catch(() => {});
  }

  /** Whether the event has fired, with or without an error. */
  get hasHappened(): boolean {
    return this.#hasHappened;
  }

  /** Only the first call has an effect. */
  fire(error?: Error): void {
    this.#hasHappened = true;
    if (error) this.#reject(error);
    else this.#resolve();
  }

  /** Waits for the event or for the timeout, and returns whether the event has happened. It never throws. */
  async waitAtMost(timeoutMs: number): Promise<boolean> {
    let timer: NodeJS.Timeout | undefined;
    const timedOut = new Promise((resolve) => {
      timer = setTimeout(resolve, Math.min(timeoutMs, MAX_TIMER_MS));
    });
    const happened = this.promise.catch(() => {});
    await Promise.race([happened, timedOut]);
    clearTimeout(timer);
    return this.#hasHappened;
  }
}
