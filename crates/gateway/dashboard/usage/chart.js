// Stacked bars over time.

import { h } from "../dom.js";
import { name } from "../parts.js";
import { day, timeOfDay } from "../time.js";

/** @typedef {{label: string, values: number[]}} Series */
/** @typedef {{start: number, stepMs: number, count: number}} Steps */

/** So many series have a colour of their own. The next one is grey. */
export const SERIES_COLOURS = 5;
const DAY_MS = 86_400_000;
const GRID_LINES = 4;
const TIME_LABELS = 6;
const COMPACT = new Intl.NumberFormat([], { notation: "compact", maximumSignificantDigits: 3 });
const ROUNDED = new Intl.NumberFormat([], { maximumSignificantDigits: 6 });

/**
 * @param {string} title
 * @param {Series[]} series
 * @param {Steps} steps
 */
export function chart(title, series, steps) {
  const places = [...Array(steps.count).keys()];
  const sums = places.map((at) => series.reduce((sum, { values }) => sum + (values[at] ?? 0), 0));
  const gap = roundUp(Math.max(...sums) / GRID_LINES || 1);
  const marks = [...Array(GRID_LINES + 1).keys()].reverse().map((line) => COMPACT.format(line * gap));
  const columns = places.map((at) => column(series, at, gap * GRID_LINES, steps));
  const legend = series.map(({ label }, place) => h("li", `series-${place}`, name(label)));
  const plot = h(
    "div",
    { class: "plot", role: "img", "aria-label": `A chart of ${title}. The table below has its sums.` },
    h("div", "scale", ...marks.map((mark) => h("span", {}, mark))),
    h("div", "stacks", columns),
    h("div", "times", ...places.map((at) => h("span", {}, timeLabel(at, steps)))),
  );
  return h("div", "panel chart", plot, h("ul", "key", legend));
}

/**
 * @param {Series[]} series
 * @param {number} at
 * @param {number} top
 * @param {Steps} steps
 */
function column(series, at, top, { start, stepMs }) {
  const date = new Date(start + at * stepMs);
  const lines = [stepMs < DAY_MS ? `${day(date)}, ${timeOfDay(date)}` : day(date)];
  const parts = series.map(({ label, values }, place) => {
    const value = values[at];
    if (!value) return null;
    lines.push(`${label}: ${ROUNDED.format(value)}`);
    return h("span", { class: `series-${place}`, style: { height: `${(100 * value) / top}%` } });
  });
  return h("div", { title: lines.join("\n") }, parts);
}

/**
 * Only some steps have a label.
 * @param {number} at
 * @param {Steps} steps
 */
function timeLabel(at, { start, stepMs, count }) {
  const every = Math.floor(count / TIME_LABELS);
  if (at % every !== Math.floor(every / 2)) return null;
  const date = new Date(start + at * stepMs);
  const isOdd = Math.floor(at / every) % 2 === 1;
  return h("span", isOdd ? "odd" : {}, count * stepMs > DAY_MS ? day(date) : timeOfDay(date));
}

/**
 * The next of 1, 2, 2.5 and 5 times a power of ten.
 * @param {number} value
 */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([1, 2, 2.5, 5].find((factor) => factor * power >= value) ?? 10);
}
