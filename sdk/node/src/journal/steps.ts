/** `context.step`: runs the handler's own code once, and stores what came of it. */
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { noteRefusal } from "../attempt-outcome.js";
import type { Abortable } from "../call-options.js";
import { InvalidArgumentError, PermanentError } from "../errors.js";
import { checkKeys } from "../faults.js";
import { interruptionOf } from "../interruptions.js";
import { parseJson, stringifyJson } from "../json.js";
import { reasonOf } from "../log.js";
import type { Checked } from "../messages/check.js";
import { promiseWithResolvers } from "../promises.js";
import type * as v1 from "../protos.js";
import { formatIssues, isStandardSchema } from "../standard-schema.js";
import { Entry } from "./entry.js";
import { EntryIds, stepStem } from "./ids.js";
import type { Journal } from "./journal.js";
import { runInScope, type Scope } from "./scope.js";
import { fromStoredError, toStoredError, unusableResultError } from "./step-failures.js";

export interface StepOptions extends Abortable {
  /** Parses the result after its trip through JSON, both the first time and on replay. */
  returns?: StandardSchemaV1;
}

export const MAX_STEP_NAME_BYTES = 256;
/** The hub is told of a step that is still running after this long, so that the journal shows it. */
const ANNOUNCE_AFTER_MS = 100;

export async function step(journal: Journal, name: string, code: () => unknown, options: StepOptions) {
  try {
    checkStep(name, code, options);
  } catch (misuse) {
    // Another attempt would run the same code.
    noteRefusal(misuse);
  }
  const result = await new Step(journal, name, code).make(options.signal);
  if (!options.returns) return result;
  const parsed = await options.returns["~standard"].validate(result);
  if (!parsed.issues) return parsed.value;
  throw unusableResultError(name, `does not fit \`returns\`: ${formatIssues("result", parsed.issues)}`);
}

class Step {
  readonly #scope: Scope;
  readonly #entry: Entry;
  /** What the code returned, if it ran in this attempt. The hub does not send that back. */
  #resultText?: string;
  #errorStack?: string;
  #hasCheckedBudget = false;

  constructor(
    private readonly journal: Journal,
    private readonly name: string,
    private readonly code: () => unknown,
  ) {
    this.#scope = journal.scope;
    const { ids } = this.#scope;
    // Steps of one name are told apart by their order alone, which a replay of parallel work need not repeat.
    if (journal.state === "active" && ids.unfinishedSteps.has(name)) {
      throw new PermanentError(
        `the step \`${name}\` was started while another of that name is unfinished; ` +
          "put what differs between them into the name",
      );
    }
    this.#entry = new Entry("step", ids.next(stepStem(name)).id, this.#scope.step);
  }

  async make(signal: AbortSignal | undefined): Promise<v1.Json> {
    const entry = this.#entry;
    const { ids, signal: scopeSignal } = this.#scope;
    if (signal || scopeSignal) entry.controller = new AbortController();
    // The code runs in a callback of this promise, and so in the asynchronous context of whoever made the step.
    const started = promiseWithResolvers<void>();
    void started.promise.then(() => this.#run());

    const outcome = this.journal.make(entry, [signal, scopeSignal], started.resolve);
    if (entry.isAwaited) {
      ids.unfinishedSteps.add(this.name);
      entry.cleanUps.push(() => ids.unfinishedSteps.delete(this.name));
    }
    const ending = await outcome.catch(noteRefusal);
    if (ending.error) throw fromStoredError(this.name, ending.error, this.#errorStack);
    return this.#resultText === undefined ? ending.result : parseJson(this.#resultText);
  }

  async #run(): Promise<void> {
    const { journal } = this;
    const entry = this.#entry;
    let mayRun = this.#mayRun();
    while (mayRun instanceof Promise) {
      await mayRun;
      mayRun = this.#mayRun();
    }
    if (!mayRun) return;

    const announcement = setTimeout(() => journal.notify(entry, { stepBegan: this.name }), ANNOUNCE_AFTER_MS);
    entry.cleanUps.push(() => clearTimeout(announcement));
    const startedAtMs = performance.now();
    entry.isCodeRunning = true;
    const ending = await this.#callCode();
    entry.isCodeRunning = false;
    clearTimeout(announcement);

    const { signal } = journal.host;
    if (signal.aborted) journal.drop(entry, signal.reason);
    if (!entry.isAwaited) return;
    journal.abandonReceivesIn(entry);
    if (ending instanceof Error) return journal.failUnrecorded(entry, ending);
    const tookUs = Math.round((performance.now() - startedAtMs) * 1000);
    journal.request(entry, { stepEnded: { name: this.name, tookUs, ...ending } });
  }

  /** After a promise, ask again. The budget is checked last, since it may run out during a wait for the slot. */
  #mayRun(): boolean | Promise<void> {
    const { journal } = this;
    const mayRun = journal.mayRunStep(this.#entry);
    if (mayRun !== true || !journal.host.delivery.hasBudget || this.#hasCheckedBudget) return mayRun;
    this.#hasCheckedBudget = true;
    return journal.checkBudget(this.#entry);
  }

  /** Gives the ending to store, or else an interruption, which is passed on as it is. */
  async #callCode(): Promise<Checked<v1.StepEnding> | Error> {
    const entry = this.#entry;
    const scope = {
      root: this.#scope.root,
      ids: new EntryIds(entry.id),
      step: entry,
      signal: entry.controller?.signal,
    };
    try {
      this.#resultText = this.#stringify(await runInScope(scope, this.code));
      return { result: { text: this.#resultText } };
    } catch (thrown) {
      if (thrown instanceof Error) this.#errorStack = thrown.stack;
      return interruptionOf(thrown) ?? { error: toStoredError(thrown) };
    }
  }

  #stringify(result: unknown): string {
    let text: string;
    try {
      text = stringifyJson(result);
    } catch (error) {
      throw unusableResultError(this.name, `cannot be written as JSON: ${reasonOf(error)}`);
    }
    const bytes = Buffer.byteLength(text);
    const { maxResultBytes } = this.journal.host;
    if (bytes <= maxResultBytes) return text;
    throw unusableResultError(this.name, `is ${bytes} bytes, larger than ${maxResultBytes} (max_payload_bytes)`);
  }
}

function checkStep(name: unknown, code: unknown, options: StepOptions): void {
  const isText = typeof name === "string" && name !== "" && name.isWellFormed();
  if (!isText || Buffer.byteLength(name) > MAX_STEP_NAME_BYTES) {
    throw new InvalidArgumentError(`a step's name must be text of 1 to ${MAX_STEP_NAME_BYTES} bytes`);
  }
  if (typeof code !== "function") {
    throw new InvalidArgumentError(`the step \`${name}\` needs a function, as in step(name, () => work())`);
  }
  checkKeys("the step", options, ["returns", "signal"]);
  if (options.returns !== undefined && !isStandardSchema(options.returns)) {
    throw new InvalidArgumentError(`\`returns\` of the step \`${name}\` must be a Standard Schema, such as Zod's`);
  }
}
