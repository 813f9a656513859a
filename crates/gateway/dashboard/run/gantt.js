// A run's timeline. Only the rows in view exist, so its cost does not grow with the graph.

import { h } from "../dom.js";
import { bar, clipped, inWords, tone } from "../parts.js";
import { keep } from "../state.js";
import { duration, ticks } from "../time.js";
import { countFailedItems } from "./course.js";

/** @import { Course, Step } from "./course.js" */

const ROW_PX = 30;
const ROWS_IN_VIEW = 14;
const MOVES = new Map([
  ["ArrowDown", 1],
  ["ArrowUp", -1],
  ["PageDown", ROWS_IN_VIEW],
  ["PageUp", -ROWS_IN_VIEW],
  ["Home", -Infinity],
  ["End", Infinity],
]);

export const LEGEND = h(
  "span",
  "legend",
  h("span", "waited", "waiting"),
  h("span", "worked", "working"),
  h("span", "critical", "critical path"),
);

/**
 * @param {Course} course
 * @param {number} chosen
 * @param {(at: number) => void} choose
 */
export function ganttView(course, chosen, choose) {
  const { steps, length } = course;
  const state = keep(`timeline ${course.run.run_id}`, () => ({ top: 0, revealed: -1 }));
  const critical = keep(`critical path ${course.run.run_id} ${course.seq}`, () => course.criticalPath());
  const hasNewChoice = chosen !== state.revealed && chosen >= 0;
  if (hasNewChoice) state.top = Math.min(ROW_PX * chosen, Math.max(state.top, ROW_PX * (chosen + 1 - ROWS_IN_VIEW)));
  state.revealed = chosen;

  const first = Math.floor(state.top / ROW_PX);
  const rows = steps.slice(first, first + ROWS_IN_VIEW + 1).map((step, offset) => {
    const at = first + offset;
    const props = {
      key: at,
      id: `node-${at}`,
      class: critical.has(at) ? `${tone(step.state)} critical` : tone(step.state),
      role: "option",
      "aria-selected": String(at === chosen),
      "aria-posinset": at + 1,
      "aria-setsize": steps.length,
      click: () => choose(at),
    };
    return h("div", props, cells(step, length));
  });
  const view = {
    class: "view",
    role: "listbox",
    tabindex: 0,
    "aria-label": "Nodes",
    "aria-activedescendant": chosen >= first && chosen < first + rows.length && `node-${chosen}`,
    style: { "max-height": `${ROW_PX * ROWS_IN_VIEW}px` },
    keydown: (/** @type {KeyboardEvent} */ event) => {
      const move = MOVES.get(event.key);
      if (!move) return;
      event.preventDefault();
      choose(Math.min(steps.length - 1, Math.max(0, chosen + move)));
    },
    scroll: (/** @type {{target: HTMLElement}} */ { target }) => {
      state.top = Math.max(0, target.scrollTop);
    },
    drawn: (/** @type {HTMLElement} */ element) => {
      if (hasNewChoice) element.scrollTop = state.top;
    },
  };
  const sheet = { height: `${ROW_PX * steps.length}px`, "padding-top": `${ROW_PX * first}px` };
  return h("div", "list gantt", axis(length), h("div", view, h("div", { class: "rows", style: sheet }, rows)));
}

/** @param {number} length */
function axis(length) {
  const marks = ticks(length).map(({ ms, label }) => h("span", { style: { left: `${(100 * ms) / length}%` } }, label));
  return h("div", "axis", h("span"), h("div", "track", marks));
}

/**
 * @param {Step} step
 * @param {number} length
 */
function cells(step, length) {
  const { id, state, ready, started, ended = length } = step;
  const waited = ready !== undefined && bar("waited", ready, started ?? ended, length);
  const worked = started !== undefined && bar(tone(state), started, ended, length);
  const took = state === "SUCCEEDED" ? duration(ended - (started ?? ready ?? ended)) : inWords(state);
  const failedItems = countFailedItems(step);
  const failures = failedItems > 0 && h("span", "failed-items", `${failedItems.toLocaleString()} failed`);
  return [h("span", "node-name", clipped(id), failures), h("span", "track", waited, worked), h("span", "took", took)];
}
