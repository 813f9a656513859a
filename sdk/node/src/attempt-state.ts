/** attempt.ts has the table of these states. They are apart, so that the stream's thread need not load that file. */
export enum AttemptState {
  /** It has been delivered. It waits for its journal, for a slot, or for the hub to confirm that the agent is alive. */
  Queued = "queued",
  /** Its handler has a slot. */
  Running = "running",
  /** Its handler waits on entries, and has lent its slot. */
  Waiting = "waiting",
  /** Its result is held until the hub acknowledges it. */
  Finished = "finished",
  /** It is no longer held. It must neither start nor send a result. */
  Dropped = "dropped",
}
