// Users' JSON stays text, since `JSON.parse` rounds numbers, reorders keys and drops repeated ones.

/** @import { JsonText } from "./api.js" */

/** The fields of the hub's answers that hold users' JSON. */
const USER_FIELDS = new Set([
  "answer_schema",
  "budget",
  "data",
  "details",
  "input",
  "input_schema",
  "item",
  "output",
  "output_schema",
  "payload",
  "response_payload",
  "result",
  "total",
  "unreceived",
  "usage",
]);
/** Users choose the keys of these maps, so a key in them may look like one of the fields above. */
const USER_KEYED_MAPS = new Set(["input_sources", "labels"]);

/** Characters that have no shape, look like a space, or change the direction of the text around them. */
const INVISIBLE = /(?![ \n\t])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc]/gu;
/** Without a limit, the indentation of a deeply nested value would grow with the square of its length. */
const MAX_INDENT = 32;

/**
 * Parses an answer of the hub. Each field that holds users' JSON becomes its source text, unless it is `null`.
 * @param {string} text
 * @returns {any}
 */
export function parseAnswer(text) {
  const scanner = new Scanner(text);
  let rewritten = "";
  let copied = 0;
  let previous = "";
  for (let token = scanner.token(); token; token = scanner.token()) {
    const key = token === ":" ? previous.slice(1, -1) : "";
    previous = token;
    if (USER_KEYED_MAPS.has(key)) scanner.value();
    if (!USER_FIELDS.has(key)) continue;
    rewritten += text.slice(copied, scanner.position);
    const value = scanner.value();
    rewritten += value === "null" ? value : JSON.stringify(value);
    copied = scanner.position;
  }
  return JSON.parse(rewritten + text.slice(copied));
}

/**
 * An object's keys and values in the order written, or `null` for any other value.
 * @param {JsonText} text
 * @returns {[string, JsonText][] | null}
 */
export function fieldsOf(text) {
  const scanner = new Scanner(text);
  if (scanner.token() !== "{") return null;
  /** @type {[string, JsonText][]} */
  const fields = [];
  for (let token = scanner.token(); token; token = scanner.token()) {
    if (token === "," || token === "}") continue;
    scanner.token(); // This is the colon.
    fields.push([JSON.parse(token), scanner.value()]);
  }
  return fields;
}

/**
 * The value of an object's field, if it has that.
 * @param {JsonText | null | undefined} text
 * @param {string} name
 */
export function fieldOf(text, name) {
  return fieldsOf(text ?? "null")?.findLast(([key]) => key === name)?.[1];
}

/**
 * A list's values. Any other value has none.
 * @param {JsonText} text
 * @returns {JsonText[]}
 */
export function valuesOf(text) {
  const scanner = new Scanner(text);
  if (scanner.token() !== "[") return [];
  const values = [];
  do {
    const value = scanner.value();
    if (value !== "]") values.push(value);
  } while (scanner.token() === ",");
  return values;
}

/**
 * An object with these fields.
 * @param {[string, JsonText][]} fields
 * @returns {JsonText}
 */
export function objectOf(fields) {
  return `{${fields.map(([key, value]) => `${JSON.stringify(key)}: ${value}`).join(", ")}}`;
}

/**
 * The same value, indented. Numbers keep their digits. A string's letters are written out, and what is invisible in
 * it is escaped.
 * @param {JsonText} text
 */
export function indent(text) {
  const scanner = new Scanner(text);
  let indented = "";
  let depth = 0;
  let previous = "";
  for (let token = scanner.token(); token; token = scanner.token()) {
    if (opens(previous)) depth += 1;
    if (closes(token)) depth -= 1;
    const isEmptyPair = opens(previous) && closes(token);
    const startsLine = opens(previous) || closes(token) || previous === ",";
    if (startsLine && !isEmptyPair) indented += "\n" + "  ".repeat(Math.min(depth, MAX_INDENT));
    if (previous === ":") indented += " ";
    indented += token.startsWith('"') ? quote(JSON.parse(token)) : token;
    previous = token;
  }
  return indented;
}

/**
 * Text as a JSON string in which every character can be seen.
 * @param {string} text
 */
export function quote(text) {
  return escapeInvisible(JSON.stringify(text));
}

/**
 * Text with a JSON escape in place of each invisible character. Spaces, tabs and line breaks stay.
 * @param {string} text
 */
export function escapeInvisible(text) {
  const escape = (/** @type {string} */ unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(INVISIBLE, (character) => character.split("").map(escape).join(""));
}

/**
 * Checks JSON that the user typed, and returns the same text.
 * @param {string} text
 * @param {string} subject What the error calls it.
 * @returns {JsonText}
 */
export function checkJson(text, subject) {
  try {
    JSON.parse(text);
  } catch (cause) {
    throw new Error(`${subject} is not JSON. ${cause}`, { cause });
  }
  return text;
}

/** @param {string} text */
export function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @param {string} token */
function opens(token) {
  return token === "{" || token === "[";
}

/** @param {string} token */
function closes(token) {
  return token === "}" || token === "]";
}

/** The start of a token. A regular expression for a whole string would overflow its stack on a long one. */
const TOKEN_START = /["{}[\]:,]|[^\s"{}[\]:,]+/g;
const QUOTE_OR_BRACKET = /["{}[\]]/g;

/** Reads valid JSON from left to right. */
class Scanner {
  position = 0;
  #text;

  /** @param {string} text */
  constructor(text) {
    this.#text = text;
  }

  /** The next string, number, word or punctuation mark. It is empty at the end. */
  token() {
    TOKEN_START.lastIndex = this.position;
    const found = TOKEN_START.exec(this.#text);
    if (!found) return "";
    this.position = TOKEN_START.lastIndex;
    if (found[0] === '"') this.#skipString();
    return this.#text.slice(found.index, this.position);
  }

  /** The source text of the next value, with all that is nested in it. */
  value() {
    const start = this.position;
    let depth = opens(this.token()) ? 1 : 0;
    while (depth > 0) {
      QUOTE_OR_BRACKET.lastIndex = this.position;
      if (!QUOTE_OR_BRACKET.test(this.#text)) throw new SyntaxError("The JSON ends too early.");
      this.position = QUOTE_OR_BRACKET.lastIndex;
      const mark = this.#text.charAt(this.position - 1);
      if (mark === '"') this.#skipString();
      else depth += opens(mark) ? 1 : -1;
    }
    return this.#text.slice(start, this.position).trim();
  }

  #skipString() {
    const text = this.#text;
    let at = this.position;
    while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
    this.position = at + 1;
  }
}
