/**
 * One attempt's side of its call's journal. It replays the entries that are stored, starts the others, and gives the
 * handler their outcomes one at a time. docs/agent-protocol.md has the rules, and entry.ts the phases of an entry.
 * steps.ts and waits.ts make the entries.
 */
import { onAbort } from "../abort.js";
import { BudgetExceededError, CancelledError, ReachError } from "../errors.js";
import type * as v1 from "../protos.js";
import { Activity } from "./activity.js";
import { type Entry, EntryPhase } from "./entry.js";
import type { EntryAction, JournalHost, StoredEntries } from "./host.js";
import { enclosingStepIds, EntryIds } from "./ids.js";
import { OrderQueue } from "./order-queue.js";
import { EntryRequests } from "./requests.js";
import { currentScope, type Scope } from "./scope.js";
import { SlotLoan } from "./slot-loan.js";
import { Suspender } from "./suspender.js";

/** The order of what the hub does not store, such as an abort. It comes before every stored outcome. */
const UNSTORED_ORDER = -1;

/** What the handler is to be given for an entry: how it ended, or else an error. */
type Turn = { entry: Entry; ending: v1.JournalEntry } | { entry: Entry; error: unknown };

export class Journal {
  /** Whether the handler has made an entry in this attempt. */
  hasEntries = false;
  /** `returned`: the handler has ended. `unloaded`: it must never run on. */
  state: "active" | "returned" | "unloaded" = "active";
  readonly #outermostScope: Scope;
  readonly #activity = new Activity();
  readonly #requests: EntryRequests;
  readonly #slot: SlotLoan;
  readonly #suspender: Suspender;
  /** The ids of the stored guarded calls, by their own id and by that of each step around them. */
  readonly #guardedCalls = new Map<string, string[]>();
  /** Of the entries that are to be replayed, the one that succeeded last. */
  readonly #lastSuccessId: string;
  /** The entries that the handler has not been given. */
  readonly #unfinished = new Set<Entry>();
  readonly #turns = new OrderQueue<Turn>();
  /** The pending entries, each with the function that starts it. */
  readonly #toStart = new Map<Entry, () => void>();
  /** The entries that did not succeed, and that the hub must keep if the handler goes on. */
  #idsToKeep: string[] = [];
  #unansweredKeeps = 0;
  #isAdvanceScheduled = false;

  constructor(
    readonly host: JournalHost,
    private readonly stored: StoredEntries,
  ) {
    const ids = new EntryIds("");
    this.#outermostScope = { root: ids, ids };
    this.#requests = new EntryRequests(host);
    this.#slot = new SlotLoan(host, this.#activity, () => this.noteChange());
    this.#suspender = new Suspender(host, this.#activity);
    for (const entry of stored.values()) this.#noteStored(entry);
    this.#lastSuccessId = lastSuccessId(stored);
  }

