/** What the two transports have in common. To them, every RPC is a stream of messages, even if it has only one. */
import { InvalidArgumentError, type ReachError, UnavailableError } from "../errors.js";
import type { Checked } from "../messages/check.js";
import type { Messages, RPCS } from "../protos.js";

export const TRANSPORTS = ["grpc", "http+ws"] as const;
export type TransportName = (typeof TRANSPORTS)[number];

export type Rpc = keyof typeof RPCS;
export type RequestOf<R extends Rpc> = Messages[(typeof RPCS)[R]["request"]];
export type ResponseOf<R extends Rpc> = Messages[(typeof RPCS)[R]["response"]];

/** As a `silenceTimeoutMs`, lets a stream be silent for ever. */
export const NO_SILENCE_TIMEOUT = 0;

export interface Listener<R extends Rpc> {
  /** Called for each message. Keepalives that are not messages, such as those of server-sent events, are left out. */
  onMessage(message: ResponseOf<R>): void;
  /** Called when the stream ends, with no error if the end was clean. It may be called again, even after `close`. */
  onEnd(error?: ReachError): void;
  /** The stream ends with an error once nothing has arrived for this long. */
  silenceTimeoutMs: number;
}

export interface Closable {
  close(): void;
}

export interface Pausable {
  /** Stops reading the connection, and timing its silence. A few more messages may still come. */
  pause(): void;
  resume(): void;
}

export interface Stream<R extends Rpc> extends Closable, Pausable {
  /** Sends a further message of a two-way RPC. Calls `onSent` once the message has left. */
  send(message: Checked<RequestOf<R>>, onSent: () => void): void;
}

export interface Transport {
  open<R extends Rpc>(rpc: R, firstMessage: Checked<RequestOf<R>>, listener: Listener<R>): Stream<R>;
  /** Closes the connections that no stream uses. */
  close(): void;
}

/** `refused`: no hub was reached. `cut`: the connection ended early. `silent`: nothing arrived for too long. */
export type ConnectionFailure = "refused" | "cut" | "silent";

/** An `UNAVAILABLE` that comes from the connection, not from the hub. */
export function connectionError(url: string, failure: ConnectionFailure, cause: string): UnavailableError {
  const message =
    failure === "refused"
      ? `cannot reach a hub at ${url} (${cause}); start one with \`reach dev\`, or set REACH_URL`
      : `lost the connection to the hub at ${url} (${cause})`;
  return new UnavailableError(message, { url, connection: failure });
}

/** How the connection failed, if `connectionError` made this error. */
export function connectionFailureOf(error: ReachError): ConnectionFailure | undefined {
  return error.details.connection;
}

export function silenceError(url: string): UnavailableError {
  return connectionError(url, "silent", "it does not answer");
}

export function wrongAddressError(url: string): InvalidArgumentError {
  const message = `${url} is not a Reach gateway; use the gateway's address, which serves the whole hub`;
  return new InvalidArgumentError(message, { url });
}
