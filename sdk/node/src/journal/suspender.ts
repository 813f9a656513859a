/** Decides when a durable handler is unloaded. */
import { MAX_TIMER_MS } from "../one-time-event.js";
import type { Activity } from "./activity.js";
import type { JournalHost } from "./host.js";

/** Even before a long sleep, the handler gets this long to make the entries that it awaits beside that. */
const SETTLING_MS = 50;

export class Suspender {
  /** Whether the handler has used a step, a sleep, an ask or a receive, in this attempt or an earlier one. */
  isDurable = false;
  /** Set while the handler only waits. */
  #timer?: NodeJS.Timeout;

  constructor(
    private readonly host: JournalHost,
    private readonly activity: Activity,
  ) {}

  /** Whether the handler is to be unloaded as soon as no step works. It starts no new step meanwhile. */
  get isLeaving(): boolean {
    return this.host.drain === "began" && this.#mayUnload;
  }

  /** The handler has run as far as it can, and has been given every outcome that has come. */
  noteIdle(): void {
    if (!this.#mayUnload) return;
    if (!this.activity.onlyWaits) {
      this.stopTimer();
      this.leaveIfDraining();
    } else if (this.host.drain === "none") {
      this.#timer ??= this.#startSettling();
    } else {
      this.#suspendUntilEntryEnds();
    }
  }

  /** With no ids, the call resumes at once, on another agent. */
  leaveIfDraining(): void {
    if (this.isLeaving && !this.activity.isStepWorking) this.host.suspend([]);
  }

  stopTimer(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  get #mayUnload(): boolean {
    return this.isDurable && !this.host.delivery.atMostOnce && !this.host.signal.aborted;
  }

  #startSettling(): NodeJS.Timeout {
    const { suspendAfterMs } = this.host;
    const settlingMs = Math.min(SETTLING_MS, suspendAfterMs);
    const longSleepEndsAfterMs = performance.now() + suspendAfterMs;
    const onSettled = () => {
      const hasLongSleep = [...this.activity.openWaits].some(({ wakesAtMs }) => wakesAtMs > longSleepEndsAfterMs);
      const restMs = Math.min(suspendAfterMs - settlingMs, MAX_TIMER_MS);
      if (hasLongSleep) this.#suspendUntilEntryEnds();
      else this.#timer = setTimeout(() => this.#suspendUntilEntryEnds(), restMs);
    };
    return setTimeout(onSettled, settlingMs);
  }

  #suspendUntilEntryEnds(): void {
    this.host.suspend([...this.activity.openWaits].map(({ id }) => id));
  }
}
