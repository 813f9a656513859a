// Reads the hub's list of calls.

import { get, withQuery } from "../hub.js";

/** @import { Call } from "../api.js" */

/** A list is read again at each change, so it must not search the whole ledger for a rare match. */
const MAX_PAGES = 5;

/**
 * Up to `limit` calls. With several filters, the hub may give a short or empty page before the last one.
 * @param {string} route
 * @param {number} limit
 * @param {AbortSignal} signal
 */
export async function listCalls(route, limit, signal, firstToken = "") {
  /** @type {Call[]} */
  const calls = [];
  let token = firstToken;
  for (let pages = 0; pages < MAX_PAGES; pages += 1) {
    const page = await get(withQuery(route, { page_size: limit - calls.length, page_token: token }), signal);
    calls.push(...page.calls);
    token = page.next_page_token;
    if (!token || calls.length >= limit) break;
  }
  return { calls, nextToken: token };
}
