/**
 * The public agent: its skills and hooks, and its life from `connect` to the end.
 *
 * A call comes in on the worker thread of agent-stream.ts, reaches `#handleFrame` here, is kept in held-attempts.ts,
 * and is run by attempt.ts, which sends the result back to that thread.
 */
import {
  AGENT_OPTION_KEYS,
  type AgentOptions,
  DEFAULT_DRAIN_TIMEOUT_MS,
  DEFAULT_MAX_TASK_CONCURRENCY,
  DEFAULT_SUSPEND_AFTER_MS,
} from "./agent-options.js";
import { AgentStreamHandle } from "./agent-stream-handle.js";
import type { FrameMessage, ToAgent } from "./agent-stream-messages.js";
import { Orchestrator } from "./client.js";
import { readConfig } from "./config.js";
import { AgentStoppedError, CancelledError, InvalidArgumentError, ReachError } from "./errors.js";
import { checkKeys, throwIfFaults } from "./faults.js";
import { HeldAttempts } from "./held-attempts.js";
import { makeBid, type OfferHook, type RequestHook } from "./hooks.js";
import { createLog, type Log, reasonOf } from "./log.js";
import { type Checked, checkMessage } from "./messages/check.js";
import { Metrics } from "./metrics.js";
import { OneTimeEvent } from "./one-time-event.js";
import type * as v1 from "./protos.js";
import { RequestResponder } from "./request-responder.js";
import { SharedAttempt } from "./shared-attempt.js";
import { type Capability, type Handler, type HandlerFor, type PreparedSkill, prepareSkill } from "./skills.js";

/** How long a leaving agent waits for the hub to answer its goodbye. */
const GOODBYE_TIMEOUT_MS = 3000;

/** An agent, which is also a client under its own name. */
export class AgentNode extends Orchestrator {
  readonly agentId: string;
  readonly #options: AgentOptions;
  readonly #log: Log;
  readonly #capabilities: Capability[];
  readonly #responder: RequestResponder;
  readonly #cleanUpHooks: (() => unknown)[] = [];
  #offerHook?: OfferHook;

  // `#start` fills these in.
  readonly #skills = new Map<string | undefined, PreparedSkill>();
  #stream?: AgentStreamHandle;
  #attempts?: HeldAttempts;
  #metrics?: Metrics;

  /** The hub has accepted the card. `#end` fires this and `#drained` too, so that nobody waits for ever. */
  readonly #registered = new OneTimeEvent();
  /** The agent has asked for no more calls, and holds none. */
  readonly #drained = new OneTimeEvent();
  /** The agent has stopped for good. */
  readonly #ended = new OneTimeEvent();
  /** Set when a shutdown begins. It resolves after the drain and the clean-up. */
  #workFinished?: Promise<void>;
  /** Whether there is a stream to the hub. Only the metrics read it. */
  #isConnected = false;

