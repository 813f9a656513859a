/** One `Connect` RPC, from its hello to its end. It sends the heartbeats, and notices a hub that no longer answers. */
import type { ReachError } from "./errors.js";
import type { Checked } from "./messages/check.js";
import type * as v1 from "./protos.js";
import { Outbox } from "./transport/outbox.js";
import {
  connectionError,
  type Listener,
  NO_SILENCE_TIMEOUT,
  silenceError,
  type Stream,
  type Transport,
} from "./transport/transport.js";

/** The hub checks the card before its first welcome, which can take a while. */
const FIRST_WELCOME_TIMEOUT_MS = 30_000;
const LATER_WELCOME_TIMEOUT_MS = 5000;
const MIN_HEARTBEAT_ANSWER_TIMEOUT_MS = 1000;

interface ConnectionListener {
  onFrame(frame: v1.ConnectResponse): void;
  /** Called at most once, and not at all if the hub has told the agent to stop. */
  onLost(error: ReachError): void;
}

export class AgentStreamConnection {
  readonly #url: string;
  /** It is closed with the connection. */
  readonly #transport: Transport;
  readonly #stream: Stream<"Connect">;
  #outbox?: Outbox<"Connect">;
  #heartbeatTimer?: NodeJS.Timeout;
  /** Set while the hub owes a welcome, or an answer to a heartbeat. */
  #answerTimer?: NodeJS.Timeout;
  #isClosed = false;

  constructor(
    url: string,
    transport: Transport,
    hello: Checked<v1.Hello>,
    private readonly listener: ConnectionListener,
  ) {
    this.#url = url;
    this.#transport = transport;
    const streamListener: Listener<"Connect"> = {
      onMessage: (frame) => this.#receive(frame),
      onEnd: (error) => this.#fail(error ?? connectionError(this.#url, "cut", "it ended the stream")),
      silenceTimeoutMs: NO_SILENCE_TIMEOUT,
    };
    this.#stream = this.#transport.open("Connect", { hello }, streamListener);
    this.#expectAnswerWithin(hello.epoch ? LATER_WELCOME_TIMEOUT_MS : FIRST_WELCOME_TIMEOUT_MS);
  }

  /** Takes what is to be sent. It exists only from the welcome until the connection ends. */
  get outbox(): Outbox<"Connect"> | undefined {
    return this.#outbox;
  }

  #receive(frame: v1.ConnectResponse): void {
    if (this.#isClosed) return;
    if (frame.welcome) {
      this.#outbox = new Outbox(this.#stream);
      this.#startHeartbeats(frame.welcome);
    }
    // Any frame answers a heartbeat, but a keepalive does not stand in for the welcome.
    if (this.#outbox) this.#stopExpectingAnswer();

    this.listener.onFrame(frame);
    if (frame.stop) this.#close();
    else if (frame.reconnect) this.#fail(connectionError(this.#url, "cut", "it asked for a new one"));
  }

  #startHeartbeats({ heartbeatIntervalMs, heartbeatTimeoutMs }: v1.Welcome): void {
    // Giving up this early leaves time to connect again before the hub declares the agent lost.
    const answerTimeoutMs = Math.max(heartbeatTimeoutMs - 2 * heartbeatIntervalMs, MIN_HEARTBEAT_ANSWER_TIMEOUT_MS);
    const sendHeartbeat = () => {
      this.#outbox?.add({});
      this.#expectAnswerWithin(answerTimeoutMs);
      this.#heartbeatTimer = setTimeout(sendHeartbeat, untilHeartbeatMs(heartbeatIntervalMs));
    };
    this.#heartbeatTimer = setTimeout(sendHeartbeat, untilHeartbeatMs(heartbeatIntervalMs));
  }

  /** If an answer is already owed, its earlier deadline stands. */
  #expectAnswerWithin(timeoutMs: number): void {
    this.#answerTimer ??= setTimeout(() => this.#fail(silenceError(this.#url)), timeoutMs);
  }

  #stopExpectingAnswer(): void {
    clearTimeout(this.#answerTimer);
    this.#answerTimer = undefined;
  }

  #fail(error: ReachError): void {
    // A transport may report the end of a stream more than once.
    if (this.#isClosed) return;
    this.#close();
    this.listener.onLost(error);
  }

  #close(): void {
    this.#isClosed = true;
    this.#outbox?.discard();
    this.#outbox = undefined;
    clearTimeout(this.#heartbeatTimer);
    this.#stopExpectingAnswer();
    this.#stream.close();
    this.#transport.close();
  }
}

/**
 * Up to a fiftieth less than the interval, so that the wait ends at a round time by the wall clock. The heartbeats of
 * many agents then reach the hub in bursts, which cost it much less than being woken for each.
 */
function untilHeartbeatMs(intervalMs: number): number {
  return Math.ceil(intervalMs - (Date.now() % (intervalMs / 50)));
}