  /** The id of the replayed entry that succeeded last, if the handler has not asked for it. Otherwise empty. */
  get skippedEntryId(): string {
    return this.stored.has(this.#lastSuccessId) ? this.#lastSuccessId : "";
  }

  get scope(): Scope {
    return currentScope(this.#outermostScope);
  }

  /**
   * Replays a new entry, or else calls `start` when its time has come. Any of the signals ends the wait. The promise
   * never settles if the handler is unloaded first.
   */
  make(entry: Entry, signals: (AbortSignal | undefined)[], start: () => void): Promise<v1.JournalEntry> {
    if (this.state === "unloaded") return entry.outcome.promise;
    this.host.signal.throwIfAborted();
    if (this.state === "returned") throw new CancelledError(`the handler has ended, so it can make no ${entry.kind}`);

    this.hasEntries = true;
    if (entry.kind !== "call") this.#suspender.isDurable = true;
    if (this.#suspender.isDurable) this.#keepEarlierEntries();
    this.#unfinished.add(entry);
    const givenSignals = signals.filter((signal) => signal !== undefined);
    const isReplayed = this.#replay(entry, givenSignals.length > 0);
    for (const signal of givenSignals) this.#abandonOnAbort(entry, signal);
    if (!isReplayed && entry.isAwaited) this.#startInTurn(entry, start);
    return entry.outcome.promise;
  }

  /** Sends the request whose last answer is the entry's outcome. */
  request(entry: Entry, action: EntryAction): void {
    if (entry.kind === "step") this.#activity.move(entry, EntryPhase.Storing);
    entry.request = this.#requests.send(entry.id, action, (answer) => this.#handleEntryAnswer(entry, answer));
    // A nested call may need this very slot, so it is lent in the same frame.
    if (entry.kind === "call") this.#slot.lendIfWaiting();
  }

  notify(entry: Entry, action: EntryAction): void {
    if (this.state === "active" && !this.host.signal.aborted) this.#requests.notify(entry.id, action);
  }

  /** Says whether an open step's code may start now. After a promise, ask again. */
  mayRunStep(step: Entry): boolean | Promise<void> {
    const doubt = this.host.waitIfInDoubt();
    if (this.state !== "active" || step.phase !== EntryPhase.Open) return false;
    if (!this.#suspender.isLeaving) return doubt ?? this.#slot.reclaim() ?? true;
    this.#activity.move(step, EntryPhase.Held);
    this.noteChange();
    return false;
  }

  /** Asks whether a budget lets an open step run. A refusal ends the step. After a cancel, this never settles. */
  checkBudget(step: Entry): Promise<void> {
    return new Promise((resolve) => {
      this.#requests.send(step.id, { checkBudget: true }, ({ refusal }) => {
        if (refusal) this.failUnrecorded(step, ReachError.from(refusal));
        resolve();
      });
    });
  }

  /** Ends an entry with an error that the hub does not store, so that the next attempt does the entry afresh. */
  failUnrecorded(entry: Entry, error: unknown): void {
    if (entry.isAwaited) this.#end({ entry, error }, UNSTORED_ORDER);
  }

  handleAnswer(answer: v1.EntryAnswer): void {
    this.#requests.handleAnswer(answer);
  }

  /** Stops waiting for an entry, which then fails with this error. Nothing is sent. */
  drop(entry: Entry, error: unknown): void {
    if (!entry.isAwaited) return;
    this.#stopAwaiting(entry, EntryPhase.Dropped);
    this.#turns.add({ entry, error }, UNSTORED_ORDER);
    entry.controller?.abort(error);
    this.noteChange();
  }

  /** Gives back whatever the open receives inside a step may take. They never settle. */
  abandonReceivesIn(step: Entry): void {
    if (step.openChildren === 0) return;
    for (const entry of this.#awaitedEntries()) {
      if (entry.kind === "receive" && entry.parent === step) this.#abandonQuietly(entry);
    }
  }

  /** The attempt has been cancelled, so no request will be answered. */
  cancel(reason: unknown): void {
    this.#requests.forgetAll();
    this.#unansweredKeeps = 0;
    for (const entry of this.#awaitedEntries()) {
      // A step fails only once its code has stopped. Until then it has the slot, and a retry could double its work.
      if (entry.isCodeRunning) entry.controller?.abort(reason);
      else this.drop(entry, reason);
    }
  }

  /** The handler has returned or thrown. What is still open never settles, since a rejection might go unhandled. */
  close(): void {
    for (const entry of this.#awaitedEntries()) {
      if (entry.kind === "receive") this.#abandonQuietly(entry);
    }
    this.#stop("returned");
  }

  /** From now on nothing settles, and nothing here refers to the handler, so that its memory can be collected. */
  unload(): void {
    this.#stop("unloaded");
  }

  /** Looks again at what to do next, once the handler has run as far as it can. */
  noteChange(): void {
    this.#suspender.stopTimer();
    if (this.#isAdvanceScheduled) return;
    this.#isAdvanceScheduled = true;
    setImmediate(this.#advance);
  }

  /** Does one thing. Node runs every promise callback that this causes before the next `setImmediate`. */
  readonly #advance = (): void => {
    this.#isAdvanceScheduled = false;
    if (this.state !== "active" || this.#unansweredKeeps > 0) return;
    if (this.#slot.reclaim()) {
      this.#suspender.leaveIfDraining();
    } else if (!this.#turns.isEmpty) {
      this.#give(this.#turns.take()!);
    } else if (this.#toStart.size > 0) {
      for (const [entry, start] of this.#toStart) this.#start(entry, start);
    } else {
      this.#slot.lendIfWaiting();
      this.#suspender.noteIdle();
    }
  };

  #awaitedEntries(): Entry[] {
    return [...this.#unfinished].filter((entry) => entry.isAwaited);
  }

  #noteStored({ id, kind, call }: v1.JournalEntry): void {
    if (kind !== "call") this.#suspender.isDurable = true;
    if (!call?.guarded) return;
    for (const coveringId of [...enclosingStepIds(id), id]) {
      const callIds = this.#guardedCalls.get(coveringId) ?? [];
      callIds.push(id);
      this.#guardedCalls.set(coveringId, callIds);
    }
  }

  /** Nothing else happens until the hub has answered. Otherwise a crash could undo a failure that was acted on. */
  #keepEarlierEntries(): void {
    if (this.#idsToKeep.length === 0) return;
    const onAnswer = () => {
      this.#unansweredKeeps -= 1;
      this.noteChange();
    };
    this.#unansweredKeeps += this.#idsToKeep.length;
    for (const id of this.#idsToKeep) this.#requests.send(id, { keep: true }, onAnswer);
    this.#idsToKeep = [];
  }

  /** Returns whether the entry has been given its stored outcome. */
  #replay(entry: Entry, canBeAborted: boolean): boolean {
    const stored = this.stored.get(entry.id);
    this.stored.delete(entry.id);
    if (!stored?.replayed) return false;
    for (const callId of this.#guardedCalls.get(entry.id) ?? []) this.#requests.send(callId, { repeat: true });
    // The handler gave this one up before, and its signal will do so again.
    entry.isKeptAsCancelled = stored.state === "cancelled" && entry.kind === "receive" && canBeAborted;
    if (entry.isKeptAsCancelled) return false;
    this.#end({ entry, ending: stored }, stored.order);
    return true;
  }

  #startInTurn(entry: Entry, start: () => void): void {
    // With a journal, the handler may be about to make an entry that is replayed, and that wins a race with this one.
    const mustWait = this.host.delivery.hasJournal || this.#unansweredKeeps > 0 || this.#toStart.size > 0;
    if (!mustWait) return this.#start(entry, start);
    this.#toStart.set(entry, start);
    this.noteChange();
  }

  #start(entry: Entry, start: () => void): void {
    this.#toStart.delete(entry);
    this.#activity.move(entry, EntryPhase.Open);
    if (!entry.isKeptAsCancelled) start();
    // A step that runs alone changes nothing about the slot or the unloading.
    if (this.#activity.openWaits.size > 0) this.noteChange();
  }

  #handleEntryAnswer(entry: Entry, { wait, ended, refusal }: v1.EntryAnswer): void {
    if (!entry.isAwaited) return;
    if (ended) {
      this.#end({ entry, ending: ended }, ended.order);
    } else if (refusal) {
      this.failUnrecorded(entry, ReachError.from(refusal));
    } else if (wait) {
      if (entry.kind === "sleep") entry.wakesAtMs = performance.now() + wait.remainingMs;
      this.#activity.noteWait(entry, wait.onlyWaits);
      this.noteChange();
    }
  }

  #end(turn: Turn, order: number): void {
    this.#activity.move(turn.entry, EntryPhase.Ended);
    this.#turns.add(turn, order);
    this.noteChange();
  }

  #give(turn: Turn): void {
    const { entry } = turn;
    this.noteChange();
    // An entry that was dropped after it had ended has two turns. The drop's comes first.
    if (entry.phase === EntryPhase.Given) return;
    this.#stopAwaiting(entry, EntryPhase.Given);
    this.#unfinished.delete(entry);
    if ("error" in turn) return entry.outcome.reject(turn.error);
    if (needsKeeping(turn.ending)) this.#idsToKeep.push(entry.id);
    entry.outcome.resolve(turn.ending);
  }

  #abandonOnAbort(entry: Entry, signal: AbortSignal): void {
    const abandon = () => {
      // A cancel of the whole call aborts the signals of its steps too, and is dealt with in `cancel`.
      if (!entry.isAwaited || this.host.signal.aborted) return;
      this.#sendAbandon(entry);
      this.drop(entry, signal.reason);
    };
    if (signal.aborted) abandon();
    else entry.cleanUps.push(onAbort(signal, abandon));
  }