  constructor(options: AgentOptions = {}) {
    checkKeys("the agent", options, AGENT_OPTION_KEYS);
    checkSuspendAfter(options.suspendAfterMs);
    const { agentId = process.env.REACH_AGENT_ID, callDefaults } = options;
    const { registryUrl, token, tokenFile, team, transport } = options;
    if (!agentId) {
      throw new InvalidArgumentError(
        "an agent needs an id; give `agentId`, `agent.id` in reach.yaml, or REACH_AGENT_ID",
      );
    }
    super({ name: agentId, registryUrl, token, tokenFile, team, transport, callDefaults });
    this.agentId = agentId;
    this.#options = options;
    this.#log = createLog(agentId, options.logLevel ?? "info");
    this.#capabilities = (options.capabilities ?? []).map((capability) => ({ ...capability }));
    this.#responder = new RequestResponder({
      client: this,
      log: this.#log,
      isShuttingDown: () => this.#workFinished !== undefined,
      hasEnded: () => this.#ended.hasHappened,
      finishWork: () => this.#finishWork(),
      shutdown: () => this.shutdown(),
    });
  }

  /** An agent from a `reach.yaml`. `options` outrank the environment, which outranks the file. */
  static fromConfig(path: string | URL, options: AgentOptions = {}): AgentNode {
    // A program that passes on an option that its user left out must not erase the file's value.
    const given = Object.entries(options).filter(([, value]) => value !== undefined);
    return new AgentNode({ ...readConfig(path), ...Object.fromEntries(given) });
  }

  /** Binds a handler to one of `capabilities`, or declares a skill that has only a name. */
  skill(name: string, handler: Handler): this;
  /** Declares a skill, and binds its handler. */
  skill<Input, Output>(declaration: Capability<Input, Output>, handler: HandlerFor<Input, Output>): this;
  skill(nameOrDeclaration: string | Capability, handler: Handler): this {
    if (this.#stream) throw new InvalidArgumentError("the card has been sent; add skills before connect() or serve()");
    const existing = this.#capabilities.find(({ name }) => name === nameOrDeclaration);
    if (existing) {
      existing.handler = handler;
      return this;
    }
    const declaration = typeof nameOrDeclaration === "string" ? { name: nameOrDeclaration } : nameOrDeclaration;
    this.#capabilities.push({ ...declaration, handler });
    return this;
  }

  /** Answers requests of this type. For `shutdown`, the hook decides before the drain; with none, the agent agrees. */
  onRequest(type: string, hook: RequestHook): this {
    this.#responder.setHook(type, hook);
    return this;
  }

  /** Adds a clean-up, which runs after the drain and can still send messages. */
  onShutdown(hook: () => unknown): this {
    this.#cleanUpHooks.push(hook);
    return this;
  }

  /** Bids on calls with the strategy `pool`. */
  onOffer(hook: OfferHook): this {
    this.#offerHook = hook;
    return this;
  }

  /** Registers the card. From then on, the agent works. It waits up to a minute for a hub that is not there yet. */
  async connect(): Promise<void> {
    this.#start();
    await this.#registered.promise;
  }

  /** Connects, and works until a shutdown, SIGTERM or SIGINT. Throws `AgentStoppedError` if evicted or removed. */
  async serve(): Promise<void> {
    const stopListening = () => {
      process.off("SIGTERM", onSignal);
      process.off("SIGINT", onSignal);
    };
    const onSignal = () => {
      // With no listener left, a second signal ends the process at once.
      stopListening();
      void this.shutdown();
    };
    process.on("SIGTERM", onSignal);
    process.on("SIGINT", onSignal);
    try {
      this.#start();
      await this.#ended.promise;
    } finally {
      stopListening();
    }
  }

  /** Takes no more calls, finishes those that it has, cleans up, and leaves with the status `shutdown`. */
  async shutdown(): Promise<void> {
    await this.#finishWork();
    // The goodbye would expire a shutdown request whose approval has not reached the hub.
    await this.#responder.waitForShutdownApprovals();
    await this.#leave({ shutdown: true });
  }

  /** Leaves at once, with no drain and no clean-up. Calls in hand count as lost. */
  override async close(): Promise<void> {
    await this.#leave({ shutdown: false });
    await super.close();
  }

  #start(): void {
    if (this.#stream || this.#ended.hasHappened) return;
    const { maxTaskConcurrency: slots = DEFAULT_MAX_TASK_CONCURRENCY, enableTracing = true } = this.#options;
    const skills = this.#capabilities.map(prepareSkill);
    for (const skill of skills) this.#skills.set(skill.cardEntry.name, skill);
    const hello = this.#makeHello(skills, slots);

    this.#metrics = this.#serveMetrics(slots);
    this.#stream = new AgentStreamHandle(this.hub.endpoint, hello, {
      onMessage: (message) => this.#handleStreamMessage(message),
      onCrash: (error) => this.#end(error),
    });
    this.#attempts = new HeldAttempts(slots, {
      agentId: this.agentId,
      enableTracing,
      suspendAfterMs: this.#options.suspendAfterMs ?? DEFAULT_SUSPEND_AFTER_MS,
      log: this.#log,
      metrics: this.#metrics,
      stream: this.#stream,
      hub: this.hub,
      envelopes: this.envelopes,
    });
  }

  #makeHello(skills: PreparedSkill[], maxTaskConcurrency: number): Checked<v1.Hello> {
    const { role = process.env.REACH_ROLE, heartbeatIntervalMs, heartbeatTimeoutMs } = this.#options;
    const card = { agentId: this.agentId, role, maxTaskConcurrency, skills: skills.map(({ cardEntry }) => cardEntry) };
    return checkMessage("Hello", { card, heartbeatIntervalMs, heartbeatTimeoutMs }, "the agent");
  }

  #serveMetrics(slots: number): Metrics | undefined {
    const { metricsPort } = this.#options;
    if (metricsPort === undefined) return undefined;
    const readStatus = () => ({
      isReady: this.#registered.hasHappened && !this.#workFinished,
      isConnected: this.#isConnected,
      slots,
      slotsInUse: this.#attempts?.slotsInUse ?? 0,
    });
    return new Metrics(metricsPort, readStatus, (error) => this.#end(error));
  }

  #handleStreamMessage(message: ToAgent): void {
    // The stream is what sends these, so `#start` has run.
    const attempts = this.#attempts!;
    switch (message.type) {
      case "frame":
        this.#isConnected = true;
        this.#handleFrame(message, attempts);
        break;
      case "dropped":
        attempts.drop(message.attemptIds);
        break;
      case "disconnected":
        this.#isConnected = false;
        this.#log("warn", `${message.reason}; trying again`);
        break;
      case "drained":
        this.#isConnected = true;
        this.#drained.fire();
        break;
      case "failed":
        this.#end(ReachError.from(message.error));
        break;
    }
  }

  #handleFrame({ frame, sharedCells }: FrameMessage, attempts: HeldAttempts): void {
    if (frame.welcome) {
      attempts.setMaxResultBytes(frame.welcome.maxResultBytes);
      this.#handleWelcome();
    }
    for (const [index, delivery] of frame.deliveries.entries()) {
      attempts.add(delivery, new SharedAttempt(sharedCells!, index), this.#skills.get(delivery.skill)!);
    }
    for (const attemptId of frame.cancels) attempts.cancel(attemptId, "the call was cancelled");
    for (const offer of frame.offers) void this.#bid(offer);
    for (const request of frame.requests) void this.#responder.answer(request);
    for (const answer of frame.entries) attempts.handleAnswer(answer);
    if (frame.stop) this.#handleStop(frame.stop);
  }

  #handleWelcome(): void {
    this.hub.hasBeenReached = true;
    if (this.#registered.hasHappened) {
      this.#log("info", "reconnected");
      return;
    }
    const skillNames = [...this.#skills.keys()].join(", ") || "none";
    this.#log("info", `registered with ${this.hub.endpoint.url}; skills: ${skillNames}`);
    this.#registered.fire();
  }

  #handleStop({ reason, message }: v1.Stop): void {
    if (reason === "goodbye") this.#end();
    else this.#end(new AgentStoppedError(message, { reason }));
  }

  async #bid(offer: v1.Offer): Promise<void> {
    const bid = await makeBid(this.#offerHook, offer, this.#skills.get(offer.skill), this.#log);
    this.#stream?.send({ type: "bid", bid });
  }

  /** Drains and cleans up. That happens once, however many signals and requests ask for it. */
  #finishWork(): Promise<void> {
    this.#workFinished ??= this.#drainAndCleanUp();
    return this.#workFinished;
  }

  async #drainAndCleanUp(): Promise<void> {
    if (!this.#registered.hasHappened || this.#ended.hasHappened) return;
    this.#log("info", "shutting down");
    this.#stream?.send({ type: "drain" });
    this.#attempts?.startDrain();
    const hasDrained = await this.#drained.waitAtMost(this.#options.drainTimeoutMs ?? DEFAULT_DRAIN_TIMEOUT_MS);
    if (!hasDrained) {
      this.#log("warn", `the drain timed out; handlers still working: ${this.#attempts?.unfinishedCount}`);
    }
    for (const cleanUp of this.#cleanUpHooks) {
      try {
        await cleanUp();
      } catch (error) {
        this.#log("error", `a clean-up failed: ${reasonOf(error)}`);
      }
    }
  }

  async #leave(goodbye: v1.Goodbye): Promise<void> {
    if (this.#registered.hasHappened) {
      this.#stream?.send({ type: "goodbye", goodbye });
      // The hub answers with `stop`, which ends the agent.
      await this.#ended.waitAtMost(GOODBYE_TIMEOUT_MS);
    }
    this.#end();
  }

  #end(error?: Error): void {
    if (this.#ended.hasHappened) return;
    // The stream stops first. Otherwise a handler that is cancelled below could be reported as its call's failure.
    this.#stream?.stop();
    this.#metrics?.close();
    this.#ended.fire(error);
    this.#registered.fire(error ?? new CancelledError("the agent was stopped before it had connected"));
    this.#drained.fire();
    this.#attempts?.cancelAll("the agent has stopped");
    if (error) this.#log("error", `stopped: ${error.message}`);
    else if (this.#stream) this.#log("info", "left the team");
  }
}

function checkSuspendAfter(suspendAfterMs: unknown): void {
  if (suspendAfterMs == null || (typeof suspendAfterMs === "number" && suspendAfterMs >= 0)) return;
  throwIfFaults("the agent", [{ path: ["suspendAfterMs"], message: "must be a number of at least 0" }]);
}
