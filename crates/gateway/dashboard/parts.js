// Small pieces that several pages show.

import { h } from "./dom.js";
import { hasCode, path } from "./hub.js";
import { json, prose } from "./json-view.js";
import { escapeInvisible, fieldsOf } from "./json.js";
import { isOutage } from "./live.js";
import { keep } from "./state.js";

/** @import { Failure, JsonText } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Reading } from "./live.js" */

const TONES = new Map(
  Object.entries({
    good: ["succeeded", "approved", "idle", "chosen", "scheduled"],
    busy: ["running", "working"],
    waiting: ["pending", "ready", "waiting", "suspended", "draining", "paused"],
    bad: ["failed", "timed_out", "rejected", "invalid_payload"],
  }).flatMap(([name, states]) => states.map((state) => [state, name])),
);
/** So many characters at the end of a name stay in view when it is cut. */
const TAIL_CHARS = 8;

/**
 * The colour of a state. A node that waits for its parents is `PENDING`, and has none; a request is `pending`.
 * @param {string} state
 */
export function tone(state) {
  return (state !== "PENDING" && TONES.get(state.toLowerCase())) || "plain";
}

/** @param {string} state */
export function inWords(state) {
  return state.toLowerCase().replaceAll("_", " ");
}

/** @param {string} state */
export function badge(state) {
  return h("span", `badge ${tone(state)}`, inWords(state));
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * One of the hub's messages, in which names stand between backticks.
 * @param {string} text
 * @returns {Child[]}
 */
export function withCode(text) {
  const parts = escapeInvisible(text).split(/`([^`\n]+)`/);
  return parts.map((part, place) => (place % 2 === 1 ? h("code", {}, part) : part));
}

/**
 * An error, or a reason that the hub has given, as a sentence.
 * @param {unknown} error
 */
export function describe(error) {
  const message = error instanceof Error ? error.message : String(error);
  const stop = /[.!?…]$/.test(message) ? "" : ".";
  return withCode(message.charAt(0).toUpperCase() + message.slice(1) + stop);
}

/**
 * A name that a user has chosen. It cannot hide characters, or turn the text around it.
 * @param {string} text
 */
export function name(text) {
  return h("bdi", {}, escapeInvisible(text));
}

/**
 * A name on one line. If there is too little room it loses its middle, since names often differ only at the end.
 * @param {string} text
 */
export function clipped(text) {
  const characters = [...escapeInvisible(text)];
  const tail = characters.splice(-TAIL_CHARS).join("");
  return h("span", { class: "clipped", title: text }, h("span", {}, characters.join("")), h("span", {}, tail));
}

/**
 * @param {string} href
 * @param {Child[]} content
 */
export function link(href, ...content) {
  return h("a", { href }, content);
}

/**
 * Who made or did something, with a link if that is a run or a saved graph.
 * @param {string} member
 */
export function maker(member) {
  if (member.startsWith("run:")) return link(path`#/runs/${member.slice("run:".length)}`, "a run");
  if (member.startsWith("graph:")) return link(path`#/graphs/${member.slice("graph:".length)}`, name(member));
  return name(member);
}

/** @param {string} agentId */
export function agentLink(agentId) {
  return agentId.startsWith("graph:") ? maker(agentId) : link(path`#/agents/${agentId}`, name(agentId));
}

/**
 * Facts in a row, with dots between them.
 * @param {Child[]} list
 */
export function facts(...list) {
  return h("p", "facts", ...list.map((fact) => fact && h("span", {}, fact)));
}

/** @param {Record<string, string>} labels */
export function labelChips(labels) {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .sort()
    .map((label) => h("span", "chip", name(label)));
}

/**
 * A sum with all its digits, in groups of three.
 * @param {JsonText} number
 */
export function amount(number) {
  return number.replace(/^\d{4,}/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, "\u202f"));
}

/**
 * What was used, each beside its budget. Amounts with a budget come first, and then `usd`.
 * @param {{usage?: JsonText | null, budget?: JsonText | null}} work
 * @returns {string[]}
 */
