/**
 * The stream thread's record of each attempt, from its delivery until the hub acknowledges its result. With it, the
 * thread can connect again and resend everything while the main thread is busy in a handler.
 */
import { AttemptState } from "./attempt-state.js";
import type { OutgoingRequest } from "./journal/host.js";
import type { Checked } from "./messages/check.js";
import type { OutputPiece } from "./output.js";
import type * as v1 from "./protos.js";
import { allocateSharedAttempts, SharedAttempt } from "./shared-attempt.js";

interface AttemptRecord {
  /** The state as the main thread last reported it. A dropped attempt has no record. */
  state: AttemptState;
  shared: SharedAttempt;
  /** In the state `Waiting`: whether a step works beside a nested call. */
  isStepRunning?: boolean;
  /** What it has emitted and used that the hub has not stored, oldest first. */
  output?: OutputPiece[];
  /** The requests about its journal that have not had their last answer, by their ids, oldest first. */
  openRequests?: Map<number, OutgoingRequest>;
  /** Set in the state `Finished`. */
  result?: Checked<v1.AttemptResult>;
}

interface NewDeliveries {
  deliveries: v1.Attempt[];
  /** Their shared memory, in the same order. */
  sharedCells?: Int32Array;
}

export class UnacknowledgedAttempts {
  readonly #recordsById = new Map<string, AttemptRecord>();

  get isEmpty(): boolean {
    return this.#recordsById.size === 0;
  }

  ids(): string[] {
    return [...this.#recordsById.keys()];
  }

  entries(): Iterable<[attemptId: string, record: Readonly<AttemptRecord>]> {
    return this.#recordsById.entries();
  }

  sharedOf(attemptId: string): SharedAttempt | undefined {
    return this.#recordsById.get(attemptId)?.shared;
  }

  /** Records the deliveries that are new, and returns them. The hub may deliver again one that is already held. */
  addNew(deliveries: v1.Attempt[]): NewDeliveries {
    if (deliveries.length === 0) return { deliveries };
    const sharedCells = allocateSharedAttempts(deliveries.length);
    const newDeliveries: v1.Attempt[] = [];
    for (const delivery of deliveries) {
      if (this.#recordsById.has(delivery.attemptId)) continue;
      const shared = new SharedAttempt(sharedCells, newDeliveries.length);
      this.#recordsById.set(delivery.attemptId, { state: AttemptState.Queued, shared });
      newDeliveries.push(delivery);
    }
    return { deliveries: newDeliveries, sharedCells };
  }

  setState(attemptId: string, state: AttemptState.Running | AttemptState.Waiting, isStepRunning = false): void {
    const record = this.#recordsById.get(attemptId);
    if (!record) return;
    record.state = state;
    record.isStepRunning = isStepRunning;
  }

  addOutput(attemptId: string, piece: OutputPiece): void {
    const record = this.#recordsById.get(attemptId);
    if (!record) return;
    record.output ??= [];
    record.output.push(piece);
  }

  acknowledgeOutput({ attemptId, number }: v1.OutputAck): void {
    const output = this.#recordsById.get(attemptId)?.output;
    if (!output?.[0]) return;
    // The numbers have no gaps. An acknowledgement that is repeated gives a count below 1, which removes nothing.
    const storedCount = number - output[0].number + 1;
    output.splice(0, storedCount);
  }

  addRequest(attemptId: string, request: OutgoingRequest): void {
    const record = this.#recordsById.get(attemptId);
    if (!record || request.requestId === 0) return;
    record.openRequests ??= new Map();
    if (request.replacesId) record.openRequests.delete(request.replacesId);
    record.openRequests.set(request.requestId, request);
  }

  noteAnswer({ attemptId, requestId, wait }: v1.EntryAnswer): void {
    if (!wait) this.#recordsById.get(attemptId)?.openRequests?.delete(requestId);
  }

  finish(result: Checked<v1.AttemptResult>): void {
    const record = this.#recordsById.get(result.attemptId!);
    if (!record) return;
    record.state = AttemptState.Finished;
    record.result = result;
    // Nobody waits for an outcome now. But an `abandon` that was lost must still give its message back.
    for (const [requestId, { action }] of record.openRequests ?? []) {
      if (!action.abandon && !action.keep) record.openRequests?.delete(requestId);
    }
  }

  /** An attempt that has not finished stays, even if the hub needs no result. Its handler is still at work. */
  acknowledge(attemptId: string): void {
    const record = this.#recordsById.get(attemptId);
    if (record?.state === AttemptState.Finished) this.#recordsById.delete(attemptId);
    else if (record) record.output = undefined;
  }

  /** Drops the attempts that are still queued, and returns their ids. */
  dropQueued(): string[] {
    const droppedIds: string[] = [];
    for (const [attemptId, { shared }] of this.#recordsById) {
      // The shared claim decides, not `state`, since the main thread's `started` may still be on its way here.
      if (!shared.tryDrop()) continue;
      this.#recordsById.delete(attemptId);
      droppedIds.push(attemptId);
    }
    return droppedIds;
  }
}
