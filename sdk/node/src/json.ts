/**
 * Reads and writes users' JSON, with integers past 2^53 as `bigint`.
 *
 * Node 20's `JSON` can neither see nor write a number's exact digits. So such a number passes through it as a string
 * that starts with a random marker, which no user's string will have.
 */
import { randomUUID } from "node:crypto";
import type { Json } from "./protos.js";

const MARKER = randomUUID();
const MARKED_NUMBERS = new RegExp(`"${MARKER}([^"]*)"`, "g");

/** An integer past 2^53 has at least 16 digits. */
const SIXTEEN_DIGITS = /\d{16}/;
/** An escape, a quote or a number. Escapes are matched so that `\"` is not taken for the end of a string. */
const TOKENS = /\\.|"|-?\d[\d.eE+-]*/g;
/** An integer of 16 digits or more, which may be written with `.0`. The first group is the integer. */
const LONG_INTEGER = /^(-?[1-9]\d{15,})(\.0+)?$/;

/** Like `JSON.parse`, but an integer that a `number` would round becomes a `bigint`. */
export function parseJson(text: string): Json {
  if (!SIXTEEN_DIGITS.test(text)) return JSON.parse(text);
  return JSON.parse(markUnsafeIntegers(text), reviveMarkedInteger);
}

/**
 * Like `JSON.stringify`, but a `bigint` is written digit for digit, and what that would quietly drop or turn into
 * `null` or `{}` is a `TypeError`. Only `undefined` is still left out of an object, and is `null` elsewhere.
 */
export function stringifyJson(value: unknown): string {
  // Most chunks are text, which needs none of the checks.
  if (typeof value === "string") return JSON.stringify(value);
  const marked = JSON.stringify(value ?? null, markOrRefuse);
  return marked.replace(MARKED_NUMBERS, "$1");
}

/** The same text for equal JSON values, whatever the order of their keys. */
export function canonicalJson(value: unknown): string {
  // The round trip applies `toJSON` and drops what is undefined, as sending the value would.
  const asSent = parseJson(stringifyJson(value));
  return stringifyJson(withSortedKeys(asSent));
}

/** Whether this is an object whose properties are all that it holds: not an array, a `Map` or a promise. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

function markUnsafeIntegers(text: string): string {
  let isInString = false;
  return text.replace(TOKENS, (token) => {
    if (token === '"') isInString = !isInString;
    if (isInString) return token;
    const integer = LONG_INTEGER.exec(token)?.[1];
    if (!integer || Number.isSafeInteger(Number(integer))) return token;
    return `"${MARKER}${integer}"`;
  });
}

/** The reviver for `JSON.parse`. */
function reviveMarkedInteger(_key: string, value: unknown): unknown {
  if (typeof value !== "string" || !value.startsWith(MARKER)) return value;
  return BigInt(value.slice(MARKER.length));
}

/** The replacer for `JSON.stringify`. It marks large numbers, and throws for what JSON cannot hold. */
function markOrRefuse(key: string, value: unknown): unknown {
  if (typeof value === "bigint") return MARKER + value;
  if (typeof value === "number" && Number.isFinite(value)) {
    // Without an exponent, 2 ** 63 would be written 9223372036854776000. A reader that has exact integers would take
    // that for a different number.
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? MARKER + value.toExponential() : value;
  }
  if (value == null || typeof value === "string" || typeof value === "boolean") return value;
  if (Array.isArray(value) || isRecord(value)) return value;
  const place = key ? ` (under the key ${JSON.stringify(key)})` : "";
  throw new TypeError(`JSON cannot hold ${describeValue(value)}${place}`);
}

function describeValue(value: unknown): string {
  if (typeof value === "number") return String(value);
  const typeName = Object.prototype.toString.call(value).slice("[object ".length, -1);
  return `a value of type ${typeName}`;
}

function withSortedKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withSortedKeys);
  if (!isRecord(value)) return value;
  const keys = Object.keys(value).sort();
  return Object.fromEntries(keys.map((key) => [key, withSortedKeys(value[key])]));
}
