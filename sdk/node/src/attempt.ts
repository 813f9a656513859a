/** One attempt on this agent, from its delivery to its result. It runs on the main thread. */
import type { Semaphore, SemaphoreInterface } from "async-mutex";
import type { AgentStreamHandle } from "./agent-stream-handle.js";
import { labelOf, type Outcome } from "./attempt-outcome.js";
import { AttemptState } from "./attempt-state.js";
import type { Envelope, Envelopes } from "./call-options.js";
import { CancelledError, StepError } from "./errors.js";
import { type HandlerHost, HandlerRun } from "./handler-run.js";
import type { HubConnection } from "./hub-connection.js";
import type { OutgoingRequest, StoredEntries } from "./journal/host.js";
import { readClocks } from "./liveness.js";
import { type Log, reasonOf } from "./log.js";
import type { Checked } from "./messages/check.js";
import type { Metrics } from "./metrics.js";
import type { OutputPiece } from "./output.js";
import { makeReport, MAX_WAITING_REPORT_CHARS, reportChars } from "./progress.js";
import type * as v1 from "./protos.js";
import type { SharedAttempt } from "./shared-attempt.js";
import type { PreparedSkill } from "./skills.js";
import { HandlerSpan } from "./tracing.js";

/** The parts of the agent that an attempt uses. */
export interface AgentServices {
  agentId: string;
  enableTracing: boolean;
  suspendAfterMs: number;
  log: Log;
  metrics: Metrics | undefined;
  stream: AgentStreamHandle;
  hub: HubConnection;
  envelopes: Envelopes;
}

/** What the attempts of one agent share. `HeldAttempts` owns it. */
export interface AttemptEnvironment extends AgentServices {
  slots: Semaphore;
  /** The largest result or report that the hub takes. */
  maxResultBytes: number;
  isDraining: boolean;
  onFinished(attemptId: string): void;
}

/** Resolves when the slot is free. */
type SlotRequest = Promise<[freeSlots: number, release: SemaphoreInterface.Releaser]>;

/**
 * | From             | Event                                                | To       | Sends     |
 * |------------------|------------------------------------------------------|----------|-----------|
 * | Queued           | it has a slot, and the agent is confirmed            | Running  | `started` |
 * | Queued           | it is cancelled, or its journal cannot be read       | Finished | a failure |
 * | Queued           | the agent connects again while it is unconfirmed     | Dropped  |           |
 * | Running          | the handler begins to wait on entries of its journal | Waiting  | `lending` |
 * | Waiting          | its wait is over, and it has a slot again            | Running  | `lending` |
 * | Running, Waiting | the handler returns, throws or is unloaded           | Finished | a result  |
 * | Finished         | the hub acknowledges the result                      | Dropped  |           |
 *
 * Cancellation is a separate signal. It asks a handler to stop, and the state changes only once the handler has.
 * The last transition happens on the stream's thread, which holds the result: see unacknowledged-attempts.ts.
 */
export class Attempt implements HandlerHost {
  drain: HandlerHost["drain"];
  #state = AttemptState.Queued;
  readonly #abortController = new AbortController();
  /** The slot that the attempt has, or is in line for. */
  #slot?: SlotRequest;
  /** In the state `Waiting`: what the hub was last told of a step that works meanwhile. */
  #isStepRunning = false;

  // `#start` fills these in.
  #handlerRun?: HandlerRun;
  #span?: HandlerSpan;
  #startedAtMs = 0;

  constructor(
    readonly delivery: v1.Attempt,
    private readonly shared: SharedAttempt,
    private readonly skill: PreparedSkill,
    private readonly environment: AttemptEnvironment,
  ) {
    this.drain = environment.isDraining ? "delivered" : "none";
  }

