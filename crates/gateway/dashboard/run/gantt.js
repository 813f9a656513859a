// A run's timeline. Only the rows in view exist, so its cost does not grow with the graph.

import { h, show, showList } from "../dom.js";
import { bar, duration, inWords, tone } from "../parts.js";

/** @import { Course } from "./course.js" */

const ROW_PX = 30;
const ROWS_IN_VIEW = 14;

export class Gantt {
  #course;
  #rows = h("div", "rows");
  #axis = h("div", "track");
  /** @type {Set<number>} */
  #critical = new Set();
  #view;
  legend = h(
    "span",
    "legend",
    h("span", "waited", "waiting"),
    h("span", "worked", "working"),
    h("span", "critical", "critical path"),
  );

  /**
   * @param {Course} course
   * @param {(at: number) => void} choose
   */
  constructor(course, choose) {
    const [count, sheet] = [course.steps.length, h("div", {}, this.#rows)];
    const keydown = (/** @type {KeyboardEvent} */ event) => {
      /** @type {Record<string, number>} */
      const moves = {
        ArrowDown: 1,
        ArrowUp: -1,
        PageDown: ROWS_IN_VIEW,
        PageUp: -ROWS_IN_VIEW,
        Home: -count,
        End: count,
      };
      const move = moves[event.key];
      if (!move) return;
      event.preventDefault();
      choose(Math.min(count - 1, Math.max(0, course.chosen + move)));
    };
    const click = (/** @type {MouseEvent} */ { clientY }) =>
      choose(Math.floor((clientY - sheet.getBoundingClientRect().top) / ROW_PX));
    const scroll = () => this.draw(this.#critical);
    this.#course = course;
    this.#view = h(
      "div",
      { class: "view", role: "listbox", "aria-label": "Nodes", tabindex: 0, keydown, scroll },
      sheet,
    );
    this.#rows.addEventListener("click", click);
    sheet.style.height = `${ROW_PX * count}px`;
    this.#view.style.maxHeight = `${ROW_PX * ROWS_IN_VIEW}px`;
    this.element = h("div", "list gantt", h("div", "axis", h("span"), this.#axis), this.#view);
  }

  /** @param {number} at */
  reveal(at) {
    const [view, top] = [this.#view, ROW_PX * Math.max(0, at)];
    view.scrollTop = Math.min(top, Math.max(view.scrollTop, top + ROW_PX - view.clientHeight));
  }

  /** @param {Set<number>} critical */
  draw(critical) {
    const { steps, length, chosen } = this.#course;
    const first = Math.floor(this.#view.scrollTop / ROW_PX);
    const places = steps.slice(first, first + ROWS_IN_VIEW + 1).map((_, offset) => first + offset);
    this.#critical = critical;
    this.#rows.style.translate = `0 ${ROW_PX * first}px`;
    this.#view.setAttribute("aria-activedescendant", `node-${chosen}`);
    show(
      this.#axis,
      ...[0, 1, 2, 3, 4].map((quarter) => h("span", {}, quarter ? duration((length * quarter) / 4) : "0")),
    );
    showList(this.#rows, places, (at) => {
      const id = steps[at]?.id;
      const position = { "aria-posinset": at + 1, "aria-setsize": steps.length };
      return h(
        "div",
        { id: `node-${at}`, role: "option", ...position },
        h("span", { title: id }, id),
        h("span", "track"),
        h("span", "took"),
      );
    });
    [...this.#rows.children].forEach((row, offset) => {
      const [step, [, track, took]] = [steps[first + offset], row.children];
      if (!step || !track || !took) return;
      const { ready, started, ended = length, state } = step;
      const waited = ready !== undefined && bar("waited", ready, started ?? ended, length);
      show(track, waited, started !== undefined && bar(tone(state), started, ended, length));
      show(took, state === "SUCCEEDED" ? duration(ended - (started ?? ready ?? ended)) : inWords(state));
      row.className = `${tone(state)} ${critical.has(first + offset) ? "critical" : ""}`;
      row.ariaSelected = String(first + offset === chosen);
    });
  }
}