export function usageInWords({ usage, budget }) {
  const limits = fieldsOf(budget ?? "null") ?? [];
  const sums = new Map([
    ...limits.map(([key]) => /** @type {const} */ ([key, "0"])),
    ...(fieldsOf(usage ?? "{}") ?? []),
  ]);
  const rank = (/** @type {string} */ key) => (limits.some(([limited]) => limited === key) ? 0 : key === "usd" ? 1 : 2);
  const ranked = [...sums].sort(([a], [b]) => rank(a) - rank(b));
  return ranked.map(([key, sum]) => {
    const limit = limits.find(([limited]) => limited === key)?.[1];
    return `${amount(sum)}${limit ? ` of ${amount(limit)}` : ""} ${escapeInvisible(key)}`;
  });
}

/**
 * The top of a page.
 * @param {{title: Child, beside?: Child, about?: Child, controls?: Child}} parts
 */
export function heading({ title, beside, about, controls }) {
  return h("header", "heading", h("div", {}, h("div", "titled", h("h1", {}, title), beside), about), controls);
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} content
 */
export function section(title, aside, ...content) {
  const header = h("header", {}, h("h2", {}, title), aside);
  return h("section", { key: title, "aria-label": title, tabindex: -1 }, header, ...content);
}

/**
 * @param {string} title
 * @param {Child} advice
 * @param {string} [command]
 */
export function empty(title, advice, command) {
  return h("div", "empty", h("strong", {}, title), h("p", {}, advice), command && h("code", {}, command));
}

/**
 * Draws a reading's value, or says why there is none.
 * @template T
 * @param {Reading<T>} reading
 * @param {(value: T) => Child} draw
 * @returns {Child}
 */
export function whenRead({ value, error }, draw) {
  if (value !== undefined) return draw(value);
  if (!error) return h("p", { key: "loading", class: "loading" }, "Loading…");
  if (isOutage(error)) return empty("This cannot be read now", [describe(error), " The page keeps trying."]);
  return empty(hasCode(error, "NOT_FOUND") ? "Not found in this team" : "This cannot be shown", describe(error));
}

/**
 * A page about one thing, which has a plain title until that is read.
 * @template T
 * @param {string} title
 * @param {Reading<T>} reading
 * @param {(value: T) => Child} draw
 */
export function pageOf(title, reading, draw) {
  return [reading.value === undefined && heading({ title }), whenRead(reading, draw)];
}

/** @param {Failure | null | undefined} error */
export function failure(error) {
  if (!error) return null;
  const [first = "", ...rest] = escapeInvisible(error.message).split("\n");
  const hasDetails = error.details && error.details !== "{}";
  return h(
    "div",
    "failure",
    h("p", {}, h("code", "code", error.code), " ", withCode(first)),
    rest.length > 0 && prose(rest.join("\n"), "source"),
    hasDetails && h("details", {}, h("summary", {}, "Details"), json(error.details)),
  );
}

/**
 * A row that opens. Its contents are drawn only while it is open.
 * @param {{key: string, summary: Child, startsOpen?: boolean}} row
 * @param {() => Child} drawContents
 */
export function disclosure({ key, summary, startsOpen = false }, drawContents) {
  const state = keep(`disclosure ${key}`, () => ({ isOpen: startsOpen }));
  const toggle = (/** @type {ToggleEvent} */ event) => {
    state.isOpen = event.newState === "open";
  };
  const contents = state.isOpen && h("div", "contents", drawContents());
  return h("details", { key, class: "opens", open: state.isOpen, toggle }, h("summary", {}, summary), contents);
}

/**
 * A value under a small title.
 * @param {string} title
 * @param {JsonText | null | undefined} value
 */
export function titledJson(title, value) {
  return h("div", { key: title, class: "titled-json" }, h("h3", {}, title), json(value));
}

/**
 * Where in `whole` a bar lies.
 * @param {string} classes
 * @param {number} from
 * @param {number} to
 * @param {number} whole
 */
export function bar(classes, from, to, whole) {
  const percent = (/** @type {number} */ part) => `${(100 * Math.min(1, Math.max(0, part / whole))).toFixed(2)}%`;
  return h("span", { class: `bar ${classes}`, style: { left: percent(from), width: percent(to - from) } });
}

/** @param {HTMLElement} element */
export function focusFirstField(element) {
  /** @type {HTMLElement | null} */ (element.querySelector("input, textarea, select"))?.focus();
}
