/** One entry that the handler has made in this attempt. */
import { promiseWithResolvers } from "../promises.js";
import type * as v1 from "../protos.js";
import type { OpenRequest } from "./requests.js";

/**
 * | From              | Event                                         | To      |
 * |-------------------|-----------------------------------------------|---------|
 * | Pending           | the journal has its outcome                   | Ended   |
 * | Pending           | all replayed outcomes have been given out     | Open    |
 * | Open              | a step's code ends                            | Storing |
 * | Open              | a step is about to run while the agent drains | Held    |
 * | Open              | a step meets a budget, or a `RetryAfter`      | Ended   |
 * | Open, Storing     | the hub gives its last answer                 | Ended   |
 * | any but the last  | its signal aborts, or the call is cancelled   | Dropped |
 * | Ended, Dropped    | its turn comes                                | Given   |
 */
export enum EntryPhase {
  /** It has been made, and nothing has been done about it. */
  Pending,
  /** Its request has been sent, or its step's code runs. */
  Open,
  /** A step whose ending has been sent. */
  Storing,
  /** A step that is left for the next attempt. */
  Held,
  /** It has an outcome, which waits for its turn. */
  Ended,
  /** Nobody waits for its outcome. The handler will be told why instead. */
  Dropped,
  Given,
}

export class Entry {
  phase = EntryPhase.Pending;
  /** What the handler awaits. */
  readonly outcome = promiseWithResolvers<v1.JournalEntry>();
  /** The request whose last answer is its outcome. */
  request?: OpenRequest;
  /** How many entries directly inside this step are open. */
  openChildren = 0;
  /** When a sleep is over, by `performance.now()`. */
  wakesAtMs = 0;
  /** Whether a step's own code has started and not ended. */
  isCodeRunning = false;
  /** For a step that can be cancelled alone: it stops the step's code and the entries inside. */
  controller?: AbortController;
  /** The journal has it as cancelled, and so it must stay. */
  isKeptAsCancelled = false;
  /** Each is called once, when the handler no longer waits for the entry. */
  readonly cleanUps: (() => void)[] = [];

  constructor(
    readonly kind: v1.EntryKind,
    readonly id: string,
    /** The step around it. */
    readonly parent: Entry | undefined,
  ) {}

  /** Whether the handler has yet to be given its outcome, and still wants it. */
  get isAwaited(): boolean {
    return this.phase !== EntryPhase.Dropped && this.phase !== EntryPhase.Given;
  }

  cleanUp(): void {
    for (const cleanUp of this.cleanUps.splice(0)) cleanUp();
  }
}
