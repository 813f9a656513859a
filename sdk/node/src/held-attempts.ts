/**
 * The attempts that an agent holds, and the slots that they share. This is the main thread's side, which has an attempt
 * until it finishes or is dropped. The stream's thread then holds the result: see unacknowledged-attempts.ts.
 */
import { Semaphore } from "async-mutex";
import { type AgentServices, Attempt, type AttemptEnvironment } from "./attempt.js";
import type * as v1 from "./protos.js";
import type { SharedAttempt } from "./shared-attempt.js";
import type { PreparedSkill } from "./skills.js";

export class HeldAttempts {
  readonly #attemptsById = new Map<string, Attempt>();
  readonly #environment: AttemptEnvironment;

  constructor(
    private readonly slotCount: number,
    services: AgentServices,
  ) {
    this.#environment = {
      ...services,
      slots: new Semaphore(slotCount),
      // The welcome sets this, and comes before any delivery.
      maxResultBytes: 0,
      isDraining: false,
      onFinished: (attemptId) => this.#attemptsById.delete(attemptId),
    };
  }

  get unfinishedCount(): number {
    return this.#attemptsById.size;
  }

  get slotsInUse(): number {
    return this.slotCount - this.#environment.slots.getValue();
  }

  setMaxResultBytes(bytes: number): void {
    this.#environment.maxResultBytes = bytes;
  }

  /** Queues a new delivery, which then runs by itself. */
  add(delivery: v1.Attempt, shared: SharedAttempt, skill: PreparedSkill): void {
    const attempt = new Attempt(delivery, shared, skill, this.#environment);
    this.#attemptsById.set(delivery.attemptId, attempt);
    void attempt.run();
  }

  handleAnswer(answer: v1.EntryAnswer): void {
    this.#attemptsById.get(answer.attemptId)?.handleAnswer(answer);
  }

  /** Durable handlers are unloaded as soon as they can be, and resume on another agent. */
  startDrain(): void {
    this.#environment.isDraining = true;
    for (const attempt of this.#attemptsById.values()) attempt.startDrain();
  }

  /** An unknown id is ignored, since a cancel may cross its attempt's result on the wire. */
  cancel(attemptId: string, reason: string): void {
    this.#attemptsById.get(attemptId)?.cancel(reason);
  }

  cancelAll(reason: string): void {
    for (const attempt of this.#attemptsById.values()) attempt.cancel(reason);
  }

  /** Gives up queued attempts that the stream's thread has dropped. */
  drop(attemptIds: string[]): void {
    for (const attemptId of attemptIds) {
      this.#attemptsById.get(attemptId)?.drop();
      this.#attemptsById.delete(attemptId);
    }
  }
}