  #abandonQuietly(entry: Entry): void {
    this.#sendAbandon(entry);
    this.#stopAwaiting(entry, EntryPhase.Given);
    this.#unfinished.delete(entry);
  }

  #sendAbandon(entry: Entry): void {
    if (entry.kind === "step") return;
    this.#requests.send(entry.id, { abandon: true }, undefined, entry.request);
    if (entry.kind === "receive" && !entry.isKeptAsCancelled) this.#idsToKeep.push(entry.id);
  }

  #stopAwaiting(entry: Entry, phase: EntryPhase.Dropped | EntryPhase.Given): void {
    this.#activity.move(entry, phase);
    this.#toStart.delete(entry);
    entry.cleanUp();
  }

  #stop(state: "returned" | "unloaded"): void {
    this.state = state;
    this.#suspender.stopTimer();
    this.#requests.forgetAll();
    for (const entry of this.#unfinished) this.#stopAwaiting(entry, EntryPhase.Given);
    this.#unfinished.clear();
    this.#turns.clear();
  }
}

function lastSuccessId(stored: StoredEntries): string {
  let last: v1.JournalEntry | undefined;
  for (const entry of stored.values()) {
    if (!entry.replayed || entry.state !== "succeeded" || (last && last.order > entry.order)) continue;
    // The code of a replayed step does not run, so nothing will ask for the entries inside it.
    const isInReplayedStep = enclosingStepIds(entry.id).some((stepId) => stored.get(stepId)?.replayed);
    if (!isInReplayedStep) last = entry;
  }
  return last?.id ?? "";
}

/** Whether a later attempt would do the entry afresh, unless it is told to keep it. */
function needsKeeping({ state, request, error, kept }: v1.JournalEntry): boolean {
  // A nested call that ran out of budget must be tried afresh once the budget has been raised.
  if (kept || error?.code === BudgetExceededError.code) return false;
  return state !== "succeeded" || (request !== null && request.status !== "approved");
}
