// Small pieces that several pages show.

import { h, show } from "./dom.js";
import { HubError, path } from "./hub.js";
import { json } from "./json-view.js";
import { escapeInvisible } from "./json.js";
import { describe } from "./live.js";

/** @import { Child } from "./dom.js" */
/** @import { Failure, Run } from "./api.js" */

const TONES = {
  good: "succeeded approved idle chosen",
  busy: "running working",
  waiting: "pending ready waiting suspended draining",
  bad: "failed timed_out rejected invalid_payload",
};

/**
 * The colour of a state. A node that waits for its parents is `PENDING`, and has none; a request is `pending`.
 * @param {string} state
 */
export function tone(state) {
  const found = Object.entries(TONES).find(([, states]) => states.split(" ").includes(state.toLowerCase()));
  return found && state !== "PENDING" ? found[0] : "plain";
}

/** @param {string} state */
export function inWords(state) {
  return state.toLowerCase().replaceAll("_", " ");
}

/** @param {string} state */
export function badge(state) {
  return h("span", `badge ${tone(state)}`, inWords(state));
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 120_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

/** @param {string} at */
export function time(at) {
  const date = new Date(at);
  const day = date.toDateString() === new Date().toDateString() ? undefined : "medium";
  return h("time", { datetime: at, title: at }, date.toLocaleString([], { dateStyle: day, timeStyle: "short" }));
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Facts in a row, with dots between them.
 * @param {Child[]} facts
 */
export function facts(...facts) {
  return h("p", "facts", ...facts.map((fact) => fact && h("span", {}, fact)));
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} content
 */
export function section(title, aside, ...content) {
  return h("section", { "aria-label": title }, h("header", {}, h("h2", {}, title), aside), ...content);
}

/**
 * @param {string} title
 * @param {string} advice
 * @param {string} [command]
 */
export function empty(title, advice, command) {
  return h("div", "empty", h("strong", {}, title), h("p", {}, advice), command && h("code", {}, command));
}

/** @param {Failure | null | undefined} error */
export function failure(error) {
  if (!error) return null;
  const message = h("p", {}, h("code", {}, error.code), " ", escapeInvisible(error.message));
  const hasDetails = error.details && error.details !== "{}";
  const details = hasDetails && h("details", {}, h("summary", "muted", "Details"), json(error.details));
  return h("div", "failure", message, details);
}

/**
 * Where in `whole` a bar lies.
 * @param {string} classes
 * @param {number} from
 * @param {number} to
 * @param {number} whole
 */
export function bar(classes, from, to, whole) {
  const element = h("span", `bar ${classes}`);
  element.style.left = `${(100 * from) / whole}%`;
  element.style.width = `${(100 * (to - from)) / whole}%`;
  return element;
}

/**
 * Does what a click asks for, and shows in `outcome` why it failed. Meanwhile the buttons in `controls` are disabled.
 * @param {HTMLElement} controls
 * @param {HTMLElement} outcome
 * @param {() => Promise<unknown>} action
 */
export async function act(controls, outcome, action) {
  if (controls.ariaBusy) return;
  controls.ariaBusy = "true";
  show(outcome);
  try {
    await action();
  } catch (error) {
    const shown = error instanceof HubError ? failure(error) : h("p", "failure", describe(error));
    show(outcome, h("div", { role: "alert" }, shown));
  }
  controls.ariaBusy = null;
}

/** @param {Run} run */
export function runRow(run) {
  const took = run.finished_at && duration(Date.parse(run.finished_at) - Date.parse(run.created_at));
  const about = facts(counted(run.node_count, "node"), `by ${run.from}`, time(run.created_at), took);
  const name = h("strong", {}, run.graph_name || "Unnamed graph");
  return h("a", { class: "row", href: path`#/runs/${run.run_id}` }, h("div", {}, name, about), badge(run.state));
}

/**
 * Links that each set the query's one field.
 * @param {string} page
 * @param {string} field
 * @param {string[]} values
 * @param {string} chosen
 */
export function filters(page, field, values, chosen) {
  const link = (/** @type {string} */ value) =>
    h(
      "a",
      { href: value ? `#/${page}?${field}=${value}` : `#/${page}`, "aria-current": value === chosen && "true" },
      inWords(value) || "all",
    );
  return h("nav", { class: "filters", "aria-label": "Filter" }, ...["", ...values].map(link));
}

/**
 * The link to a list's next page, if it has one.
 * @param {HTMLAnchorElement} link
 * @param {string} page
 * @param {URLSearchParams} query
 * @param {string} token
 */
export function pointOnward(link, page, query, token) {
  link.href = `#/${page}?${new URLSearchParams({ ...Object.fromEntries(query), page: token })}`;
  link.hidden = !token;
}
