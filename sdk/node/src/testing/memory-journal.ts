/** One call's journal in memory, with the hub's rules for what is replayed. Its clock moves only when it is told to. */
import { DivergedError, LimitExceededError, ReachError } from "../errors.js";
import type { EntryAction, OutgoingRequest, StoredEntries } from "../journal/host.js";
import { canonicalJson, parseJson } from "../json.js";
import type { Checked } from "../messages/check.js";
import { fromJson } from "../messages/encoding.js";
import type * as v1 from "../protos.js";

/** The hub's default. */
const MAX_JSON_DEPTH = 100;

/** What the entries of a call lead to. */
export interface Surroundings {
  call(intent: string, payload: v1.Json): Promise<v1.Json>;
  isGuarded(intent: string): boolean;
  ask(request: Checked<v1.CreateRequestRequest>): Promise<v1.Request>;
  /** The test itself is at fault, so the handler must not be able to catch this. */
  fail(error: unknown): void;
}

/** The attempt that is under way. */
export interface JournalListener {
  onAnswer(answer: v1.EntryAnswer): void;
  /** An entry's ending has been stored, and is about to be told. */
  onEnded(): void;
}

export interface Row {
  entry: v1.JournalEntry;
  /** For a nested call: its payload, the same for equal values. */
  payloadText?: string;
  hasOwnKey?: boolean;
  /** The attempt that last made or repeated it. */
  lastAttempt: number;
  /** The request of the present attempt that waits for it. */
  requestId?: number;
}

export class MemoryJournal {
  readonly rows = new Map<string, Row>();
  /** How many endings have been stored. It is also the `order` of the latest. */
  endedCount = 0;
  attempt = 0;
  #listener?: JournalListener;
  #nowMs = 0;
  readonly #dueTimesMs = new Map<Row, number>();
  readonly #openReceives = new Set<Row>();
  /** The nested calls and asks whose functions have not returned. */
  #busyCount = 0;

  constructor(
    private readonly surroundings: Surroundings,
    readonly unreceived: v1.Json[],
  ) {}

  /** A copy, which a handler may change. */
  entries(): v1.JournalEntry[] {
    return [...this.rows.values()].map(({ entry }) => structuredClone(entry));
  }

  /** Starts the next attempt, and gives what it is to replay. */
  beginAttempt(listener: JournalListener): StoredEntries {
    this.attempt += 1;
    this.#listener = listener;
    for (const row of this.rows.values()) row.requestId = undefined;
    this.#openReceives.clear();
    return new Map(this.entries().map((entry) => [entry.id, entry]));
  }

  handle({ requestId, entryId, action }: OutgoingRequest): void {
    if (action.stepBegan) return;
    if (action.keep || action.repeat || action.abandon) {
      this.#mark(this.rows.get(entryId), action);
      this.#listener?.onAnswer({ attemptId: "", requestId, done: true });
      return;
    }
    const earlier = this.rows.get(entryId);
    const row = earlier?.entry.state === "waiting" ? earlier : this.#addRow(entryId, action);
    row.requestId = requestId;
    row.lastAttempt = this.attempt;
    if (row !== earlier) this.#begin(row, action);
    if (action.receive) this.#openReceives.add(row);
    this.#handOutMessages();
    if (row.entry.state !== "waiting") return;
    const onlyWaits = row.entry.kind === "sleep" || row.entry.kind === "receive";
    this.#listener?.onAnswer({ attemptId: "", requestId, wait: { onlyWaits, remainingMs: 0 } });
  }

  /** Ends the sleep or the receive that is due first, unless something else may still end before it. */
  skipTime(): void {
    if (this.#busyCount > 0) return;
    let first: [Row, number] | undefined;
    for (const due of this.#dueTimesMs) {
      const isAwaited = due[0].requestId !== undefined;
      if (isAwaited && (!first || due[1] < first[1])) first = due;
    }
    if (!first) return;
    this.#nowMs = Math.max(this.#nowMs, first[1]);
    this.#end(first[0], {});
  }

  /** The call has ended, and so has whatever still waits. */
  close(): void {
    this.#listener = undefined;
    for (const { entry } of this.rows.values()) {
      if (entry.state === "waiting") entry.state = "cancelled";
    }
  }

  #addRow(id: string, action: EntryAction): Row {
    const blank = fromJson("JournalEntry", {});
    const name = action.stepEnded?.name ?? action.call?.intent ?? action.ask?.type ?? "";
    const startedAt = new Date().toISOString();
    const { attempt } = this;
    const entry: v1.JournalEntry = { ...blank, id, kind: kindOf(action), name, state: "waiting", attempt, startedAt };
    const row = { entry, lastAttempt: attempt };
    this.rows.set(id, row);
    return row;
  }

