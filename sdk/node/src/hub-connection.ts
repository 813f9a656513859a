/**
 * A client's connection to the hub. It makes each RPC, and resends it while the hub is away or overloaded. So every RPC
 * that is given to it must be safe to send twice.
 */
import { onAbort } from "./abort.js";
import { GIVE_UP_AFTER_MS, isTemporary, ResendSchedule } from "./backoff.js";
import { CancelledError, ReachError } from "./errors.js";
import { type Checked, checkMessage, type Written } from "./messages/check.js";
import { promiseWithResolvers } from "./promises.js";
import { type CallRequest, type CallResponse, type JournalEntry, RPCS } from "./protos.js";
import { CallBatch } from "./transport/call-batch.js";
import { createTransport } from "./transport/create-transport.js";
import type { Endpoint } from "./transport/endpoint.js";
import { FULL_FRAME_CHARS } from "./transport/outbox.js";
import { currentToken } from "./transport/tokens.js";
import {
  type Closable,
  connectionError,
  connectionFailureOf,
  type Listener,
  NO_SILENCE_TIMEOUT,
  type Pausable,
  type RequestOf,
  type ResponseOf,
  type Rpc,
  type Transport,
} from "./transport/transport.js";

/** How long one long poll waits. It is short enough for a proxy that cuts a connection after 20 s of quiet. */
export const LONG_POLL_MS = 15_000;

/** A connection counts as dead once it has missed three of the hub's keepalives. */
const SILENCE_TIMEOUT_MS = 45_000;
/** A connection that is cut after this long was working. Some proxies cut any connection that is quiet for long. */
const HEALTHY_AFTER_MS = 10_000;

/** Starts one try, which reports through one of the callbacks. What it returns is closed when the try is over. */
type StartTry<T> = (onAnswer: (answer: T) => void, onEnd: (error?: ReachError) => void) => Closable;

/** Reads a call's events, over as many connections as that takes. */
export interface StreamReader<R extends Rpc> {
  /** Gives the request for the next connection. `wasEmpty` says that the last one ended cleanly, with no news. */
  makeRequest(wasEmpty: boolean): Checked<RequestOf<R>>;
  /** Gives the call's outcome if the message has it. Otherwise it says whether the message took the reader further. */
  read(message: ResponseOf<R>, source: Pausable): CallResponse | ReachError | "news" | "nothing";
}

export class HubConnection {
  /** Until a hub has been reached, its absence is more likely a mistake than an outage, and is reported at once. */
  hasBeenReached = false;
  readonly #transport: Transport;
  /** For each try that is under way, the function that makes it fail. */
  readonly #openTries = new Set<(reason: unknown) => void>();
  #batch?: CallBatch;
  /** The token under which the batch was opened. */
  #batchToken = "";
  /** Set by `close`. Every later try fails with it. */
  #closedError?: CancelledError;

  constructor(readonly endpoint: Endpoint) {
    this.#transport = createTransport(endpoint);
  }

  /** Makes an RPC that has one request and one response. */
  async rpc<R extends Rpc>(rpc: R, message: Written<RequestOf<R>>, signal?: AbortSignal): Promise<ResponseOf<R>> {
    const request = checkMessage(RPCS[rpc].request, message as never, "the request") as Checked<RequestOf<R>>;
    // A tool may wait for as long as a call does, and the hub sends no keepalive meanwhile.
    const silenceTimeoutMs = rpc === "CallTool" ? NO_SILENCE_TIMEOUT : SILENCE_TIMEOUT_MS;
    return this.#send(rpc, request, silenceTimeoutMs, signal);
  }

  /** Stores a call, and gives its state without waiting for its outcome. */
  startCall(request: Checked<CallRequest>, signal?: AbortSignal): Promise<CallResponse> {
    return this.#send("Call", { ...request, wait: false }, SILENCE_TIMEOUT_MS, signal);
  }

  /** Reads every page of a call's journal. */
  async readJournal(idempotencyKey: string, signal?: AbortSignal): Promise<JournalEntry[]> {
    const entries: JournalEntry[] = [];
    let pageToken = "";
    do {
      const page = await this.rpc("GetJournal", { idempotencyKey, pageToken }, signal);
      entries.push(...page.entries);
      pageToken = page.nextPageToken;
    } while (pageToken);
    return entries;
  }

