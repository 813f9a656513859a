// A list of requests in which every card keeps its place. Only the user removes a card, or puts one above another.

import { isAiming } from "../clicks.js";
import { h } from "../dom.js";
import { get, hasCode, path, withQuery } from "../hub.js";
import { live } from "../live.js";
import { counted, link, section } from "../parts.js";
import { keep } from "../state.js";
import { RequestCard } from "./card.js";

/** @import { Request } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @typedef {{cards: RequestCard[], isCut: boolean, next_page_token: string}} Listing */

/** Cards that have ended stay, so a page that is left open needs a limit. */
const MAX_CARDS = 100;
/** More requests at once would wait for the browser's connections, and use up their time there. */
const READ_TOGETHER = 4;
const SHOWN_OF_A_TRACE = 5;

/**
 * The requests at a route. A new one is added at the end, or waits for the user if it belongs at the top.
 * @param {string} route
 * @param {{limit: number, isNewestFirst?: boolean}} options
 */
export function requestList(route, { limit, isNewestFirst = false }) {
  const list = keep(`requests ${route}`, () => new RequestList());
  const reading = live(`cards ${route}`, ["requests"], { read: (signal) => list.read(route, limit, signal) });
  const latest = reading.value?.cards ?? [];
  const mayAppend = isNewestFirst ? list.isEmpty : list.countHeldBack(latest) > 0 && !isAiming();
  if (mayAppend) list.append(latest);
  return {
    reading,
    isEmpty: list.isEmpty,
    cards: list.view(),
    updateButton: list.updateButton(latest),
  };
}

/**
 * What a run or a call is waiting to be told, if anything.
 * @param {string} traceId
 * @returns {Child}
 */
export function requestsOfTrace(traceId) {
  const route = path`requests?status=pending&trace_id=${traceId}&page_size=${SHOWN_OF_A_TRACE}`;
  const { reading, isEmpty, cards, updateButton } = requestList(route, { limit: SHOWN_OF_A_TRACE });
  const more = reading.value?.next_page_token && link("#/requests?status=pending", "More are waiting");
  return !isEmpty && section("Requests", h("div", "aside", more, updateButton), cards);
}

class RequestList {
  /** @type {RequestCard[]} */
  #shown = [];
  /** @type {Map<string, RequestCard>} Those that are shown, and those that the hub has listed. */
  #known = new Map();

  get isEmpty() {
    return this.#shown.length === 0;
  }

  /**
   * A payload may be large, so it is read only for a request that is new or has ended.
   * @param {string} route
   * @param {number} limit
   * @param {AbortSignal} signal
   * @returns {Promise<Listing>}
   */
  async read(route, limit, signal) {
    /** @type {{requests: Request[], next_page_token?: string}} */
    const page = await get(withQuery(route, { omit_payloads: true }), signal);
    const statuses = new Map(page.requests.map((request) => [request.req_id, request.status]));
    const listed = [...statuses.keys()].slice(0, limit);
    const ids = new Set([...listed, ...this.#shown.map((card) => card.id)]);
    const due = [...ids].filter((id) => {
      const card = this.#known.get(id);
      return !card || (card.isPending && statuses.get(id) !== "pending");
    });
    for (let at = 0; at < due.length; at += READ_TOGETHER) {
      await Promise.all(due.slice(at, at + READ_TOGETHER).map((id) => this.#readOne(id, signal)));
    }
    for (const [id, card] of this.#known) {
      if (!ids.has(id) && !this.#shown.includes(card)) this.#known.delete(id);
    }
    const cards = listed.flatMap((id) => this.#known.get(id) ?? []);
    return { cards, isCut: statuses.size > limit, next_page_token: page.next_page_token ?? "" };
  }

  /**
   * @param {string} id
   * @param {AbortSignal} signal
   */
  async #readOne(id, signal) {
    const card = this.#known.get(id);
    try {
      const request = await get(path`requests/${id}`, signal);
      if (card) card.update(request);
      else this.#known.set(id, new RequestCard(request));
    } catch (error) {
      if (!hasCode(error, "NOT_FOUND")) throw error;
      card?.forget();
    }
  }

  /** @param {RequestCard[]} latest */
  countHeldBack(latest) {
    return latest.filter((card) => !this.#shown.includes(card)).length;
  }

  /** @param {RequestCard[]} latest */
  append(latest) {
    this.#shown = [...new Set([...this.#shown, ...latest])].slice(0, MAX_CARDS);
  }

  view() {
    const cards = this.#shown.map((card) => card.view());
    return h("div", { key: "cards", class: "cards" }, cards);
  }

  /**
   * Brings in the requests that are held back, and removes those that no longer belong. It always takes up its room.
   * @param {RequestCard[]} latest
   */
  updateButton(latest) {
    const heldBack = this.countHeldBack(latest);
    const unlisted = this.#shown.filter((card) => !latest.includes(card));
    const isUseful = heldBack > 0 || unlisted.some((card) => !card.isPending);
    const click = () => {
      this.#shown = [...latest, ...unlisted.filter((card) => card.isBeingAnswered)];
    };
    const label = heldBack > 0 ? `Show ${counted(heldBack, "new request")}` : "Clear ended requests";
    return h("button", { class: isUseful ? "link update" : "link update invisible", click }, label);
  }
}
