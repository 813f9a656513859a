// Times and durations, by the hub's clock.

import { h } from "./dom.js";
import { redrawIn } from "./state.js";

const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "short" });
const CLOCK_WITH_SECONDS = new Intl.DateTimeFormat([], { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });
const DAY_WITH_YEAR = new Intl.DateTimeFormat([], { dateStyle: "medium" });
const UNITS = [
  { name: "days", ms: 86_400_000 },
  { name: "h", ms: 3_600_000 },
  { name: "min", ms: 60_000 },
  { name: "s", ms: 1000 },
];
const MAX_TICK_GAPS = 5;

let hubIsAheadMs = 0;

/** @param {number} hubTime What the hub's clock has just read. */
export function setHubTime(hubTime) {
  hubIsAheadMs = hubTime - Date.now();
}

export function now() {
  return Date.now() + hubIsAheadMs;
}

/** The time, for something that is still going on. The page is drawn again as it passes. */
export function tickingNow() {
  redrawIn(500);
  return now();
}

/**
 * When something ended, or the present if it has not.
 * @param {string | null | undefined} finishedAt
 */
export function endOf(finishedAt) {
  return finishedAt ? Date.parse(finishedAt) : tickingNow();
}

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 10_000) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 120_000) return `${Math.round(ms / 1000)} s`;
  if (ms < 7_200_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${(ms / 3_600_000).toFixed(1)} h` : `${(ms / 86_400_000).toFixed(1)} days`;
}

/**
 * Round marks for an axis from 0 to `lengthMs`, all in one unit.
 * @param {number} lengthMs
 */
export function ticks(lengthMs) {
  const unit = UNITS.find(({ ms }) => lengthMs >= 2 * ms) ?? { name: "ms", ms: 1 };
  const length = lengthMs / unit.ms;
  const leastGap = Math.max(1, length / MAX_TICK_GAPS);
  const power = 10 ** Math.floor(Math.log10(leastGap));
  const gap = power * ([1, 2, 5].find((factor) => factor * power >= leastGap) ?? 10);
  return Array.from({ length: Math.floor(length / gap) + 1 }, (_, place) => {
    const count = place * gap;
    const name = count === 1 && unit.name === "days" ? "day" : unit.name;
    return { ms: count * unit.ms, label: count > 0 ? `${count} ${name}` : "0" };
  });
}

/**
 * A time in the browser's zone, with its day unless that is today.
 * @param {string} at
 */
export function time(at, { seconds = false } = {}) {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date(now()).toDateString();
  const clock = (seconds ? CLOCK_WITH_SECONDS : CLOCK).format(date);
  return h("time", { datetime: at, title: at }, isToday ? clock : `${day(date)}, ${clock}`);
}

/** @param {Date} date */
export function day(date) {
  const isThisYear = date.getFullYear() === new Date(now()).getFullYear();
  return (isThisYear ? DAY : DAY_WITH_YEAR).format(date);
}

/** @param {Date} date */
export function timeOfDay(date) {
  return CLOCK.format(date);
}
