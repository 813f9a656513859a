// Where the address points, and the scroll position of each entry in the tab's history.

import { redraw } from "./state.js";

/** @import { Place } from "./api.js" */

/** @type {Map<number, number>} */
const positions = new Map();
let entry = 0;
/** @type {number | undefined} Where to scroll once the page has what it shows. */
let dueAt;

/** @returns {Place} */
export function place() {
  const [address = "", ...query] = location.hash.slice("#/".length).split("?");
  const [page = "", id = ""] = address.split("/");
  return { page, id: decoded(id), query: new URLSearchParams(query.join("?")) };
}

/**
 * The present address with other values in its query. An empty one removes its field.
 * @param {Record<string, string | string[]>} changes
 */
export function addressWith(changes) {
  const { query } = place();
  for (const [name, given] of Object.entries(changes)) {
    query.delete(name);
    for (const value of [given].flat().filter(Boolean)) query.append(name, value);
  }
  const base = location.hash.split("?")[0] || "#/";
  return query.size > 0 ? `${base}?${query}` : base;
}

/**
 * Changes the address with no new entry in the history, and with no scrolling.
 * @param {string} address
 */
export function replaceAddress(address) {
  history.replaceState(history.state, "", address);
  redraw();
}

export function followAddress() {
  history.scrollRestoration = "manual";
  addEventListener("hashchange", enter);
  addEventListener("scroll", () => {
    if (dueAt === undefined) positions.set(entry, scrollY);
  });
  enter();
}

/**
 * Scrolls to where the user left this entry of the history. Call it after each drawing.
 * @param {boolean} isLoading
 */
export function restoreScroll(isLoading) {
  if (dueAt === undefined || (isLoading && dueAt > 0)) return;
  scrollTo(0, dueAt);
  dueAt = undefined;
}

function enter() {
  entry = history.state?.entry ?? Math.random();
  history.replaceState({ entry }, "");
  dueAt = positions.get(entry) ?? 0;
  redraw();
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
