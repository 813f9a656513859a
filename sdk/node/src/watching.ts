/** The client's streams of a call's events. After a lost connection, each goes on from the last event that it had. */
import { followSignals } from "./abort.js";
import type { Abortable, CallOptions, Envelope } from "./call-options.js";
import { ReachError } from "./errors.js";
import { EventQueue, type QueuedEvent } from "./event-queue.js";
import { checkKeys } from "./faults.js";
import type { HubConnection, StreamReader } from "./hub-connection.js";
import { type Checked, checkMessage } from "./messages/check.js";
import type * as v1 from "./protos.js";
import type { Pausable } from "./transport/transport.js";

/** What `stream` and `watchCall` give: chunks, resets and reports as they come, and then the result. */
export type StreamEvent = QueuedEvent | ({ type: "result" } & v1.CallResponse);

export interface StreamOptions extends CallOptions {
  /** Give the chunks of nested calls too, at any depth. */
  nested?: boolean;
}

export interface WatchOptions extends Abortable, Pick<StreamOptions, "nested"> {
  /** The `id` of the last chunk or reset that was seen, with the same `nested`. Default: from the start. */
  afterId?: number;
}

export interface WatchUrlOptions extends Pick<StreamOptions, "nested"> {
  /** How long the link works. Default one hour; at most 30 days. */
  expiresInMs?: number;
}

type StreamingRpc = "StreamCall" | "WatchCall";

/** Makes a call, and gives its events. */
export function streamCall(hub: HubConnection, envelope: Envelope, { nested, signal }: StreamOptions) {
  const request = { ...envelope, ...checkMessage("CallRequest", { nested }, "the call") };
  const cursor = new Cursor(0);
  const reader: StreamReader<"StreamCall"> = {
    makeRequest: () => ({ ...request, afterId: cursor.lastId || undefined }),
    read(event, source) {
      if (event.error) return ReachError.from(event.error);
      return event.response ?? cursor.pass(event, event.eventId, source);
    },
  };
  return readEvents(hub, "StreamCall", reader, cursor.events, signal);
}

/** Gives the events of a call that anybody has made. */
export function watchCall(hub: HubConnection, idempotencyKey: string, options: WatchOptions) {
  checkKeys("the watch", options, ["afterId", "nested", "signal"]);
  const { signal, ...settings } = options;
  const request = checkMessage("WatchCallRequest", { ...settings, idempotencyKey, progress: true }, "the watch");
  const cursor = new Cursor(request.afterId ?? 0);
  const reader: StreamReader<"WatchCall"> = {
    makeRequest: (wasEmpty) => resumedWatch(request, cursor.lastId, wasEmpty),
    read(event, source) {
      if (event.end?.error) return ReachError.from(event.end.error);
      return event.end ?? cursor.pass(event, event.id, source);
    },
  };
  return readEvents(hub, "WatchCall", reader, cursor.events, signal);
}

export async function watchUrl(hub: HubConnection, idempotencyKey: string, options: WatchUrlOptions): Promise<string> {
  checkKeys("the link", options, ["expiresInMs", "nested"]);
  const { path } = await hub.rpc("CreateWatchLink", { ...options, idempotencyKey });
  return hub.endpoint.url + path;
}

/** A user may give the id of the `end` itself, after which a stream is empty. One id earlier, it gives the outcome. */
function resumedWatch(request: Checked<v1.WatchCallRequest>, lastId: number, wasEmpty: boolean) {
  const mayBeIdOfEnd = wasEmpty && lastId > 0 && lastId === request.afterId;
  return { ...request, afterId: mayBeIdOfEnd ? lastId - 1 : lastId };
}

/** How far a stream has been read from the hub, over all its connections. */
class Cursor {
  readonly events = new EventQueue();

  constructor(public lastId: number) {}

  /** Passes an event on to the queue, unless it is of no use to a reader. */
  pass(event: Pick<v1.CallEvent, "chunk" | "reset" | "progress">, id: number, source: Pausable): "news" | "nothing" {
    const { chunk, reset, progress } = event;
    if (progress) {
      this.events.add({ type: "progress", ...progress }, source);
      return "news";
    }
    if (id <= this.lastId) return "nothing";
    this.lastId = id;
    if (chunk) this.events.add({ type: "chunk", id, ...chunk }, source);
    if (reset) this.events.add({ type: "reset", id, ...reset }, source);
    return "news";
  }
}

async function* readEvents<R extends StreamingRpc>(
  hub: HubConnection,
  rpc: R,
  reader: StreamReader<R>,
  events: EventQueue,
  signal: AbortSignal | undefined,
): AsyncGenerator<StreamEvent, void> {
  const { controller, release } = followSignals(signal);
  const outcome = hub.follow(rpc, reader, controller.signal);
  const endEvents = () => {
    release();
    events.end();
  };
  outcome.then(endEvents, endEvents);
  try {
    for (let event = await events.take(); event; event = await events.take()) yield event;
    const response = await outcome;
    yield { type: "result", ...response };
  } finally {
    // If the reader has left its loop early, this hangs up.
    controller.abort();
  }
}
