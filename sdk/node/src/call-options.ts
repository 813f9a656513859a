/** A call's options, and its envelope: the `CallRequest` that is made from them and from the client's defaults. */
import { checkKeys } from "./faults.js";
import { newIdempotencyKey } from "./idempotency-key.js";
import { checkMessage, type Checked, type Written } from "./messages/check.js";
import type { Amounts } from "./output.js";
import type * as v1 from "./protos.js";
import { activeSpanIds } from "./tracing.js";

export interface Abortable {
  /** Stops the waiting, with the signal's reason. It cancels no work that has started. */
  signal?: AbortSignal;
}

export interface CallOptions
  extends
    Abortable,
    Partial<Pick<v1.CallRequest, "idempotencyKey" | "to" | "priority" | "strategy">>,
    Partial<Omit<v1.CallHeader, "version" | "retryPolicy">> {
  /** Up to 32 pairs to find and sum the call by. Its nested calls inherit them. */
  labels?: Readonly<Record<string, string>>;
  /** The most that the call and its nested calls may use, such as `{ usd: 5 }`. */
  budget?: Amounts;
  /** How often the call is tried again. */
  retryPolicy?: Written<v1.RetryPolicy> | null;
  /** How a free-text intent is scored. */
  routing?: Written<v1.Routing> | null;
}

const DEFAULT_KEYS = [
  "priority",
  "strategy",
  "routing",
  "retryPolicy",
  "maxHops",
  "timeoutMs",
  "maxDurationMs",
  "queueTimeoutMs",
] as const;
export const CALL_OPTION_KEYS = [
  ...DEFAULT_KEYS,
  "idempotencyKey",
  "to",
  "labels",
  "budget",
  "traceId",
  "spanId",
  "parentSpanId",
  "signal",
];

/** The options that all of a client's calls can share. */
export type CallDefaults = Pick<CallOptions, (typeof DEFAULT_KEYS)[number]>;

/** A call that is ready to send. */
export type Envelope = Checked<v1.CallRequest>;

/** Makes the envelopes of one client. */
export class Envelopes {
  readonly #defaults: Envelope;

  constructor(defaults: CallDefaults = {}) {
    checkKeys("`callDefaults`", defaults, DEFAULT_KEYS);
    this.#defaults = checkMessage("CallRequest", toCallRequest(defaults), "`callDefaults`");
  }

  /** `parent` is given for a nested call. */
  make(intent: string, payload: unknown, options: CallOptions, parent?: v1.Parent): Envelope {
    checkKeys("the call", options, CALL_OPTION_KEYS);
    const request = Object.assign(toCallRequest(options), { intent, payload, parent });
    const checked = checkMessage("CallRequest", request, "the call");
    const envelope = withDefaults(checked, this.#defaults);

    // A nested call, or one that names its trace, already has its place in a trace. The hub derives its key from that
    // place, so that a program that runs again finds the same call.
    if (parent || options.traceId) return envelope;
    envelope.idempotencyKey ||= newIdempotencyKey();
    Object.assign(envelope.reach, activeSpanIds());
    return envelope;
  }
}

/** Sorts the flat options into a request's own fields and those of its header, which is named `reach`. */
function toCallRequest(options: CallOptions): Written<v1.CallRequest> {
  const { idempotencyKey, to, priority, strategy, routing, labels, budget, ...header } = options;
  delete header.signal;
  return { idempotencyKey, to, priority, strategy, routing, labels, budget, reach: header };
}

/** Merges field by field, so that a call can set one part of `routing` or `retryPolicy` and keep the other defaults. */
function withDefaults(call: Envelope, defaults: Envelope): Envelope & { reach: Checked<v1.CallHeader> } {
  const routing = { ...defaults.routing, ...call.routing };
  const retryPolicy = { ...defaults.reach?.retryPolicy, ...call.reach?.retryPolicy };
  const reach = { ...defaults.reach, ...call.reach, retryPolicy };
  return { ...defaults, ...call, routing, reach };
}
