// When the page is drawn, and the state that lasts from one drawing to the next.

/** @type {Map<string, {value: unknown, ending: AbortController, isUsed: boolean}>} */
const kept = new Map();
let drawPage = () => {};
let isDue = false;
let nextInMs = Infinity;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

/** @param {() => void} draw Draws the whole page from the present state. */
export function startDrawing(draw) {
  drawPage = draw;
  redraw();
}

/** Has the page drawn again before the next input event. Call it after any change of state. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(drawNow);
}

/**
 * Says that what is being drawn will be out of date after `ms`.
 * @param {number} ms
 */
export function redrawIn(ms) {
  nextInMs = Math.min(nextInMs, ms);
}

/**
 * The state under `key`, which is made at its first use. The first drawing that does not ask for it drops it, and
 * aborts its signal.
 * @template T
 * @param {string} key
 * @param {(signal: AbortSignal) => T} create
 * @returns {T}
 */
export function keep(key, create) {
  let entry = kept.get(key);
  if (!entry) {
    const ending = new AbortController();
    entry = { value: create(ending.signal), ending, isUsed: true };
    kept.set(key, entry);
  }
  entry.isUsed = true;
  return /** @type {T} */ (entry.value);
}

/** Drops all state, so that nothing of one user's is shown to the next. */
export function forgetAll() {
  for (const entry of kept.values()) entry.ending.abort();
  kept.clear();
  redraw();
}

function drawNow() {
  isDue = false;
  nextInMs = Infinity;
  for (const entry of kept.values()) entry.isUsed = false;
  drawPage();
  for (const [key, entry] of kept) {
    if (entry.isUsed) continue;
    entry.ending.abort();
    kept.delete(key);
  }
  clearTimeout(timer);
  if (nextInMs < Infinity && !document.hidden) timer = setTimeout(redraw, nextInMs);
}

document.addEventListener("visibilitychange", redraw);
