/** One run of a handler, from the top: its context, its journal and its outcome. Agents and the test kit share it. */
import { type Outcome, outcomeOfReturned, outcomeOfThrown } from "./attempt-outcome.js";
import type { Context } from "./context.js";
import type { JournalHost, StoredEntries } from "./journal/host.js";
import { stepKey } from "./journal/ids.js";
import { Journal } from "./journal/journal.js";
import { NestedCalls } from "./journal/nested-calls.js";
import { step, type StepOptions } from "./journal/steps.js";
import { ask, race, receive, sleep } from "./journal/waits.js";
import { reasonOf } from "./log.js";
import { Output, type OutputPiece } from "./output.js";
import { markHandled } from "./promises.js";
import type { Json } from "./protos.js";
import { runAsPartOf, type RunningHandler } from "./running-handler.js";
import type { Handler } from "./skills.js";

export interface HandlerHost extends JournalHost {
  /** Names the hub and the team. */
  readonly teamIdentity: string;
  /** Handles what the hub has sent, such as a cancel, without waiting for the event loop. */
  receivePending(): void;
  progress(note: string, data: unknown): void;
  sendOutput(piece: OutputPiece): void;
}

/** How a handler ended. `thrown` goes with a failure. */
export interface HandlerEnding {
  outcome: Outcome;
  thrown?: unknown;
}

export class HandlerRun {
  /** Most handlers make no entry, so this is made with the first. */
  #journal?: Journal;
  #nestedCalls?: NestedCalls;
  #output?: Output;
  #unloadHooks?: (() => unknown)[];
  #state: Journal["state"] = "active";

  constructor(
    private readonly host: HandlerHost,
    private readonly stored?: StoredEntries,
  ) {
    if (stored) this.#openJournal();
  }

  get journal(): Journal | undefined {
    return this.#journal;
  }

  /** Gives nothing if the handler ends after it has been unloaded. Mostly it then never ends at all. */
  async run(handler: Handler): Promise<HandlerEnding | undefined> {
    const { delivery, teamIdentity } = this.host;
    const context = this.#createContext();
    const running: RunningHandler = { teamIdentity, deliveryContext: delivery.context, context };
    let ending: HandlerEnding;
    try {
      const returned: unknown = await runAsPartOf(running, () => handler(delivery.payload, context));
      ending = { outcome: outcomeOfReturned(returned, this.host.maxResultBytes) };
    } catch (thrown) {
      ending = { outcome: outcomeOfThrown(thrown, this.#journal?.hasEntries ?? false), thrown };
    }
    if (this.#state === "unloaded") return undefined;

    this.#state = "returned";
    // A task that outlives the handler is no longer part of this call.
    running.deliveryContext = "";
    this.#nestedCalls?.handOver();
    this.#journal?.close();
    return ending;
  }

  /** Leaves the handler where it is, for good. */
  unload(): void {
    this.#state = "unloaded";
    this.#journal?.unload();
    for (const cleanUp of this.#unloadHooks?.splice(0) ?? []) void this.#runUnloadHook(cleanUp);
  }

  async #runUnloadHook(cleanUp: () => unknown): Promise<void> {
    try {
      await cleanUp();
    } catch (error) {
      this.host.log("error", `an \`onUnload\` hook of ${this.host.delivery.skill} failed: ${reasonOf(error)}`);
    }
  }

  #openJournal(): Journal {
    if (this.#journal) return this.#journal;
    this.#journal = new Journal(this.host, this.stored ?? new Map());
    this.#journal.state = this.#state;
    return this.#journal;
  }

  #openNestedCalls(): NestedCalls {
    this.#nestedCalls ??= new NestedCalls(this.#openJournal());
    return this.#nestedCalls;
  }

  /** Gives nothing once the handler has ended or is unloaded, though a task that it started may still emit. */
  #openOutput(): Output | undefined {
    if (this.#state !== "active") return undefined;
    this.#output ??= new Output(this.host);
    return this.#output;
  }

  #currentStepId(): string {
    return this.#journal?.scope.ids.stepId ?? "";
  }

  #currentKey(): string {
    const stepId = this.#currentStepId();
    return stepId ? stepKey(this.host.delivery, stepId) : this.host.delivery.idempotencyKey;
  }

  #currentSignal(): AbortSignal {
    return this.#journal?.scope.signal ?? this.host.signal;
  }

  #createContext(): Context {
    const { host } = this;
    const { skill, attempt, traceId, spanId, from, intent } = host.delivery;
    const currentKey = () => this.#currentKey();
    const currentSignal = () => this.#currentSignal();
    // Entries are often made together and awaited in turn. One that fails early must not end the process.
    const enter = (make: (journal: Journal) => Promise<Json>) => markHandled(make(this.#openJournal()));
    return {
      skill,
      attempt,
      traceId,
      spanId,
      from,
      intent,
      get idempotencyKey() {
        return currentKey();
      },
      get signal() {
        return currentSignal();
      },
      get cancelled() {
        host.receivePending();
        return currentSignal().aborted;
      },
      progress: (note, data) => host.progress(note, data),
      emit: (data) => this.#openOutput()?.emit(data, this.#currentStepId()),
      usage: (amounts) => this.#openOutput()?.usage(amounts, this.#currentStepId()),
      call: (intent, payload, options = {}) => enter(() => this.#openNestedCalls().call(intent, payload, options)),
      step: (name: string, code: () => unknown, options: StepOptions = {}) =>
        enter((journal) => step(journal, name, code, options)),
      sleep: (durationMs, options = {}) => enter((journal) => sleep(journal, durationMs, options)),
      ask: (type, to, payload, options = {}) => enter((journal) => ask(journal, type, to, payload, options)),
      receive: (options = {}) => enter((journal) => receive(journal, options)),
      race: (branches) => enter((journal) => race(journal, branches)),
      onUnload: (cleanUp) => {
        this.#unloadHooks ??= [];
        this.#unloadHooks.push(cleanUp);
      },
    };
  }
}
