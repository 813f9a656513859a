// Shows users' JSON, so that two different values never look the same.

import { h, memo } from "./dom.js";
import { indent, quote } from "./json.js";

/** @import { JsonText } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** A browser takes long to lay out more than this, and nobody reads it. */
const SHOWN_CHARS = 20_000;
/** A text with more than these scrolls in a box of its own, so that what follows it stays near. */
const UNBOXED_CHARS = 800;
const UNBOXED_LINES = 14;

/**
 * A value as indented JSON.
 * @param {JsonText | null | undefined} text
 */
export function json(text) {
  return block("json", text ?? "null", indent, (shown) => shown.split("\n").flatMap(jsonLine));
}

/**
 * Text with its line breaks.
 * @param {string} text
 * @param {"text" | "source"} [kind]
 */
export function prose(text, kind = "text") {
  return block(kind, text, String, (shown) => shown);
}

/**
 * The start of a value, on one line.
 * @param {JsonText | null | undefined} text
 */
export function preview(text) {
  return memo([text], () => {
    const line = indent(text ?? "null").slice(0, 400);
    return h("code", "preview", line.replace(/\n */g, " "));
  });
}

/**
 * Keys beside their values. A key is in quotes unless it is one plain word.
 * @param {[string, Child][]} fields
 */
export function fieldList(fields) {
  const name = (/** @type {string} */ key) => (/^[\w.-]+$/.test(key) ? key : quote(key));
  return h(
    "dl",
    {},
    fields.map(([key, value]) => [h("dt", {}, name(key)), h("dd", {}, value)]),
  );
}

/**
 * The start of a long text, with a button that shows the rest.
 * @param {string} kind
 * @param {string} source
 * @param {(source: string) => string} format
 * @param {(text: string) => Child} draw
 */
function block(kind, source, format, draw) {
  return memo([kind, source], (isExpanded, expand) => {
    const text = format(source);
    const isBoxed = text.length > UNBOXED_CHARS || text.split("\n").length > UNBOXED_LINES;
    const isCut = text.length > SHOWN_CHARS && !isExpanded;
    const shown = isCut ? [draw(text.slice(0, SHOWN_CHARS)), "…"] : [draw(text)];
    return h(
      "div",
      { class: "value", tabindex: isBoxed && -1 },
      h("pre", { class: isBoxed ? `${kind} boxed` : kind, tabindex: isBoxed && 0 }, shown),
      isCut && h("button", { class: "link", type: "button", click: expand }, showAll(text)),
    );
  });
}

/** @param {string} text */
function showAll(text) {
  return `Show all ${text.length.toLocaleString()} characters`;
}

/**
 * One line of indented JSON. Its key is isolated from its value, or a key in a right-to-left script would change places
 * with the value.
 * @param {string} line
 * @param {number} number
 * @returns {Child[]}
 */
function jsonLine(line, number) {
  const lineBreak = number > 0 ? "\n" : "";
  if (!/[^ -~]|\\n/.test(line)) return [lineBreak + line];
  const keyEnd = endOfKey(line);
  return [lineBreak, isolated(line.slice(0, keyEnd)), isolated(line.slice(keyEnd))];
}

/**
 * Where a line's key ends, or 0 if it has none.
 * @param {string} line
 */
function endOfKey(line) {
  const withoutEscapes = line.replace(/\\./g, "__");
  return /^ *"[^"]*": /.exec(withoutEscapes)?.[0].length ?? 0;
}

/**
 * A part of a line. The page wraps it after each `\n`, so that a diff or a traceback can be read.
 * @param {string} text
 */
function isolated(text) {
  const parts = [];
  let start = 0;
  for (const escape of text.matchAll(/\\./g)) {
    if (escape[0] !== "\\n") continue;
    parts.push(text.slice(start, escape.index), h("span", "newline", "\\n"));
    start = escape.index + escape[0].length;
  }
  return h("bdi", { dir: "ltr" }, parts, text.slice(start));
}
