/** The calls that one attempt's handler makes through `context.call`. */
import { followSignals } from "../abort.js";
import { noteFinalError } from "../attempt-outcome.js";
import type { CallOptions, Envelope } from "../call-options.js";
import { ReachError } from "../errors.js";
import { promiseWithResolvers } from "../promises.js";
import type { Json } from "../protos.js";
import { activeSpanIds } from "../tracing.js";
import { Entry } from "./entry.js";
import { checkRequestSize, throwUnlessSucceeded } from "./exchange.js";
import { hashOf } from "./ids.js";
import type { Journal } from "./journal.js";

export class NestedCalls {
  /** For each call that is awaited, the function that goes on waiting for it apart from the journal. */
  readonly #handOvers = new Set<() => void>();

  constructor(private readonly journal: Journal) {}

  async call(intent: string, payload: unknown, options: CallOptions): Promise<Json> {
    const { scope } = this.journal;
    const envelope = this.#makeEnvelope(intent, payload, options, scope.ids.stepId);
    // The call is counted only now, so that one with a fault in its options takes no number.
    const { id, occurrence } = scope.ids.next(`call:${hashOf(intent, payload ?? {})}`);
    envelope.parent!.occurrence = occurrence;
    const { to = "", idempotencyKey = "" } = envelope;
    const suffix = to || idempotencyKey ? `:${hashOf(to, idempotencyKey)}` : "";
    const entry = new Entry("call", id + suffix, scope.step);

    const signals = [options.signal, scope.signal];
    try {
      if (this.journal.state === "returned") return await this.#callDirectly(envelope, signals);
      return await this.#callAsEntry(entry, envelope, signals);
    } catch (error) {
      if (error instanceof ReachError) noteFinalError(error, error.code);
      throw error;
    }
  }

  /** The handler has ended, and the hub will answer no entry. A task that outlives it still gets its calls' outcomes. */
  handOver(): void {
    for (const handOver of this.#handOvers) handOver();
  }

  #callAsEntry(entry: Entry, envelope: Envelope, signals: (AbortSignal | undefined)[]): Promise<Json> {
    const { journal } = this;
    checkRequestSize("the call", envelope, journal.host.maxResultBytes);
    const outcome = journal.make(entry, signals, () => journal.request(entry, { call: envelope }));
    const { promise, resolve, reject } = promiseWithResolvers<Json>();
    outcome.then(throwUnlessSucceeded).then(({ result }) => resolve(result), reject);
    if (journal.state === "active" && entry.isAwaited) {
      const handOver = () => resolve(this.#callDirectly(envelope, signals));
      this.#handOvers.add(handOver);
      entry.cleanUps.push(() => this.#handOvers.delete(handOver));
    }
    return promise;
  }

  /** The envelope leads to the same key as its entry does, so a call that is under way is joined. */
  async #callDirectly(envelope: Envelope, signals: (AbortSignal | undefined)[]): Promise<Json> {
    const { host } = this.journal;
    const { controller, release } = followSignals(host.signal, ...signals);
    try {
      return await host.callDirectly(envelope, controller.signal);
    } finally {
      release();
    }
  }

  #makeEnvelope(intent: string, payload: unknown, options: CallOptions, stepId: string): Envelope {
    const { delivery, envelopes } = this.journal.host;
    const envelope = envelopes.make(intent, payload, options, { context: delivery.context, occurrence: 0, stepId });
    // If the handler has opened a span of its own in the call's trace, the nested call goes under that.
    const activeSpan = activeSpanIds();
    if (activeSpan?.traceId === delivery.traceId) envelope.reach!.parentSpanId ||= activeSpan.parentSpanId;
    return envelope;
  }
}
