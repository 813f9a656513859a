// A run's graph, from its first nodes to its last.

import { h, memo } from "../dom.js";
import { empty, inWords, tone } from "../parts.js";
import { keep } from "../state.js";
import { countFailedItems } from "./course.js";
import { layOut } from "./layout.js";

/** @import { Course, Step } from "./course.js" */
/** @import { Size, Spot } from "./layout.js" */

/** A larger graph has a dot for each node, and no names. */
const NAMED_NODES = 60;
const MAX_NODES = 5000;
/** More would hide the nodes. The critical path is always drawn. */
const MAX_EDGES = 500;
const LABEL_CHARS = 21;
const CHAR_PX = 7.3;
const BOX = { height: 34, gapX: 38, gapY: 14, inColumn: 1000, hasLanes: true };
const DOT = { width: 8, height: 8, gapX: 26, gapY: 2, inColumn: 30, hasLanes: false };

/**
 * @param {Course} course
 * @param {number} chosen
 * @param {(at: number) => void} choose
 */
export function graphView(course, chosen, choose) {
  const { steps } = course;
  if (steps.length > MAX_NODES) return empty("Too many nodes to draw", "The timeline has them all.");
  const drawing = keep(`graph ${course.run.run_id} ${steps.length}`, () => new Drawing(steps));
  const label = "The graph. The timeline lists its nodes.";
  const drawn = (/** @type {HTMLElement} */ box) => drawing.reveal(box, chosen);
  return h(
    "div",
    { class: "list graph", role: "img", "aria-label": label, tabindex: 0, drawn },
    memo([drawing, course.seq, chosen], () => drawing.view(course, chosen, choose)),
  );
}

class Drawing {
  /** @type {Size} */
  #size;
  #layout;
  #edges;
  #revealed = -1;

  /** @param {Step[]} steps */
  constructor(steps) {
    const longest = Math.max(8, ...steps.slice(0, NAMED_NODES).map((step) => shortened(step.id).length));
    this.#size = steps.length <= NAMED_NODES ? { ...BOX, width: Math.ceil(longest * CHAR_PX) + 24 } : DOT;
    this.#layout = layOut(steps, this.#size);
    const count = steps.reduce((sum, step) => sum + step.parents.length, 0);
    const drawn = count > MAX_EDGES ? [] : steps;
    this.#edges = drawn.flatMap(({ parents }, at) => parents.map((parent) => this.#edge(parent, at))).join("");
  }

  /**
   * @param {Course} course
   * @param {number} chosen
   * @param {(at: number) => void} choose
   */
  view(course, chosen, choose) {
    const { width, height } = this.#layout;
    const path = [...course.criticalPath()];
    const critical = path.slice(1).map((parent, n) => this.#edge(parent, path[n] ?? 0));
    const props = {
      width,
      viewBox: `0 ${-height / 2} ${width} ${height}`,
      class: this.#size === DOT ? "dots" : "boxes",
      // It shrinks to fit while it can be read, and then scrolls.
      style: { "min-width": `${0.8 * width}px` },
    };
    return h(
      "svg",
      props,
      h("path", { class: "edges", d: this.#edges }),
      course.steps.map((step, at) => this.#shape(step, at, at === chosen, choose)),
      h("path", { class: "critical-path", d: critical.join("") }),
    );
  }

  /**
   * Scrolls to a node that has just been chosen, unless it is in view.
   * @param {HTMLElement} box
   * @param {number} chosen
   */
  reveal(box, chosen) {
    if (chosen === this.#revealed) return;
    this.#revealed = chosen;
    const shape = box.querySelector(".chosen")?.getBoundingClientRect();
    if (!shape) return;
    const view = box.getBoundingClientRect();
    if (shape.left < view.left || shape.right > view.right) box.scrollLeft += middle(shape).x - middle(view).x;
    if (shape.top < view.top || shape.bottom > view.bottom) box.scrollTop += middle(shape).y - middle(view).y;
  }

  /**
   * @param {Step} step
   * @param {number} at
   * @param {boolean} isChosen
   * @param {(at: number) => void} choose
   */
  #shape(step, at, isChosen, choose) {
    const { id, state } = step;
    const failedItems = countFailedItems(step);
    const failures = failedItems > 0 && `${failedItems.toLocaleString()} failed`;
    const { width, height } = this.#size;
    const { x, y } = /** @type {Spot} */ (this.#layout.spots[at]);
    const isDot = this.#size === DOT;
    const classes = isChosen ? `${tone(state)} chosen` : tone(state);
    return h(
      "g",
      { class: classes, transform: `translate(${x} ${y - height / 2})`, click: () => choose(at) },
      h("title", {}, `${id}: ${inWords(state)}`, failures && `, ${failures}`),
      h("rect", { width, height, rx: isDot ? 2 : 8 }),
      !isDot && h("text", { x: width / 2, y: failures ? 15 : 21 }, shortened(id)),
      !isDot && failures && h("text", { class: "failed-items", x: width / 2, y: 28 }, failures),
    );
  }

  /**
   * @param {number} parent
   * @param {number} child
   */
  #edge(parent, child) {
    const spots = this.#layout.route(parent, child);
    const { width, gapX } = this.#size;
    const piece = (/** @type {Spot} */ to, /** @type {number} */ n) => {
      const from = spots[n] ?? to;
      const start = from.x + width;
      const throughLane = to.height ? "" : `h${width}`;
      return `M${start} ${from.y}C${start + gapX / 2} ${from.y} ${to.x - gapX / 2} ${to.y} ${to.x} ${to.y}${throughLane}`;
    };
    return spots.slice(1).map(piece).join("");
  }
}

/**
 * An id without its middle, since long ones often differ only at the end.
 * @param {string} id
 */
function shortened(id) {
  const characters = [...id];
  const half = (LABEL_CHARS - 1) / 2;
  if (characters.length <= LABEL_CHARS) return id;
  return [...characters.slice(0, half), "…", ...characters.slice(-half)].join("");
}

/** @param {DOMRect} box */
function middle({ x, y, width, height }) {
  return { x: x + width / 2, y: y + height / 2 };
}
