/** The `context` that a handler gets beside its payload. handler-run.ts makes it. */
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Abortable, CallOptions } from "./call-options.js";
import type { AskOptions, ReceiveOptions } from "./journal/waits.js";
import type { Amounts } from "./output.js";
import type * as v1 from "./protos.js";
import type { Json } from "./protos.js";
import type { Request } from "./requests.js";

/** A value after its trip through JSON. */
export type AfterJson<T> = unknown extends T
  ? T
  : T extends { toJSON(): infer Written }
    ? Written
    : T extends object
      ? { [Key in keyof T]: AfterJson<T[Key]> }
      : T;

type DeliveryFields = "skill" | "attempt" | "traceId" | "spanId" | "from" | "intent";

/** What a handler knows of its call, and can do in it. Its functions still work when they are destructured. */
export interface Context extends Readonly<Pick<v1.Attempt, DeliveryFields>> {
  /** The call's key, which is the same on every attempt. When it is read inside a step, it is that step's own. */
  readonly idempotencyKey: string;
  /**
   * Aborts when the handler should stop. Pass it to `fetch` and the like. When it is read inside a step or a branch of
   * a race, it also aborts when that is cancelled.
   */
  readonly signal: AbortSignal;
  /** Whether `signal` has aborted. It is up to date even in a loop that never yields. */
  readonly cancelled: boolean;
  /** Reports to the caller, perhaps with partial output, and restarts the call's `timeoutMs`. */
  progress(note: string, data?: unknown): void;
  /** Adds a chunk, which is any JSON of up to 1 MiB, to the call's stored stream. It never waits. */
  emit(data: unknown): void;
  /** Adds to the call's sums, as in `usage({ usd: 0.02, input_tokens: 900 })`. It never waits. */
  usage(amounts: Amounts): void;
  /** Makes a nested call, which shares the trace, spends a hop, and borrows this handler's slot. */
  call<Result = Json>(intent: string, payload?: unknown, options?: CallOptions): Promise<Result>;
  /** Runs `code` and stores its result, which `returns` parses. When the handler runs again, the result is given back. */
  step<Schema extends StandardSchemaV1>(
    name: string,
    code: () => unknown,
    options: { returns: Schema } & Abortable,
  ): Promise<StandardSchemaV1.InferOutput<Schema>>;
  /** Runs `code` and stores its result. When the handler runs again, the result is given back. */
  step<Result>(name: string, code: () => Result, options?: Abortable): Promise<AfterJson<Awaited<Result>>>;
  /** Waits until a deadline that is stored the first time. */
  sleep(durationMs: number, options?: Abortable): Promise<void>;
  /** Makes a request, and gives it once it has ended. Look at `approved`: a rejection or an expiry is not thrown. */
  ask(type: string, to: string, payload?: unknown, options?: AskOptions): Promise<Request>;
  /** Gives the data of the next message that is sent to this call, or `null` at the timeout. */
  receive<Data = Json>(options?: ReceiveOptions): Promise<Data | null>;
  /** Like `Promise.race`, but it cancels the entries of the branches that lose. So a losing `receive` takes nothing. */
  race<const Branches extends readonly (() => unknown)[]>(
    branches: Branches,
  ): Promise<Awaited<ReturnType<Branches[number]>>>;
  /** Calls `cleanUp` if the handler is unloaded, since no `finally` runs then. */
  onUnload(cleanUp: () => unknown): void;
}
