// A run's graph, from its first nodes to its last.

import { h, svg } from "../dom.js";
import { empty, tone } from "../parts.js";
import { layOut } from "./layout.js";

/** @import { Course } from "./course.js" */

/** A larger graph has a dot for each node, and no names. */
const NAMED_NODES = 60;
const MAX_NODES = 5000;
/** More would hide the nodes. The critical path is always drawn. */
const MAX_EDGES = 500;
const BOX = { width: 124, height: 34, gapX: 38, gapY: 14, inColumn: 1000, hasLanes: true };
const DOT = { width: 8, height: 8, gapX: 26, gapY: 2, inColumn: 30, hasLanes: false };

export class Graph {
  #course;
  /** @type {SVGElement[]} */
  #shapes = [];
  #route;
  #size;
  #path = svg("path", "critical-path");

  /**
   * @param {Course} course
   * @param {(at: number) => void} choose
   */
  constructor(course, choose) {
    const steps = course.steps.length > MAX_NODES ? [] : course.steps;
    const size = steps.length <= NAMED_NODES ? BOX : DOT;
    const { spots, route, width, height } = layOut(steps, size);
    this.#course = course;
    this.#size = size;
    this.#route = route;
    this.#shapes = spots.map(({ x, y }, at) => {
      const id = steps[at]?.id ?? "";
      const label = size === BOX && svg("text", { x: 12, y: 21.5 }, id.length > 15 ? `${id.slice(0, 14)}…` : id);
      const box = svg("rect", { width: size.width, height: size.height, rx: size === BOX ? 8 : 2 });
      const transform = `translate(${x} ${y - size.height / 2})`;
      return svg("g", { transform, click: () => choose(at) }, svg("title", {}, id), box, label);
    });
    const edges = steps.flatMap(({ parents }, at) => parents.map((parent) => this.#edge(parent, at)));
    const lines = svg("path", { class: "edges", d: edges.length > MAX_EDGES ? "" : edges.join("") });
    const frame = { width, viewBox: `0 ${-height / 2} ${width} ${height}`, class: size === BOX ? "boxes" : "dots" };
    const label = { role: "img", "aria-label": "The graph. The timeline lists its nodes." };
    const drawing = svg("svg", { ...frame, ...label }, lines, ...this.#shapes, this.#path);
    // It shrinks to fit while it can be read, and then scrolls.
    drawing.style.minWidth = `${0.7 * width}px`;
    this.element = steps.length
      ? h("div", "list graph", drawing)
      : empty("Too many nodes to draw", "The timeline has them all.");
  }

  /** @param {Set<number>} critical From the last node to the first. */
  draw(critical) {
    const [{ steps, chosen }, path] = [this.#course, this.#shapes.length ? [...critical] : []];
    this.#shapes.forEach((shape, at) => {
      const classes = `${tone(steps[at]?.state ?? "")} ${at === chosen ? "chosen" : ""}`;
      if (shape.getAttribute("class") !== classes) shape.setAttribute("class", classes);
    });
    this.#path.setAttribute(
      "d",
      path
        .slice(1)
        .map((parent, n) => this.#edge(parent, path[n] ?? 0))
        .join(""),
    );
  }

  /**
   * @param {number} parent
   * @param {number} child
   */
  #edge(parent, child) {
    const [spots, { width, gapX }] = [this.#route(parent, child), this.#size];
    const piece = (/** @type {import("./layout.js").Spot} */ to, /** @type {number} */ n) => {
      const [from = to, onward] = [spots[n], to.height ? "" : `h${width}`];
      return `M${from.x + width} ${from.y}C${from.x + width + gapX / 2} ${from.y} ${to.x - gapX / 2} ${to.y} ${to.x} ${to.y}${onward}`;
    };
    return spots.slice(1).map(piece).join("");
  }
}
