/** Makes batches for a two-way stream: what is added while one frame is being sent goes into the next. */
import type { Checked } from "../messages.js";
import type { RequestOf, Rpc, Stream } from "./transport.js";

/** A frame takes no more once it holds this much of users' text, so that many large parts cannot overfill one. */
export const FRAME_SIZE = 1 << 20;

export class Outbox<R extends Rpc> {
  #frames: { fields: Record<string, unknown>; size: number }[] = [];
  #sending = false;

  constructor(private readonly stream: Stream<R>) {}

  /** Whether more than a frame is waiting, so that what may be lost had better be dropped. */
  get isBehind(): boolean {
    return this.#frames.length > 1;
  }

  /** Adds a part of a frame, whose lists join the frame's. `size` is the length of the users' text in it. */
  add(part: Checked<RequestOf<R>>, size = 0): void {
    let frame = this.#frames.at(-1);
    if (!frame || frame.size >= FRAME_SIZE) this.#frames.push((frame = { fields: {}, size: 0 }));
    frame.size += size + 100;
    for (const [key, value] of Object.entries(part)) {
      if (Array.isArray(value)) ((frame.fields[key] ??= []) as unknown[]).push(...value);
      else frame.fields[key] = value;
    }
    if (this.#sending) return;
    this.#sending = true;
    setImmediate(this.#sendNext);
  }

  readonly #sendNext = (): void => {
    const frame = this.#frames.shift();
    this.#sending = frame !== undefined;
    if (frame) this.stream.send(frame.fields as Checked<RequestOf<R>>, this.#sendNext);
  };
}
