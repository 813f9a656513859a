// Places a graph's nodes in columns, each after its last parent's.

/** @import { Step } from "./course.js" */

/** @typedef {{width: number, height: number, gapX: number, gapY: number, inColumn: number, hasLanes: boolean}} Size */
/**
 * A node, or the lane by which a node's edges pass a column. `y` is its middle.
 * @typedef {{x: number, y: number, height: number, after: Spot[]}} Spot
 */

const MARGIN = 18;

/**
 * `route` gives the spots from a parent to its child, both included.
 * @param {Step[]} steps
 * @param {Size} size
 */
export function layOut(steps, size) {
  const spots = steps.map(() => /** @type {Spot} */ ({ x: 0, y: 0, height: size.height, after: [] }));
  const spot = (/** @type {number} */ at) => /** @type {Spot} */ (spots[at]);
  const layers = inLayers(steps);
  const columns = layers.map((layer) => layer.map(spot));
  const depths = new Map();
  layers.forEach((layer, depth) => layer.forEach((at) => depths.set(at, depth)));
  const lanes = steps.map(() => /** @type {Spot[]} */ ([]));
  const route = (/** @type {number} */ parent, /** @type {number} */ child) => {
    const own = lanes[parent] ?? [];
    const first = depths.get(parent) + 1;
    const passed = size.hasLanes ? depths.get(child) - first : 0;
    while (own.length < passed) {
      const lane = { x: 0, y: 0, height: 0, after: [own.at(-1) ?? spot(parent)] };
      columns[first + own.length]?.push(lane);
      own.push(lane);
    }
    return [spot(parent), ...own.slice(0, passed), spot(child)];
  };
  steps.forEach(({ parents }, at) => (spot(at).after = parents.flatMap((parent) => route(parent, at).slice(-2, -1))));

  const level = (/** @type {Spot} */ { after }) => after.reduce((sum, { y }) => sum + y, 0) / (after.length || 1);
  let x = MARGIN;
  let height = 0;
  for (const column of columns) {
    column.sort((a, b) => level(a) - level(b));
    const across = Math.ceil(column.length / size.inColumn);
    const rows = column.filter((_, n) => n % across === 0);
    const tall = rows.reduce((sum, row) => sum + row.height + size.gapY, -size.gapY);
    let top = -tall / 2;
    column.forEach((each, n) => {
      each.x = x + (size.width + size.gapY) * (n % across);
      each.y = top + each.height / 2;
      if ((n + 1) % across === 0) top += each.height + size.gapY;
    });
    x += (size.width + size.gapY) * (across - 1) + size.width + size.gapX;
    height = Math.max(height, tall);
  }
  return { spots, route, width: x - size.gapX + MARGIN, height: height + 2 * MARGIN };
}

/**
 * The places of the nodes, each in the layer after its last parent's.
 * @param {Step[]} steps
 */
function inLayers(steps) {
  const unmet = steps.map((step) => step.parents.length);
  const children = steps.map(() => /** @type {number[]} */ ([]));
  steps.forEach((step, at) => step.parents.forEach((parent) => children[parent]?.push(at)));
  const layers = [];
  for (let layer = [...steps.keys()].filter((at) => !unmet[at]); layer.length > 0;) {
    layers.push(layer);
    layer = layer.flatMap((at) => children[at] ?? []).filter((child) => (unmet[child] = (unmet[child] ?? 0) - 1) === 0);
  }
  return layers;
}
