/** The events of one call that wait for its reader. Little is held, and no chunk is lost. */
import { MAX_WAITING_REPORT_CHARS } from "./progress.js";
import type * as v1 from "./protos.js";
import type { Pausable } from "./transport/transport.js";

/** A piece of a call's output. `skill` and `idempotencyKey` are empty unless it is a nested call's. */
export interface Chunk extends v1.Chunk {
  type: "chunk";
  /** Larger in each chunk and reset. Give it as `afterId` to go on from here. */
  id: number;
}

/** Work is being done again. Drop the chunks whose `id` is larger than `after`. Those that still stand come again. */
export interface Reset extends v1.Reset {
  type: "reset";
  id: number;
}

/** A handler's report. Reports are not stored, and may be lost. */
export interface Progress extends v1.Progress {
  type: "progress";
}

export type QueuedEvent = Chunk | Reset | Progress;

/** Once this much of chunks waits, the connection is not read, and the rest stays in the hub. */
const MAX_WAITING_CHUNK_CHARS = 1 << 20;
/** What a value counts for besides its text, so that a flood of empty ones is bounded too. */
const VALUE_OVERHEAD_CHARS = 16;

export class EventQueue {
  /** By their sequence numbers. An array would be slower, since `shift` moves all of a long one. */
  readonly #waiting = new Map<number, { event: QueuedEvent; chars: number }>();
  #nextToAdd = 0;
  #nextToTake = 0;
  /** No report with a lower number is waiting. */
  #nextToDrop = 0;
  #reportChars = 0;
  /** Resets count too. */
  #chunkChars = 0;
  #pausedSource?: Pausable;
  #hasEnded = false;
  #wakeReader?: () => void;

  /** A reader that falls too far behind loses the oldest reports. For chunks, their source is paused instead. */
  add(event: QueuedEvent, source: Pausable): void {
    const chars = roughChars(event);
    if (event.type === "progress") {
      while (this.#reportChars > MAX_WAITING_REPORT_CHARS) this.#dropOldestReport();
      this.#reportChars += chars;
    } else {
      this.#chunkChars += chars;
    }
    this.#waiting.set(this.#nextToAdd, { event, chars });
    this.#nextToAdd += 1;
    if (this.#chunkChars > MAX_WAITING_CHUNK_CHARS) this.#pause(source);
    this.#wakeReader?.();
  }

  /** The reader still gets the events that are waiting. */
  end(): void {
    this.#hasEnded = true;
    this.#wakeReader?.();
  }

  /** Waits for the next event. It gives nothing once the queue has ended and is empty. */
  async take(): Promise<QueuedEvent | undefined> {
    while (this.#waiting.size === 0) {
      if (this.#hasEnded) return undefined;
      await new Promise<void>((resolve) => {
        this.#wakeReader = resolve;
      });
    }
    while (!this.#waiting.has(this.#nextToTake)) this.#nextToTake += 1;
    const event = this.#remove(this.#nextToTake);
    // Waiting for half of the room saves a pause for each chunk.
    if (this.#chunkChars < MAX_WAITING_CHUNK_CHARS / 2) this.#resume();
    return event;
  }

  #dropOldestReport(): void {
    this.#nextToDrop = Math.max(this.#nextToDrop, this.#nextToTake);
    while (this.#waiting.get(this.#nextToDrop)?.event.type !== "progress") this.#nextToDrop += 1;
    this.#remove(this.#nextToDrop);
  }

  #remove(number: number): QueuedEvent {
    const { event, chars } = this.#waiting.get(number)!;
    this.#waiting.delete(number);
    if (event.type === "progress") this.#reportChars -= chars;
    else this.#chunkChars -= chars;
    return event;
  }

  /** After a lost connection, the source is another one. */
  #pause(source: Pausable): void {
    if (this.#pausedSource === source) return;
    this.#pausedSource = source;
    source.pause();
  }

  #resume(): void {
    const source = this.#pausedSource;
    this.#pausedSource = undefined;
    source?.resume();
  }
}

/** About how much room a parsed value takes. */
function roughChars(value: unknown): number {
  if (typeof value === "string") return VALUE_OVERHEAD_CHARS + value.length;
  if (typeof value !== "object" || value === null) return VALUE_OVERHEAD_CHARS;
  let chars = VALUE_OVERHEAD_CHARS;
  if (Array.isArray(value)) {
    for (const item of value) chars += roughChars(item);
  } else {
    for (const [key, member] of Object.entries(value)) chars += key.length + roughChars(member);
  }
  return chars;
}
