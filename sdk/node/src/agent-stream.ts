/**
 * An agent's stream to the hub. It says hello, connects again whenever the connection is lost, and then resends what
 * may have been lost with it. docs/agent-protocol.md gives the rules.
 *
 * It runs on a worker thread, so that a handler that never yields stalls no heartbeat. The main thread talks to it
 * through agent-stream-handle.ts.
 */
import { randomUUID } from "node:crypto";
import { AgentStreamConnection } from "./agent-stream-connection.js";
import type { AgentStreamSetup, FromStream, ToStream } from "./agent-stream-messages.js";
import { AttemptState } from "./attempt-state.js";
import { backoffMs, GIVE_UP_AFTER_MS } from "./backoff.js";
import {
  InvalidArgumentError,
  LimitExceededError,
  PermissionDeniedError,
  type ReachError,
  UnauthenticatedError,
} from "./errors.js";
import type { OutgoingRequest } from "./journal/host.js";
import { Liveness, readClocks, StartDeadline } from "./liveness.js";
import type { Checked } from "./messages/check.js";
import type { OutputPiece } from "./output.js";
import type { Report } from "./progress.js";
import type * as v1 from "./protos.js";
import type { Endpoint } from "./transport/endpoint.js";
import type { Outbox } from "./transport/outbox.js";
import type { Transport } from "./transport/transport.js";
import { UnacknowledgedAttempts } from "./unacknowledged-attempts.js";

/** After one of these, connecting again would get the same answer. */
const PERMANENT_ERROR_CODES: string[] = [
  UnauthenticatedError.code,
  PermissionDeniedError.code,
  InvalidArgumentError.code,
];

type TransportClass = new (endpoint: Endpoint) => Transport;

export class AgentStream {
  readonly #processId = randomUUID();
  readonly #registrationDeadlineMs = performance.now() + GIVE_UP_AFTER_MS;
  readonly #attempts = new UnacknowledgedAttempts();
  readonly #liveness: Liveness;
  #connection?: AgentStreamConnection;
  /** From the last welcome, and 0 before the first. */
  #epoch = 0;
  #helloCount = 0;
  #failuresSinceWelcome = 0;
  /** Whether the main thread waits for a `confirmed` message. */
  #isConfirmationAwaited = false;
  #isDraining = false;
  #goodbye?: v1.Goodbye;

  constructor(
    private readonly setup: AgentStreamSetup,
    private readonly TransportClass: TransportClass,
  ) {
    this.#liveness = new Liveness(new StartDeadline(setup.startDeadlineMemory));
    setup.port.on("message", (message: ToStream) => this.#handleMainThreadMessage(message));
  }

  /** Opens a connection. When that is lost, this is called again. */
  connect(): void {
    this.#liveness.noteHello(readClocks());
    if (this.#liveness.isUnconfirmed) this.#dropQueuedAttempts();
    this.#helloCount += 1;
    const hello = {
      ...this.setup.hello,
      processId: this.#processId,
      streamNumber: this.#helloCount,
      epoch: this.#epoch,
      held: this.#attempts.ids(),
      draining: this.#isDraining,
    };
    const { endpoint } = this.setup;
    // Each connection has its own transport, so that it never inherits a dead socket from the last.
    this.#connection = new AgentStreamConnection(endpoint.url, new this.TransportClass(endpoint), hello, {
      onFrame: (frame) => this.#handleFrame(frame),
      onLost: (error) => this.#handleLostConnection(error),
    });
  }

