/**
 * Users' JSON, with integers past 2^53 as `bigint`. Node 20's `JSON` can neither see nor write a number's digits, so
 * such numbers pass through it as marked strings.
 */
import { randomUUID } from "node:crypto";
import type { Json } from "./protos.js";

const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([^"]*)"`, "g");

/** Like `JSON.parse`, but an integer that a `number` would round becomes a `bigint`. */
export function parseJson(text: string): Json {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  let inString = false;
  const marked = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    const digits = inString ? undefined : /^(-?[1-9]\d{15,})(\.0+)?$/.exec(token)?.[1];
    return digits && !Number.isSafeInteger(Number(digits)) ? `"${MARK}${digits}"` : token;
  });
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value,
  );
}

/**
 * Like `JSON.stringify`, but a `bigint` is written digit for digit, and what that would quietly drop or turn into
 * `null` or `{}` is a `TypeError`. Only `undefined` is still left out of an object, and is `null` elsewhere.
 */
export function stringifyJson(value: unknown): string {
  return JSON.stringify(value ?? null, mark).replace(MARKED, "$1");
}

function mark(key: string, value: unknown): unknown {
  if (typeof value === "bigint") return MARK + value;
  if (typeof value === "number" && Number.isFinite(value)) {
    // In full, 2 ** 63 would be written 9223372036854776000: another integer, to a reader that has exact ones.
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? MARK + value.toExponential() : value;
  }
  if (value == null || typeof value === "string" || typeof value === "boolean") return value;
  if (Array.isArray(value) || isRecord(value)) return value;
  const what =
    typeof value === "number" ? value : `a value of type ${Object.prototype.toString.call(value).slice(8, -1)}`;
  throw new TypeError(`JSON cannot hold ${what}${key && ` (under the key ${JSON.stringify(key)})`}`);
}

/** Whether this is an object whose properties are all that it holds: not an array, a `Map` or a promise. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

/** The same text for equal JSON values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  const sorted = (each: unknown): unknown => {
    if (Array.isArray(each)) return each.map(sorted);
    if (!isRecord(each)) return each;
    return Object.fromEntries(
      Object.keys(each)
        .sort()
        .map((key) => [key, sorted(each[key])]),
    );
  };
  return stringifyJson(sorted(parseJson(stringifyJson(value))));
}