  #begin(row: Row, { stepEnded, call, ask, sleepMs, receive }: EntryAction): void {
    const waitMs = sleepMs ?? receive?.timeoutMs;
    if (waitMs != null) this.#dueTimesMs.set(row, this.#nowMs + waitMs);
    if (call) void this.#endWhenDone(row, () => this.#call(row, call));
    if (ask) void this.#endWhenDone(row, async () => ({ request: await this.surroundings.ask(ask) }));
    if (!stepEnded) return;
    const { result, error } = stepEnded;
    if (result) return this.#end(row, endingOfStep(parseJson(result.text)));
    this.#end(row, {
      error: { code: error!.code!, message: error!.message!, details: parseJson(error!.details!.text) },
    });
  }

  async #endWhenDone(row: Row, work: () => Promise<Partial<v1.JournalEntry>>): Promise<void> {
    this.#busyCount += 1;
    try {
      const ending = await work();
      if (row.entry.state === "waiting") this.#end(row, ending);
    } catch (error) {
      this.surroundings.fail(error);
    } finally {
      this.#busyCount -= 1;
    }
  }

  async #call(row: Row, { intent = "", payload, idempotencyKey = "" }: Checked<v1.CallRequest>) {
    const value = parseJson(payload?.text ?? "{}") ?? {};
    const guarded = this.surroundings.isGuarded(intent);
    row.payloadText = canonicalJson(value);
    row.hasOwnKey = idempotencyKey !== "";
    row.entry.call = { idempotencyKey, agentId: "test", attempts: 1, guarded };
    if (guarded && !row.hasOwnKey) await this.#refuseDivergence(row);
    try {
      return { result: await this.surroundings.call(intent, value) };
    } catch (error) {
      if (!(error instanceof ReachError)) throw error;
      return { error: { code: error.code, message: error.message, details: error.details } };
    }
  }

  /** A hub would fail just this call. Here it fails the test, and the skill is not asked twice. */
  async #refuseDivergence(row: Row): Promise<void> {
    // Calls that are made side by side with this one may still repeat the earlier call.
    await new Promise((resolve) => setImmediate(resolve));
    for (const { entry, lastAttempt, payloadText } of this.rows.values()) {
      const isSameSkill = entry.kind === "call" && entry.name === row.entry.name;
      if (!isSameSkill || lastAttempt >= row.lastAttempt) continue;
      throw new DivergedError(divergenceText(entry.name, payloadText, row.payloadText));
    }
  }

  #handOutMessages(): void {
    for (const row of this.#openReceives) {
      if (this.unreceived.length > 0) this.#end(row, { result: this.unreceived.shift() });
      else if (this.#dueTimesMs.get(row)! <= this.#nowMs) this.#end(row, {});
    }
  }

  #mark(row: Row | undefined, { keep, repeat }: EntryAction): void {
    if (!row) return;
    if (keep) Object.assign(row.entry, { kept: true, replayed: true });
    else if (repeat) row.lastAttempt = this.attempt;
    else this.#abandon(row);
  }

  /** A nested call here starts at once, so it is never dropped. */
  #abandon(row: Row): void {
    const { entry } = row;
    row.requestId = undefined;
    this.#openReceives.delete(row);
    if (entry.kind !== "receive" || entry.state === "cancelled") return;
    if (entry.result !== null) this.unreceived.unshift(entry.result);
    Object.assign(entry, { state: "cancelled", result: null, replayed: false });
    this.#handOutMessages();
  }

  #end(row: Row, ending: Partial<v1.JournalEntry>): void {
    this.endedCount += 1;
    this.#dueTimesMs.delete(row);
    this.#openReceives.delete(row);
    Object.assign(row.entry, ending, {
      state: ending.error ? "failed" : "succeeded",
      order: this.endedCount,
      replayed: !ending.error || row.hasOwnKey === true,
      finishedAt: new Date().toISOString(),
    });
    this.#listener?.onEnded();
    if (row.requestId === undefined) return;
    this.#listener?.onAnswer({ attemptId: "", requestId: row.requestId, ended: structuredClone(row.entry) });
  }
}

export function divergenceText(skill: string, earlierPayload?: string, laterPayload?: string): string {
  const payloads = `first with ${earlierPayload}, and then with ${laterPayload}`;
  return `the call to \`${skill}\` diverges: it was made ${payloads}; put what decides its payload in a step`;
}

function endingOfStep(result: v1.Json): Partial<v1.JournalEntry> {
  if (!isDeeperThan(result, MAX_JSON_DEPTH)) return { result };
  const message = `it is nested more than ${MAX_JSON_DEPTH} levels deep`;
  return { error: { code: LimitExceededError.code, message, details: {} } };
}

function isDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((member) => isDeeperThan(member, levels - 1));
}

function kindOf({ stepEnded, call, ask, receive }: EntryAction): v1.EntryKind {
  if (stepEnded) return "step";
  if (call) return "call";
  if (ask) return "ask";
  return receive ? "receive" : "sleep";
}