  /** Undefined between connections. What matters of all that is not sent then is sent after the next welcome. */
  get #outbox(): Outbox<"Connect"> | undefined {
    return this.#connection?.outbox;
  }

  /** The hub may have given their calls to another agent. It delivers again those that it has not. */
  #dropQueuedAttempts(): void {
    const attemptIds = this.#attempts.dropQueued();
    if (attemptIds.length > 0) this.#tellMainThread({ type: "dropped", attemptIds });
  }

  #handleLostConnection(error: ReachError): void {
    const { code, message, details } = error;
    if (this.#shouldGiveUp(code)) {
      this.#tellMainThread({ type: "failed", error: { code, message, details } });
      return;
    }
    if (this.#failuresSinceWelcome === 0) this.#tellMainThread({ type: "disconnected", reason: message });
    this.#finishDrainWithoutHub();
    setTimeout(() => this.connect(), backoffMs(this.#failuresSinceWelcome));
    this.#failuresSinceWelcome += 1;
  }

  #shouldGiveUp(errorCode: string): boolean {
    if (PERMANENT_ERROR_CODES.includes(errorCode)) return true;
    // An agent that has once registered tries for as long as it takes.
    if (this.#epoch !== 0) return false;
    // Before the first welcome, only the card can be over a limit, and the card will not change.
    if (errorCode === LimitExceededError.code) return true;
    return performance.now() > this.#registrationDeadlineMs;
  }

  #handleFrame(frame: v1.ConnectResponse): void {
    if (frame.welcome) {
      this.#epoch = frame.welcome.epoch;
      this.#failuresSinceWelcome = 0;
      this.#resendState();
    }
    // This comes before the deliveries are passed on, so that the main thread checks them against the new deadline.
    const mustAsk = this.#liveness.noteFrame(frame, readClocks());
    if (mustAsk) this.#askForConfirmation();

    const { deliveries, sharedCells } = this.#attempts.addNew(frame.deliveries);
    frame.deliveries = deliveries;
    for (const ack of frame.outputAcks) this.#attempts.acknowledgeOutput(ack);
    for (const attemptId of frame.acks) this.#attempts.acknowledge(attemptId);
    for (const answer of frame.entries) this.#attempts.noteAnswer(answer);
    if (concernsMainThread(frame)) this.#tellMainThread({ type: "frame", frame, sharedCells });
    if (frame.drained) this.#tellMainThread({ type: "drained" });
    this.#reportIfConfirmed();
  }

  /** Whatever was sent on an earlier connection may have been lost with it. */
  #resendState(): void {
    for (const [attemptId, { state, isStepRunning, output, openRequests, result }] of this.#attempts.entries()) {
      const isWaiting = state === AttemptState.Waiting;
      if (isWaiting || state === AttemptState.Running) this.#outbox?.add({ started: [attemptId] });
      // The hub commits output no later than the entries and the result that come behind it.
      for (const piece of output ?? []) this.#sendOutput(attemptId, piece);
      for (const request of openRequests?.values() ?? []) this.#sendEntryRequest(attemptId, request);
      if (isWaiting) this.#outbox?.add({ lending: [{ attemptId, waiting: true, stepRunning: isStepRunning }] });
      if (result) this.#sendResult(result);
    }
    if (this.#isDraining) this.#outbox?.add({ drain: true });
    if (this.#goodbye) this.#outbox?.add({ goodbye: this.#goodbye });
  }

  #handleMainThreadMessage(message: ToStream): void {
    switch (message.type) {
      case "started":
        this.#attempts.setState(message.attemptId, AttemptState.Running);
        this.#outbox?.add({ started: [message.attemptId] });
        break;
      case "progress":
        this.#sendProgress(message.report, message.chars);
        break;
      case "output":
        this.#attempts.addOutput(message.attemptId, message.piece);
        this.#sendOutput(message.attemptId, message.piece);
        break;
      case "entry":
        this.#attempts.addRequest(message.attemptId, message.request);
        this.#sendEntryRequest(message.attemptId, message.request);
        break;
      case "lending": {
        const { attemptId, waiting, stepRunning } = message.lending;
        this.#attempts.setState(attemptId, waiting ? AttemptState.Waiting : AttemptState.Running, stepRunning);
        this.#outbox?.add({ lending: [message.lending] });
        break;
      }
      case "result":
        this.#attempts.finish(message.result);
        this.#sendResult(message.result);
        break;
      case "bid":
        this.#outbox?.add({ bids: [message.bid] });
        break;
      case "drain":
        this.#startDrain();
        break;
      case "goodbye":
        this.#goodbye = message.goodbye;
        this.#outbox?.add({ goodbye: message.goodbye });
        break;
      case "awaitConfirmation":
        this.#awaitConfirmation();
        break;
    }
  }

  /** A report is discarded if there is no connection. */
  #sendProgress(report: Report, chars: number): void {
    const shared = this.#attempts.sharedOf(report.attemptId);
    const stopCounting = () => shared?.removeWaitingReport(chars);
    if (this.#outbox) this.#outbox.add({ progress: [report] }, chars, stopCounting);
    else stopCounting();
  }

  #sendOutput(attemptId: string, { kind, number, stepId, text }: OutputPiece): void {
    const output = { attemptId, number, stepId, [kind]: { text } };
    this.#outbox?.add({ output: [output] }, stepId.length + text.length);
  }

  #sendEntryRequest(attemptId: string, { requestId, entryId, action }: OutgoingRequest): void {
    const { stepEnded, call, ask } = action;
    const texts = [
      entryId,
      stepEnded?.result?.text ?? stepEnded?.error?.message,
      call?.payload?.text ?? ask?.payload?.text,
      call?.intent ?? ask?.answerSchema?.text,
    ];
    const chars = texts.reduce((sum, text) => sum + (text?.length ?? 0), 0);
    this.#outbox?.add({ entries: [{ attemptId, requestId, entryId, ...action }] }, chars);
  }

  #sendResult(result: Checked<v1.AttemptResult>): void {
    const text = result.result?.text ?? result.failure?.message ?? result.declined;
    this.#outbox?.add({ results: [result] }, text?.length);
  }

  #startDrain(): void {
    this.#isDraining = true;
    if (this.#outbox) this.#outbox.add({ drain: true });
    else this.#finishDrainWithoutHub();
  }

  /** An agent that holds nothing need not wait for an absent hub to say that it has drained. */
  #finishDrainWithoutHub(): void {
    if (this.#isDraining && this.#attempts.isEmpty) this.#tellMainThread({ type: "drained" });
  }

  #awaitConfirmation(): void {
    this.#isConfirmationAwaited = true;
    // After a freeze, the main thread may have seen the deadline pass before this thread has noticed the silence.
    const mustAsk = this.#liveness.checkSilence(readClocks());
    if (mustAsk) this.#askForConfirmation();
    this.#reportIfConfirmed();
  }

  #askForConfirmation(): void {
    this.#outbox?.add({ confirm: this.#liveness.confirmNumber });
  }

  #reportIfConfirmed(): void {
    if (!this.#isConfirmationAwaited || this.#liveness.isUnconfirmed) return;
    this.#isConfirmationAwaited = false;
    this.#tellMainThread({ type: "confirmed" });
  }

  #tellMainThread(message: FromStream): void {
    this.setup.port.postMessage(message);
  }
}

/** Many frames only answer a heartbeat or acknowledge something, and the main thread is not woken for those. */
function concernsMainThread(frame: v1.ConnectResponse): boolean {
  const { welcome, stop, deliveries, entries, cancels, offers, requests } = frame;
  if (welcome || stop) return true;
  return deliveries.length + entries.length + cancels.length + offers.length + requests.length > 0;
}
