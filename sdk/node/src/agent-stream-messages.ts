/** What the main thread and the stream's worker thread send each other. */
import type { MessagePort } from "node:worker_threads";
import type { OutgoingRequest } from "./journal/host.js";
import type { Checked } from "./messages/check.js";
import type { OutputPiece } from "./output.js";
import type { Report } from "./progress.js";
import type * as v1 from "./protos.js";
import type { Endpoint } from "./transport/endpoint.js";

/** The thread's `workerData`. */
export interface AgentStreamSetup {
  endpoint: Endpoint;
  /** The fields that are the same in every hello. */
  hello: Checked<v1.Hello>;
  port: MessagePort;
  startDeadlineMemory: SharedArrayBuffer;
}

/** From the main thread. All but the last are passed on to the hub. */
export type ToStream =
  | { type: "started"; attemptId: string }
  | { type: "progress"; report: Report; chars: number }
  | { type: "output"; attemptId: string; piece: OutputPiece }
  | { type: "entry"; attemptId: string; request: OutgoingRequest }
  | { type: "lending"; lending: v1.Lending }
  | { type: "result"; result: Checked<v1.AttemptResult> }
  | { type: "bid"; bid: Checked<v1.Bid> }
  | { type: "drain" }
  | { type: "goodbye"; goodbye: v1.Goodbye }
  /** Asks for a `confirmed` message as soon as handlers may start. */
  | { type: "awaitConfirmation" };

/** To the main thread. `AgentStreamHandle` deals with `confirmed`, and passes the others on to the agent. */
export type FromStream = ToAgent | { type: "confirmed" };

export type ToAgent =
  | FrameMessage
  /** These queued attempts are no longer held. */
  | { type: "dropped"; attemptIds: string[] }
  /** There is no stream, and the thread is trying again. It is sent once for each outage. */
  | { type: "disconnected"; reason: string }
  /** After `drain`: the agent holds no attempt. */
  | { type: "drained" }
  /** The thread has given up for good. */
  | { type: "failed"; error: v1.Error };

export interface FrameMessage {
  type: "frame";
  /** A frame from the hub, less the deliveries that were already held. */
  frame: v1.ConnectResponse;
  /** The memory for a `SharedAttempt` of each delivery. */
  sharedCells?: Int32Array;
}
