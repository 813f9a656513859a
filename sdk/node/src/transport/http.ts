/** The `http+ws` transport: JSON over HTTP, server-sent events for a stream, and a WebSocket for an agent's stream. */
import http from "node:http";
import https from "node:https";
import { text as readText } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import WebSocket from "ws";
import { LimitExceededError, PermissionDeniedError, ReachError, UnauthenticatedError } from "../errors.js";
import { parseJson } from "../json.js";
import type { Checked } from "../messages/check.js";
import { fromJson, toJson } from "../messages/encoding.js";
import { type Json, RPCS } from "../protos.js";
import { traceHeaders } from "../tracing.js";
import { allowForNewToken, callerHeaders, type Endpoint } from "./endpoint.js";
import { toHttpRequest } from "./http-route.js";
import { currentToken } from "./tokens.js";
import {
  connectionError,
  type Listener,
  NO_SILENCE_TIMEOUT,
  type RequestOf,
  type ResponseOf,
  type Rpc,
  silenceError,
  type Stream,
  type Transport,
  wrongAddressError,
} from "./transport.js";

/** The statuses with which a proxy refuses a request for good. */
const ERROR_CLASS_BY_STATUS: Record<number, typeof ReachError> = {
  401: UnauthenticatedError,
  403: PermissionDeniedError,
  413: LimitExceededError,
};

/** The answer to a stream that is resumed from its last event. */
const NO_CONTENT = 204;

export class HttpTransport implements Transport {
  readonly #httpModule: typeof http | typeof https;
  readonly #connectionPool: http.Agent;

  constructor(private readonly endpoint: Endpoint) {
    this.#httpModule = endpoint.url.startsWith("https:") ? https : http;
    this.#connectionPool = new this.#httpModule.Agent({ keepAlive: true });
  }

  open<R extends Rpc>(rpc: R, firstMessage: Checked<RequestOf<R>>, listener: Listener<R>): Stream<R> {
    const token = currentToken(this.endpoint.tokens);
    const onEnd = (error?: ReachError) => listener.onEnd(error && allowForNewToken(this.endpoint, error, token));
    if (rpc === "Connect") return this.#openWebSocket(rpc, firstMessage, token, { ...listener, onEnd });
    return this.#openRequest(rpc, firstMessage, token, { ...listener, onEnd });
  }

  close(): void {
    this.#connectionPool.destroy();
  }