  /** Runs the handler once a slot is free and the agent is confirmed, and sends the result. */
  async run(): Promise<void> {
    const stored = this.delivery.hasJournal ? await this.#readJournal() : undefined;
    const { stream } = this.environment;
    while (this.#state === AttemptState.Queued) {
      await this.#requestSlot();
      // Nothing may be awaited from here until the handler starts, or these checks could be out of date by then.
      // Another handler may have kept the thread busy, so a cancel for this attempt may be waiting unread.
      stream.receivePending();
      if (this.#state !== AttemptState.Queued) return;
      if (stream.startDeadline.allowsStart(readClocks())) return this.#start(stored);

      // The agent is unconfirmed. Meanwhile, a handler that is back from a nested call can use the slot.
      this.#releaseSlot();
      await stream.waitForConfirmation();
    }
  }

  /** Asks the handler to stop. An attempt that has not started fails at once, since every delivery needs a result. */
  cancel(reason: string): void {
    this.#abortController.abort(new CancelledError(reason));
    this.#handlerRun?.journal?.cancel(this.signal.reason);
    this.#failIfQueued(reason);
  }

  handleAnswer(answer: v1.EntryAnswer): void {
    this.#handlerRun?.journal?.handleAnswer(answer);
  }

  startDrain(): void {
    this.drain = "began";
    this.#handlerRun?.journal?.noteChange();
  }

  /** Gives up a queued attempt that the stream no longer holds. */
  drop(): void {
    this.#state = AttemptState.Dropped;
    this.#releaseSlot();
  }

  // From here to the private methods is what the handler's run needs. `HandlerHost` describes each.

  get signal(): AbortSignal {
    return this.#abortController.signal;
  }

  get envelopes(): Envelopes {
    return this.environment.envelopes;
  }

  get log(): Log {
    return this.environment.log;
  }

  get teamIdentity(): string {
    return this.environment.hub.endpoint.teamIdentity;
  }

  get maxResultBytes(): number {
    return this.environment.maxResultBytes;
  }

  get suspendAfterMs(): number {
    const { cardEntry } = this.skill;
    return cardEntry.suspendAfterMs ?? cardEntry.suspend_after_ms ?? this.environment.suspendAfterMs;
  }

  receivePending(): void {
    this.environment.stream.receivePending();
  }

  progress(note: string, data: unknown): void {
    if (!this.#isHandlerActive) return;
    const report = makeReport(this.delivery.attemptId, note, data, this.environment.maxResultBytes);
    // A handler that reports faster than the stream can send loses reports. Those that wait still keep its call alive.
    if (this.shared.waitingReportChars > MAX_WAITING_REPORT_CHARS) return;
    const chars = reportChars(report.note, report.data?.text);
    this.shared.addWaitingReport(chars);
    this.environment.stream.send({ type: "progress", report, chars });
  }

  /** Each piece goes to the stream's thread at once, so that a handler which never yields still streams. */
  sendOutput(piece: OutputPiece): void {
    this.environment.stream.send({ type: "output", attemptId: this.delivery.attemptId, piece });
  }

  send(request: OutgoingRequest): void {
    this.environment.stream.send({ type: "entry", attemptId: this.delivery.attemptId, request });
  }

  lendSlot(isStepRunning: boolean): void {
    if (!this.#isHandlerActive) return;
    this.#releaseSlot();
    if (this.#state === AttemptState.Waiting && this.#isStepRunning === isStepRunning) return;
    this.#state = AttemptState.Waiting;
    this.#isStepRunning = isStepRunning;
    this.#sendLending(true, isStepRunning);
  }

  async takeSlotBack(): Promise<void> {
    if (this.#state !== AttemptState.Waiting) return;
    const slot = this.#requestSlot();
    await slot;
    // During the wait, the handler may have begun to wait again or have finished. Either gives this slot up.
    if (this.#slot !== slot) return;
    this.#state = AttemptState.Running;
    this.#sendLending(false, false);
  }

  waitIfInDoubt(): Promise<void> | undefined {
    const { stream } = this.environment;
    // Another handler may have kept the thread busy, so a cancel for this attempt may be waiting unread.
    stream.receivePending();
    return stream.startDeadline.allowsStart(readClocks()) ? undefined : stream.waitForConfirmation();
  }

  async callDirectly(envelope: Envelope, signal: AbortSignal | undefined): Promise<v1.Json> {
    const response = await this.environment.hub.call(envelope, signal);
    return response.result;
  }

  suspend(entryIds: string[]): void {
    this.#endHandler({ suspended: { entryIds } });
    this.#handlerRun?.unload();
  }

  /** False once the handler has returned, though a task that it started may still use its context. */
  get #isHandlerActive(): boolean {
    return this.#state === AttemptState.Running || this.#state === AttemptState.Waiting;
  }

  async #readJournal(): Promise<StoredEntries | undefined> {
    try {
      const entries = await this.environment.hub.readJournal(this.delivery.idempotencyKey, this.signal);
      return new Map(entries.map((entry) => [entry.id, entry]));
    } catch (error) {
      this.#failIfQueued(`the call's journal could not be read: ${reasonOf(error)}`);
      return undefined;
    }
  }

  #failIfQueued(message: string): void {
    if (this.#state !== AttemptState.Queued) return;
    if (this.shared.tryKeep()) this.#finish({ failure: { message } });
    else this.drop();
  }

  async #start(stored: StoredEntries | undefined): Promise<void> {
    // The stream's thread may have dropped the attempt an instant ago, and its message may not be here yet.
    if (!this.shared.tryKeep()) {
      this.drop();
      return;
    }
    const { agentId, enableTracing, stream } = this.environment;
    this.#state = AttemptState.Running;
    stream.send({ type: "started", attemptId: this.delivery.attemptId });

    this.#startedAtMs = performance.now();
    this.#span = enableTracing ? new HandlerSpan(agentId, this.delivery) : undefined;
    const handlerRun = new HandlerRun(this, stored);
    this.#handlerRun = handlerRun;
    const invoke = () => handlerRun.run(this.skill.handler);
    const ending = await (this.#span ? this.#span.run(invoke) : invoke());
    if (!ending) return;
    if (ending.outcome.failure) this.#logFailure(ending.outcome.failure, ending.thrown);
    this.#endHandler(ending.outcome);
  }

  #endHandler(outcome: Outcome): void {
    const durationSeconds = (performance.now() - this.#startedAtMs) / 1000;
    const label = labelOf(outcome, this.signal.aborted);
    this.#span?.end(label, outcome.result?.text);
    this.environment.metrics?.recordAttempt(this.delivery.skill, label, durationSeconds);
    this.#finish(outcome);
  }

  #logFailure({ message, retryAfterMs }: Checked<v1.Failure>, thrown: unknown): void {
    // A handler that was cancelled is expected to throw. A result that is too large has no message.
    if (this.signal.aborted || message === undefined) return;
    if (retryAfterMs != null) {
      this.log("debug", `${this.delivery.skill} is to be tried again after ${retryAfterMs} ms: ${message}`);
      return;
    }
    this.log("warn", `${this.delivery.skill} failed on attempt ${this.delivery.attempt}: ${message}`);
    const origin = thrown instanceof StepError ? thrown.cause : thrown;
    if (origin instanceof Error) this.log("debug", `${origin.stack}`);
  }

  #finish(outcome: Outcome): void {
    const { attemptId } = this.delivery;
    this.#state = AttemptState.Finished;
    this.#releaseSlot();
    this.environment.onFinished(attemptId);
    const skippedEntryId = this.#handlerRun?.journal?.skippedEntryId;
    this.environment.stream.send({ type: "result", result: { attemptId, skippedEntryId, ...outcome } });
  }

  #sendLending(waiting: boolean, stepRunning: boolean): void {
    const lending = { attemptId: this.delivery.attemptId, waiting, stepRunning };
    this.environment.stream.send({ type: "lending", lending });
  }

  #requestSlot(): SlotRequest {
    this.#slot = this.environment.slots.acquire();
    return this.#slot;
  }

  /** A request cannot be taken out of the semaphore's line, so one that still waits is released when its turn comes. */
  #releaseSlot(): void {
    void this.#slot?.then(([, release]) => release());
    this.#slot = undefined;
  }
}
