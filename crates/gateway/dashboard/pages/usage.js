// What the team has used over time, by skill, agent or label.

import { addressWith } from "../address.js";
import { h } from "../dom.js";
import { get, path, withQuery } from "../hub.js";
import { fieldOf, fieldsOf } from "../json.js";
import { growing, searchForm } from "../lists.js";
import { live } from "../live.js";
import { amount, empty, heading, link, name, section, whenRead } from "../parts.js";
import { now } from "../time.js";
import { chart, SERIES_COLOURS } from "../usage/chart.js";

/** @import { JsonText, Place, Usage } from "../api.js" */
/** @import { Series, Steps } from "../usage/chart.js" */
/** @typedef {Usage["groups"][0]} Group */

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
const DAY = { value: "", label: "Last 24 hours", stepMs: HOUR_MS, count: 24 };
const RANGES = [
  { value: "1h", label: "Last hour", stepMs: 2 * MINUTE_MS, count: 30 },
  DAY,
  { value: "7d", label: "Last 7 days", stepMs: 6 * HOUR_MS, count: 28 },
  { value: "30d", label: "Last 30 days", stepMs: 24 * HOUR_MS, count: 30 },
  { value: "90d", label: "Last 90 days", stepMs: 24 * HOUR_MS, count: 90 },
];
/** The hub reads every record of the range for each answer. */
const PAUSE_MS = 3000;
const GROUPS_AT_FIRST = 25;

/** @param {Place} place */
export function usagePage({ query }) {
  const by = query.get("label") || query.get("by") || "skill";
  const range = RANGES.find(({ value }) => value === query.get("range")) ?? DAY;
  const read = (/** @type {AbortSignal} */ signal) => readUsage(by, range, signal);
  const reading = live(`usage ${by} ${range.label}`, ["calls"], { read, pauseMs: PAUSE_MS });
  const groupings = ["skill", "agent"].map((value) => {
    const href = addressWith({ by: value, label: "" });
    return h("a", { href, "aria-current": value === by && "true" }, `by ${value}`);
  });
  const fields = [
    {
      name: "range",
      label: "Time",
      choices: RANGES.map(({ value, label }) => /** @type {[string, string]} */ ([value, label])),
    },
    { name: "label", label: "Or by a label", placeholder: "customer" },
  ];
  return [
    heading({ title: "Usage", controls: h("nav", { class: "filters", "aria-label": "Grouping" }, groupings) }),
    searchForm(fields, "Show"),
    whenRead(reading, ({ usage, steps }) => usageView(usage, steps, by, query.get("of"))),
  ];
}

/**
 * @param {string} by
 * @param {{stepMs: number, count: number}} range
 * @param {AbortSignal} signal
 */
async function readUsage(by, { stepMs, count }, signal) {
  // Steps begin at round times of the browser's zone.
  const zoneMs = new Date(now()).getTimezoneOffset() * MINUTE_MS;
  const lastStart = Math.floor((now() - zoneMs) / stepMs) * stepMs + zoneMs;
  const start = lastStart - (count - 1) * stepMs;
  /** @type {Usage} */
  const usage = await get(withQuery("usage", { by, since: new Date(start).toISOString(), step_ms: stepMs }), signal);
  return { usage, steps: { start, stepMs, count } };
}

/**
 * @param {Usage} usage
 * @param {Steps} steps
 * @param {string} by
 * @param {string | null} wanted The name of the amount to chart.
 */
function usageView({ groups, total }, steps, by, wanted) {
  const totals = fieldsOf(total ?? "{}") ?? [];
  const names = totals.map(([key]) => key);
  const measure = [wanted, "usd", ...names].find((key) => key && names.includes(key));
  if (!measure)
    return empty("Nothing was reported in this time", "Handlers report what they use.", "ctx.usage(usd=0.02)");
  const ranked = groups.toSorted((a, b) => sumOf(b.usage, measure) - sumOf(a.usage, measure));
  const tiles = totals.map(([key, sum]) => {
    const props = { key, href: addressWith({ of: key }), "aria-current": key === measure && "true" };
    return h("a", props, h("span", {}, name(key)), h("strong", {}, amount(sum)));
  });
  const title = `${measure} by ${by}`;
  return [
    h("nav", { class: "tiles", "aria-label": "Amounts" }, tiles),
    section("Over time", h("span", "muted", name(title)), chart(title, seriesOf(ranked, measure, steps), steps)),
    section("Sums", null, table(ranked, names, by)),
  ];
}

/**
 * @param {JsonText} usage
 * @param {string} measure
 */
function sumOf(usage, measure) {
  return Number(fieldOf(usage, measure) ?? 0);
}

/**
 * A series for each of the largest groups, and one for all the others.
 * @param {Group[]} ranked
 * @param {string} measure
 * @param {Steps} steps
 * @returns {Series[]}
 */
function seriesOf(ranked, measure, { start, stepMs, count }) {
  const series = (/** @type {string} */ label, /** @type {Group[]} */ groups) => {
    const values = Array(count).fill(0);
    for (const step of groups.flatMap((group) => group.steps)) {
      const at = Math.min(count - 1, Math.round((Date.parse(step.start) - start) / stepMs));
      values[at] += sumOf(step.usage, measure);
    }
    return { label, values };
  };
  const largest = ranked.slice(0, SERIES_COLOURS).map((group) => series(groupName(group), [group]));
  const all = [...largest, series("all others", ranked.slice(SERIES_COLOURS))];
  return all.filter(({ values }) => values.some(Boolean));
}

/** @param {Group} group */
function groupName(group) {
  return group.name || "(none)";
}

/**
 * @param {Group[]} ranked
 * @param {string[]} names
 * @param {string} by
 */
function table(ranked, names, by) {
  const { limit, moreButton } = growing(`usage ${by}`, GROUPS_AT_FIRST);
  const shown = ranked.slice(0, limit);
  const columns = names.map((key) => withSameDecimals(shown.map((group) => fieldOf(group.usage, key) ?? "–")));
  const rows = shown.map((group, place) => {
    const title = group.name ? link(callsOf(by, group.name), name(group.name)) : groupName(group);
    const cells = columns.map((column) => h("td", {}, amount(column[place] ?? "")));
    return h("tr", { key: group.name }, h("th", { scope: "row" }, title), cells);
  });
  const titles = [by, ...names].map((title) => h("th", { scope: "col" }, name(title)));
  const sums = h("table", "sums", h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows));
  return h("div", { class: "list", tabindex: 0 }, sums, ranked.length > limit && moreButton);
}

/**
 * Adds zeros, so that the decimal points of a column line up. Nothing is rounded.
 * @param {JsonText[]} sums
 */
function withSameDecimals(sums) {
  const parts = sums.map((sum) => /^(\d+)(?:\.(\d+))?$/.exec(sum));
  const decimals = parts.reduce((most, part) => Math.max(most, part?.[2]?.length ?? 0), 0);
  return sums.map((sum, place) => {
    const [, whole, fraction = ""] = parts[place] ?? [];
    return whole && decimals > 0 ? `${whole}.${fraction.padEnd(decimals, "0")}` : sum;
  });
}

/**
 * @param {string} by
 * @param {string} value
 */
function callsOf(by, value) {
  return by === "skill" || by === "agent" ? path`#/calls?${by}=${value}` : path`#/calls?label=${`${by}=${value}`}`;
}
