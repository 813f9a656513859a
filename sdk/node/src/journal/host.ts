/** What a journal needs of the attempt around it. An agent's attempt gives this, and so does the test kit. */
import type { Envelope, Envelopes } from "../call-options.js";
import type { Log } from "../log.js";
import type { Checked } from "../messages/check.js";
import type * as v1 from "../protos.js";

/** What is asked of the hub about one entry. It has exactly one field. */
export type EntryAction = Checked<Omit<v1.EntryRequest, "attemptId" | "requestId" | "entryId">>;

export interface OutgoingRequest {
  requestId: number;
  entryId: string;
  action: EntryAction;
  /** An earlier request that needs no answer any more, and must not be sent again. */
  replacesId?: number;
}

/** The entries of earlier attempts, by their ids. A journal takes each one out when the handler makes it again. */
export type StoredEntries = Map<string, v1.JournalEntry>;

export interface JournalHost {
  readonly delivery: v1.Attempt;
  /** Aborts when the attempt is cancelled. */
  readonly signal: AbortSignal;
  readonly envelopes: Envelopes;
  readonly log: Log;
  /** The largest result or payload that the hub takes. */
  readonly maxResultBytes: number;
  readonly suspendAfterMs: number;
  /** `delivered` is for an attempt that came when the agent was already draining. */
  readonly drain: "none" | "began" | "delivered";
  send(request: OutgoingRequest): void;
  /** The handler waits. This is called again whenever it has run as far as it can, and still waits. */
  lendSlot(isStepRunning: boolean): void;
  takeSlotBack(): Promise<void>;
  /** Gives nothing if a step may start now. Otherwise, ask again after the promise. */
  waitIfInDoubt(): Promise<void> | undefined;
  /** Makes a nested call apart from the agent's stream. */
  callDirectly(envelope: Envelope, signal: AbortSignal | undefined): Promise<v1.Json>;
  /** Ends the attempt as suspended. */
  suspend(entryIds: string[]): void;
}
