/** One attempt in the test kit. The handler has its real context and replay, over a journal in memory. */
import { type Envelope, Envelopes } from "../call-options.js";
import { CancelledError } from "../errors.js";
import { type HandlerEnding, type HandlerHost, HandlerRun } from "../handler-run.js";
import type { OutgoingRequest, StoredEntries } from "../journal/host.js";
import { createLog } from "../log.js";
import type { OutputPiece } from "../output.js";
import { makeReport } from "../progress.js";
import { markHandled, promiseWithResolvers } from "../promises.js";
import type * as v1 from "../protos.js";
import type { Handler } from "../skills.js";
import type { MemoryJournal } from "./memory-journal.js";
import type { MemoryOutput } from "./memory-output.js";

export class TestAttempt implements HandlerHost {
  readonly delivery: v1.Attempt;
  readonly signal: AbortSignal = new AbortController().signal;
  readonly envelopes = new Envelopes();
  readonly log = createLog("test", "warn");
  readonly teamIdentity = "";
  /** The hub's default. */
  readonly maxResultBytes = 16 << 20;
  /** Sleeps are skipped, so a handler that only waits for this long waits for a message that will never come. */
  readonly suspendAfterMs = 1000;
  readonly drain = "none";
  /** What earlier attempts stored, less what this one has asked for. */
  readonly unrequested: StoredEntries;
  readonly #handlerRun: HandlerRun;
  readonly #ending = promiseWithResolvers<HandlerEnding | "crashed">();
  #isOver = false;
  #answersOnTheirWay = 0;

  /** It crashes as soon as the journal has `crashAfter` endings. */
  constructor(
    private readonly journal: MemoryJournal,
    private readonly output: MemoryOutput,
    delivery: v1.Attempt,
    crashAfter = Infinity,
  ) {
    this.unrequested = journal.beginAttempt({
      onAnswer: (answer) => this.#answerSoon(answer),
      onEnded: () => {
        if (journal.endedCount === crashAfter) this.#crash();
      },
    });
    this.delivery = { ...delivery, attempt: journal.attempt, hasJournal: this.unrequested.size > 0 };
    this.#handlerRun = new HandlerRun(this, this.unrequested);
  }

  run(handler: Handler): Promise<HandlerEnding | "crashed"> {
    void this.#handlerRun.run(handler).then((ending) => ending && this.#ending.resolve(ending));
    return this.#ending.promise;
  }

  /** Stops the handler, and makes `run` throw this. */
  fail(error: unknown): void {
    this.#stop();
    this.#ending.reject(error);
    void markHandled(this.#ending.promise);
  }

  send(request: OutgoingRequest): void {
    if (!this.#isOver) this.journal.handle(request);
  }

  sendOutput(piece: OutputPiece): void {
    if (!this.#isOver) this.output.add(piece);
  }

  lendSlot(isStepRunning: boolean): void {
    if (!isStepRunning && this.#answersOnTheirWay === 0) this.journal.skipTime();
  }

  async takeSlotBack(): Promise<void> {}

  waitIfInDoubt(): undefined {}

  receivePending(): void {}

  /** The report goes nowhere, but one that a hub would refuse throws. */
  progress(note: string, data: unknown): void {
    makeReport("", note, data, this.maxResultBytes);
  }

  async callDirectly({ intent }: Envelope): Promise<never> {
    throw new CancelledError(`the handler ended before its call to \`${intent}\` did`);
  }

  suspend(entryIds: string[]): void {
    this.fail(new Error(`the handler waits for a message (${entryIds.join(", ")}), and \`messages\` has no more`));
  }

  #answerSoon(answer: v1.EntryAnswer): void {
    this.#answersOnTheirWay += 1;
    setImmediate(() => {
      this.#answersOnTheirWay -= 1;
      this.#handlerRun.journal?.handleAnswer(answer);
      // The journal ignores an answer that nobody waits for any more, yet time may be skipped only after the last.
      this.#handlerRun.journal?.noteChange();
    });
  }

  #crash(): void {
    this.#stop();
    this.#ending.resolve("crashed");
  }

  #stop(): void {
    this.#isOver = true;
    // This may be called from inside the journal, which must first finish what it is doing.
    queueMicrotask(() => this.#handlerRun.unload());
  }
}