  #openRequest<R extends Rpc>(rpc: R, message: object, token: string, listener: Listener<R>): Stream<R> {
    const { url } = this.endpoint;
    const headers = callerHeaders(this.endpoint, token);
    const { method, path, body } = toHttpRequest(rpc, message);
    const basePath = new URL(url).pathname.replace(/\/$/, "");
    const accept = RPCS[rpc].streams ? "text/event-stream" : "application/json";
    const request = this.#httpModule.request(url, {
      method,
      // The path is given apart from the URL, whose parser would take a key of `..` for the parent folder.
      path: basePath + path,
      headers: { ...headers, ...traceHeaders(), accept, "content-type": "application/json" },
      agent: this.#connectionPool,
      timeout: listener.silenceTimeoutMs,
    });

    const fail = (error: Error) => listener.onEnd(errorFromSocket(error, url));
    let response: http.IncomingMessage | undefined;
    request.on("response", (incoming) => {
      response = incoming;
      this.#readResponse(rpc, incoming, listener).catch(fail);
    });
    request.on("timeout", () => listener.onEnd(silenceError(url)));
    request.on("error", fail);
    request.end(body);
    return {
      send() {
        throw new TypeError(`${rpc} takes one message`);
      },
      pause() {
        request.setTimeout(NO_SILENCE_TIMEOUT);
        response?.pause();
      },
      resume() {
        request.setTimeout(listener.silenceTimeoutMs);
        response?.resume();
      },
      close() {
        // A response that has arrived whole gives its connection back only once it has been read.
        if (response?.isPaused()) response.resume();
        // The end of a response comes right behind its last event. Waiting one turn for it keeps the connection usable.
        setImmediate(() => {
          if (!response?.complete) request.destroy();
        });
      },
    };
  }

  async #readResponse<R extends Rpc>(rpc: R, response: http.IncomingMessage, listener: Listener<R>): Promise<void> {
    const contentType = response.statusCode === 200 ? response.headers["content-type"] : undefined;
    if (contentType?.startsWith("text/event-stream")) {
      const parser = createParser({ onEvent: (event) => this.#receive(rpc, messageOfEvent(rpc, event), listener) });
      response.setEncoding("utf8");
      response.on("data", (text: string) => {
        try {
          parser.feed(text);
        } catch (error) {
          // An event of the wrong shape must fail this stream, and not the process.
          response.destroy(error as Error);
        }
      });
      await finished(response);
    } else if (response.statusCode === NO_CONTENT) {
      response.resume();
    } else if (contentType?.startsWith("application/json")) {
      this.#receive(rpc, await readText(response), listener);
    } else {
      listener.onEnd(await errorFromResponse(response, this.endpoint.url));
    }
    listener.onEnd();
  }

  #openWebSocket<R extends Rpc>(rpc: R, firstMessage: object, token: string, listener: Listener<R>): Stream<R> {
    const { url } = this.endpoint;
    const headers = callerHeaders(this.endpoint, token);
    // A `maxPayload` of 0 lifts the limit on the size of a frame.
    const socket = new WebSocket(`${url}/v1/connect`, { headers, maxPayload: 0, perMessageDeflate: false });
    const fail = (error: Error) => listener.onEnd(errorFromSocket(error, url));
    const send = (message: object, onSent?: () => void) => socket.send(toJson(RPCS[rpc].request, message), onSent);
    socket.on("open", () => send(firstMessage));
    socket.on("message", (data) => this.#receive(rpc, data.toString(), listener));
    socket.on("unexpected-response", (_request, response) => {
      errorFromResponse(response, url).then(listener.onEnd, fail);
    });
    socket.on("error", fail);
    socket.on("close", () => listener.onEnd());
    return { send, pause: () => socket.pause(), resume: () => socket.resume(), close: () => socket.terminate() };
  }

  /** Passes on one response, event or frame. */
  #receive<R extends Rpc>(rpc: R, json: string, listener: Listener<R>): void {
    const parsed = tryParseJson(json);
    if (!parsed) {
      listener.onEnd(wrongAddressError(this.endpoint.url));
      return;
    }
    // A message such as a failed run has an `error` among its fields. Only one that stands alone ends the stream.
    const isStreamError = parsed.error && Object.keys(parsed).length === 1;
    if (isStreamError) {
      listener.onEnd(ReachError.from(parsed.error));
      return;
    }
    listener.onMessage(fromJson(RPCS[rpc].response, parsed) as ResponseOf<R>);
  }
}

/** Gives the JSON of an event's whole message. A named event has only the field of that name, and the cursor. */
function messageOfEvent(rpc: Rpc, { event, id, data }: EventSourceMessage): string {
  const { hasNamedEvents, cursorField } = RPCS[rpc].http!;
  if (!hasNamedEvents || !event || event === "error") return data;
  return `{"${cursorField}":${Number(id ?? 0)},${JSON.stringify(event)}:${data}}`;
}

/** The hub's own error if the body holds one. Otherwise a proxy or some other server has answered. */
async function errorFromResponse(response: http.IncomingMessage, url: string): Promise<ReachError> {
  const body = tryParseJson(await readText(response));
  if (typeof body?.error?.code === "string") return ReachError.from(body.error);

  const status = response.statusCode ?? 0;
  const isTemporary = status >= 500 || status === 408 || status === 429;
  if (isTemporary) return connectionError(url, "refused", `HTTP ${status}`);
  const ErrorClass = ERROR_CLASS_BY_STATUS[status];
  if (ErrorClass) return new ErrorClass(`${url} answered HTTP ${status}`);
  return wrongAddressError(url);
}

function errorFromSocket(error: NodeJS.ErrnoException, url: string): ReachError {
  const wasConnected = error.code === "ECONNRESET" || error.code === "EPIPE";
  return connectionError(url, wasConnected ? "cut" : "refused", error.code ?? error.message);
}

function tryParseJson(json: string): Json {
  try {
    return parseJson(json);
  } catch {
    return undefined;
  }
}
