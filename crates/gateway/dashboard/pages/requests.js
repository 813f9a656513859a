// The team's requests, newest first, or one of them.

import { h } from "../dom.js";
import { get, path, withQuery } from "../hub.js";
import { filters, pager, pageToken } from "../lists.js";
import { live } from "../live.js";
import { empty, heading, whenRead } from "../parts.js";
import { RequestCard } from "../request/card.js";
import { requestList } from "../request/list.js";

/** @import { Place } from "../api.js" */

const PAGE_SIZE = 30;
const STATUSES = ["pending", "approved", "rejected", "expired", "cancelled"];

/** @param {Place} place */
export function requestsPage({ query }) {
  const status = query.get("status") ?? "";
  const route = withQuery("requests", { newest_first: true, page_size: PAGE_SIZE, status, page_token: pageToken() });
  const { reading, isEmpty, cards, updateButton } = requestList(route, { limit: PAGE_SIZE, isNewestFirst: true });
  const none = empty(
    `No ${status} requests`,
    "Plans, approvals and shutdowns are kept here, with who answered and why.",
  );
  return h(
    "div",
    "narrow",
    heading({ title: "Requests", beside: updateButton, controls: filters("status", STATUSES) }),
    isEmpty ? whenRead(reading, () => none) : cards,
    pager(reading.value?.next_page_token ?? ""),
  );
}

/** @param {Place} place */
export function requestPage({ id }) {
  const reading = live(`card ${id}`, ["requests"], {
    read: (signal, /** @type {RequestCard | undefined} */ last) => readCard(id, last, signal),
    isFinal: (card) => !card.isPending,
  });
  const card = whenRead(reading, (found) => found.view());
  return h("div", "narrow", heading({ title: "Request" }), card);
}

/**
 * A payload may be large, so the request is read again only once it has left its addressee's pending ones.
 * @param {string} id
 * @param {RequestCard | undefined} card
 * @param {AbortSignal} signal
 */
async function readCard(id, card, signal) {
  if (!card) return new RequestCard(await get(path`requests/${id}`, signal));
  const { from, to } = card.request;
  const { requests } = await get(withQuery("requests", { from, to, status: "pending", omit_payloads: true }), signal);
  const isPending = requests.some((/** @type {{req_id: string}} */ request) => request.req_id === id);
  if (!isPending) card.update(await get(path`requests/${id}`, signal));
  return card;
}
