/** What one attempt emits and uses. Each piece is checked and numbered here. The hub decides what a replay skips. */
import { PermanentError } from "./errors.js";
import { isRecord, stringifyJson } from "./json.js";
import { reasonOf } from "./log.js";

/** Amounts by name, such as `{ usd: 0.02, input_tokens: 900 }`. One that is `undefined` is left out. */
export type Amounts = Readonly<Record<string, number | bigint | undefined>>;

/** One `emit` or `usage`. It is flat, since each is copied to the stream's thread. */
export interface OutputPiece {
  kind: "chunk" | "usage";
  /** From 1 in each attempt. */
  number: number;
  /** The innermost step around it. It is empty outside steps. */
  stepId: string;
  /** The data or the amounts, as JSON. */
  text: string;
}

const MAX_CHUNK_BYTES = 1 << 20;
const MAX_CHUNKS = 1_000_000;
const MAX_TOTAL_CHUNK_BYTES = 256 << 20;
const MAX_NAMES = 64;
const MAX_NAME_BYTES = 64;
/** An amount must be below this. */
const AMOUNT_LIMIT = 1e18;

/** What breaks a rule throws `PermanentError`, since another attempt would break it again. */
export class Output {
  #lastNumber = 0;
  #chunkCount = 0;
  #totalChunkBytes = 0;

  constructor(private readonly host: { sendOutput(piece: OutputPiece): void }) {}

  emit(data: unknown, stepId: string): void {
    const text = stringifyChunk(data);
    this.#countChunk(Buffer.byteLength(text));
    this.#send("chunk", stepId, text);
  }

  usage(amounts: Amounts, stepId: string): void {
    this.#send("usage", stepId, stringifyAmounts(amounts));
  }

  #countChunk(bytes: number): void {
    if (bytes > MAX_CHUNK_BYTES) {
      throw new PermanentError(`a chunk of ${bytes} bytes is larger than 1 MiB; emit it in parts`);
    }
    if (this.#chunkCount === MAX_CHUNKS) {
      throw new PermanentError("a call may emit at most 1,000,000 chunks; put more into each");
    }
    if (this.#totalChunkBytes + bytes > MAX_TOTAL_CHUNK_BYTES) {
      throw new PermanentError("a call may emit at most 256 MiB of chunks");
    }
    this.#chunkCount += 1;
    this.#totalChunkBytes += bytes;
  }

  #send(kind: OutputPiece["kind"], stepId: string, text: string): void {
    this.#lastNumber += 1;
    this.host.sendOutput({ kind, number: this.#lastNumber, stepId, text });
  }
}

function stringifyChunk(data: unknown): string {
  try {
    return stringifyJson(data);
  } catch (error) {
    throw new PermanentError(`the chunk cannot be written as JSON: ${reasonOf(error)}`);
  }
}

function stringifyAmounts(amounts: unknown): string {
  if (!isRecord(amounts)) throw new PermanentError("`usage` needs an object of amounts, as in usage({ usd: 0.02 })");
  const given = Object.entries(amounts).filter(([, amount]) => amount !== undefined);
  if (given.length > MAX_NAMES) {
    throw new PermanentError(`one \`usage\` may have at most ${MAX_NAMES} names, and this has ${given.length}`);
  }
  for (const [name, amount] of given) checkAmount(name, amount);
  return stringifyJson(Object.fromEntries(given));
}

function checkAmount(name: string, amount: unknown): void {
  if (name === "" || !name.isWellFormed() || Buffer.byteLength(name) > MAX_NAME_BYTES) {
    const shown = JSON.stringify(name.slice(0, MAX_NAME_BYTES));
    throw new PermanentError(`the name ${shown} in \`usage\` must be text of 1 to ${MAX_NAME_BYTES} bytes`);
  }
  const isNumber = typeof amount === "number" || typeof amount === "bigint";
  if (isNumber && amount >= 0 && amount < AMOUNT_LIMIT) return;
  const shown = isNumber || amount === null ? amount : `of type ${typeof amount}`;
  throw new PermanentError(`the amount of \`${name}\` is ${shown}; it must be a finite number from 0 and below 10^18`);
}
