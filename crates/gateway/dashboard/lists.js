// Filters, search and paging of lists. Their state is in the address.

import { addressWith, place } from "./address.js";
import { actionForm, valueOf } from "./clicks.js";
import { h } from "./dom.js";
import { path } from "./hub.js";
import { inWords } from "./parts.js";
import { keep } from "./state.js";

/** @typedef {{name: string, label: string, placeholder?: string, choices?: [string, string][]}} SearchField */

/** @type {SearchField} */
export const SINCE = {
  name: "since",
  label: "Time",
  choices: [
    ["", "Any time"],
    ["15m", "Last 15 minutes"],
    ["1h", "Last hour"],
    ["1d", "Last 24 hours"],
    ["7d", "Last 7 days"],
    ["30d", "Last 30 days"],
  ],
};
/** @type {SearchField} */
export const LABELS = { name: "label", label: "Labels", placeholder: "name=value, …" };

/**
 * Links that each set one field of the query.
 * @param {string} field
 * @param {string[]} values
 */
export function filters(field, values) {
  const chosen = place().query.get(field) ?? "";
  const filter = (/** @type {string} */ value) => {
    const href = addressWith({ [field]: value, page: "" });
    return h("a", { href, "aria-current": value === chosen && "true" }, inWords(value) || "all");
  };
  return h("nav", { class: "filters", "aria-label": "Filter" }, ["", ...values].map(filter));
}

/**
 * A form whose fields go into the query. A field named `id` opens that one thing instead.
 * @param {SearchField[]} fields
 */
export function searchForm(fields, verb = "Search") {
  const { page, query } = place();
  const search = (/** @type {HTMLFormElement} */ form) => {
    const { id, ...values } = Object.fromEntries(fields.map(({ name }) => [name, valueOf(form, name).trim()]));
    location.hash = id ? path`#/${page}/${id}` : addressWith({ ...values, page: "" });
  };
  const controls = fields.map((field) => h("label", {}, field.label, control(field, query.get(field.name) ?? "")));
  return actionForm({ class: "search", role: "search" }, search, controls, h("button", {}, verb));
}

/**
 * @param {SearchField} field
 * @param {string} value
 */
function control({ name, placeholder, choices }, value) {
  if (!choices) return h("input", { name, placeholder, value, autocomplete: "off", spellcheck: "false" });
  // An address that was typed may have a value of its own, such as an exact time.
  const all = choices.some(([choice]) => choice === value) ? choices : [...choices, [value, value]];
  const change = (/** @type {{target: HTMLSelectElement}} */ { target }) => target.form?.requestSubmit();
  const options = all.map(([choice, label]) => h("option", { key: choice, value: choice }, label));
  return h("select", { name, value, change }, options);
}

/** The labels that the search asks for. */
export function searchedLabels() {
  const given = place().query.get(LABELS.name) ?? "";
  return given.split(/\s*,\s*(?=[^,=]+=)/).filter(Boolean);
}

/** The token of the page that is shown. The query has those of all the pages before it, which is the way back. */
export function pageToken() {
  return place().query.getAll("page").at(-1) ?? "";
}

/** @param {string} nextToken */
export function pager(nextToken) {
  const tokens = place().query.getAll("page");
  if (tokens.length === 0 && !nextToken) return null;
  const to = (/** @type {string} */ label, /** @type {string[]} */ page) =>
    h("a", { class: "button", href: addressWith({ page }) }, label);
  return h(
    "nav",
    { class: "pager", "aria-label": "Paging" },
    tokens.length > 0 && to("Newer", tokens.slice(0, -1)),
    h("span", "muted", `Page ${tokens.length + 1}`),
    nextToken && to("Older", [...tokens, nextToken]),
  );
}

/**
 * How many rows of a long list are shown, and a button that shows more.
 * @param {string} key
 * @param {number} step
 */
export function growing(key, step) {
  const state = keep(`growing ${key}`, () => ({ limit: step }));
  const click = () => {
    state.limit *= 2;
  };
  return { limit: state.limit, moreButton: h("button", { key: "more", class: "more", click }, "Show more") };
}