  /** Makes a call, and waits for its outcome. */
  call(request: Checked<CallRequest>, signal?: AbortSignal): Promise<CallResponse> {
    // Only gRPC has batches.
    const isBatched = this.endpoint.transport === "grpc" && fitsInBatch(request);
    return this.#tryWithResending<CallResponse>(signal, (onAnswer, onEnd) => {
      const listener: Listener<"StreamCall"> = {
        silenceTimeoutMs: SILENCE_TIMEOUT_MS,
        onEnd,
        onMessage({ response, error }) {
          if (response) onAnswer(response);
          else if (error) onEnd(ReachError.from(error));
        },
      };
      if (isBatched) return this.#openBatch().add(request, listener);
      return this.#transport.open("StreamCall", { ...request, skipChunks: true }, listener);
    });
  }

  /** Reads a stream of a call's events until it gives the outcome. */
  follow<R extends Rpc>(rpc: R, reader: StreamReader<R>, signal: AbortSignal): Promise<CallResponse> {
    let hadNews = false;
    let wasEmpty = false;
    const start: StartTry<CallResponse> = (onAnswer, onEnd) => {
      const request = reader.makeRequest(wasEmpty);
      let isOpen = true;
      hadNews = false;
      const stream = this.#transport.open(rpc, request, {
        silenceTimeoutMs: SILENCE_TIMEOUT_MS,
        onEnd(error) {
          if (isOpen) wasEmpty = !error && !hadNews;
          isOpen = false;
          onEnd(error);
        },
        onMessage: (message) => {
          // What a lost connection still holds comes again on the next.
          if (!isOpen) return;
          this.hasBeenReached = true;
          const reading = reader.read(message, stream);
          if (typeof reading === "string") hadNews ||= reading === "news";
          else if (reading instanceof ReachError) onEnd(reading);
          else onAnswer(reading);
        },
      });
      const close = () => {
        isOpen = false;
        stream.close();
      };
      return { close };
    };
    // A call may be followed for days, and each outage in that time gets its own minute.
    const wasWorking = (lastedMs: number) => hadNews || lastedMs > GIVE_UP_AFTER_MS;
    return this.#tryWithResending(signal, start, wasWorking);
  }

  /** Fails every RPC that is under way, and every later one. */
  close(): void {
    this.#closedError = new CancelledError("this client has been closed");
    for (const fail of this.#openTries) fail(this.#closedError);
    this.#transport.close();
  }

  #send<R extends Rpc>(
    rpc: R,
    request: Checked<RequestOf<R>>,
    silenceTimeoutMs: number,
    signal: AbortSignal | undefined,
  ): Promise<ResponseOf<R>> {
    return this.#tryWithResending<ResponseOf<R>>(signal, (onMessage, onEnd) =>
      this.#transport.open(rpc, request, { onMessage, onEnd, silenceTimeoutMs }),
    );
  }

  #openBatch(): CallBatch {
    const token = currentToken(this.endpoint.tokens);
    // A batch with an older token takes no more calls, and so ends once it is idle.
    if (!this.#batch || this.#batch.hasEnded || this.#batchToken !== token) {
      this.#batch = new CallBatch(this.#transport, SILENCE_TIMEOUT_MS);
      this.#batchToken = token;
    }
    return this.#batch;
  }

  /** `wasWorking` may say of a try that has failed that the hub had been serving it. */
  async #tryWithResending<T>(
    signal: AbortSignal | undefined,
    start: StartTry<T>,
    wasWorking?: (lastedMs: number) => boolean,
  ): Promise<T> {
    const schedule = new ResendSchedule();
    for (;;) {
      const startedAtMs = performance.now();
      try {
        const answer = await this.#tryOnce(signal, start);
        this.hasBeenReached = true;
        return answer;
      } catch (error) {
        if (!(error instanceof ReachError) || signal?.aborted) throw error;
        if (showsThatHubExists(error)) this.hasBeenReached = true;
        if (!this.hasBeenReached || !isTemporary(error)) throw error;
        const lastedMs = performance.now() - startedAtMs;
        const wasCutLate = connectionFailureOf(error) === "cut" && lastedMs > HEALTHY_AFTER_MS;
        const wasHealthy = wasCutLate || Boolean(wasWorking?.(lastedMs));
        const waitMs = schedule.nextWaitMs(error, wasHealthy);
        if (waitMs === undefined) throw error;
        await this.#sleep(waitMs, signal);
      }
    }
  }

  /** Waits for the try's answer or error, for the signal, or for `close`, whichever comes first. */
  async #tryOnce<T>(signal: AbortSignal | undefined, start: StartTry<T>): Promise<T> {
    signal?.throwIfAborted();
    if (this.#closedError) throw this.#closedError;

    const { promise, resolve, reject } = promiseWithResolvers<T>();
    const onEnd = (error?: ReachError) => {
      reject(error ?? connectionError(this.endpoint.url, "cut", "it ended with no answer"));
    };
    const stream = start(resolve, onEnd);
    const stopListening = onAbort(signal, () => reject(signal?.reason));
    this.#openTries.add(reject);
    try {
      return await promise;
    } finally {
      stopListening();
      this.#openTries.delete(reject);
      stream.close();
    }
  }

  /** The wait is run as a try, so that the signal and `close` interrupt it too. */
  #sleep(durationMs: number, signal: AbortSignal | undefined): Promise<void> {
    return this.#tryOnce<void>(signal, (wake) => {
      const timer = setTimeout(wake, durationMs);
      return { close: () => clearTimeout(timer) };
    });
  }
}

/** A large call goes alone. It would hold up the others, and one that overfills a frame would end their stream. */
function fitsInBatch({ payload, intent }: Checked<CallRequest>): boolean {
  const chars = (payload?.text.length ?? 0) + (intent?.length ?? 0);
  return chars < FULL_FRAME_CHARS;
}

/** True if the hub itself gave the error, or if there was a connection to cut. */
function showsThatHubExists(error: ReachError): boolean {
  const failure = connectionFailureOf(error);
  return !failure || failure === "cut";
}
