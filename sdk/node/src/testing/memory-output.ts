/** What one call of the test kit has emitted and used. Its sums are exact, as the hub's are. */
import { parseJson } from "../json.js";
import type { OutputPiece } from "../output.js";
import type { Json } from "../protos.js";

/** Amounts are held as whole numbers of this many decimal places. */
const PLACES = 30;
const DECIMAL = /^(\d+)(?:\.(\d+))?(?:e([+-]\d+))?$/;

export class MemoryOutput {
  readonly chunks: Json[] = [];
  readonly #sums = new Map<string, bigint>();

  /** A nested call's usage counts for its parent too. */
  constructor(private readonly parent?: MemoryOutput) {}

  get usage(): Record<string, Json> {
    return Object.fromEntries([...this.#sums].map(([name, sum]) => [name, fromScaled(sum)]));
  }

  add({ kind, text }: OutputPiece): void {
    const value = parseJson(text);
    if (kind === "chunk") {
      this.chunks.push(value);
      return;
    }
    for (const [name, amount] of Object.entries<number | bigint>(value)) this.#addAmount(name, toScaled(amount));
  }

  #addAmount(name: string, scaled: bigint): void {
    const sum = this.#sums.get(name) ?? 0n;
    this.#sums.set(name, sum + scaled);
    if (this.parent) this.parent.#addAmount(name, scaled);
  }
}

function toScaled(amount: number | bigint): bigint {
  const [, whole, fraction = "", exponent = "0"] = DECIMAL.exec(String(amount))!;
  const digits = BigInt(whole + fraction);
  const shift = BigInt(PLACES + Number(exponent) - fraction.length);
  return shift >= 0n ? digits * 10n ** shift : digits / 10n ** -shift;
}

/** Gives what a client would make of the hub's text. */
function fromScaled(scaled: bigint): number | bigint {
  const digits = String(scaled).padStart(PLACES + 1, "0");
  return parseJson(`${digits.slice(0, -PLACES)}.${digits.slice(-PLACES)}`);
}
