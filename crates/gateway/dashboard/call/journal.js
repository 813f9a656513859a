// A call's journal as a timeline: its steps, sleeps, questions, receives and nested calls.

import { h } from "../dom.js";
import { getPages, path } from "../hub.js";
import { growing } from "../lists.js";
import { live } from "../live.js";
import {
  agentLink,
  badge,
  bar,
  clipped,
  disclosure,
  empty,
  facts,
  failure,
  link,
  section,
  titledJson,
  tone,
  whenRead,
} from "../parts.js";
import { answerView } from "../request/views.js";
import { duration, endOf, time } from "../time.js";

/** @import { Call, JournalEntry } from "../api.js" */
/** @import { Reading } from "../live.js" */
/** @typedef {{entries: JournalEntry[], next_page_token: string}} Page */

const ENTRIES_AT_FIRST = 100;

/**
 * @param {Call} call
 * @param {boolean} isOpen
 */
export function readJournal(call, isOpen) {
  const route = path`calls/${call.idempotency_key}/journal`;
  const { limit, moreButton } = growing(route, ENTRIES_AT_FIRST);
  /** @type {Reading<Page>} */
  const reading = live(route, isOpen ? ["calls"] : [], {
    read: (signal) => getPages(route, "entries", signal, limit),
    version: `${isOpen} ${limit}`,
  });
  return { route, reading, moreButton };
}

/**
 * @param {Call} call
 * @param {boolean} isOpen
 */
export function journalView(call, isOpen) {
  const { route, reading, moreButton } = readJournal(call, isOpen);
  const timeline = (/** @type {Page} */ page) => {
    if (page.entries.length === 0) {
      return empty("Nothing is recorded", "A handler's steps, questions, sleeps and nested calls appear here.");
    }
    // The calls of a retried node share one journal, so an entry may lie before or after this call.
    const stamps = [call.created_at, ...page.entries.flatMap((entry) => [entry.started_at, entry.finished_at])];
    const times = stamps.flatMap((at) => (at ? Date.parse(at) : []));
    const end = times.reduce((last, at) => Math.max(last, at), endOf(call.finished_at));
    const began = times.reduce((first, at) => Math.min(first, at), end);
    const rows = page.entries.map((entry) => entryRow(route, entry, began, end));
    return h("div", "list journal", rows, page.next_page_token && moreButton);
  };
  return section("Journal", null, whenRead(reading, timeline));
}

/**
 * @param {string} route
 * @param {JournalEntry} entry
 * @param {number} began
 * @param {number} end
 */
function entryRow(route, entry, began, end) {
  const from = entry.started_at ? Date.parse(entry.started_at) : began;
  const to = entry.finished_at ? Date.parse(entry.finished_at) : end;
  const state = entry.request?.status ?? entry.state;
  const summary = [
    h("span", "what", h("span", "kind", entry.kind), entry.name && clipped(entry.name)),
    h("span", "track", bar(tone(state), from - began, to - began, Math.max(1, end - began))),
    h("span", "took muted", duration(to - from)),
    h("span", "state", badge(state)),
  ];
  return disclosure({ key: `${route} ${entry.id}`, summary, startsOpen: Boolean(entry.error) }, () => contents(entry));
}

/** @param {JournalEntry} entry */
function contents({ kind, state, attempt, started_at, due_at, req_id, request, call, result, error }) {
  const about = facts(
    started_at && time(started_at, { seconds: true }),
    attempt > 0 && `attempt ${attempt}`,
    due_at && ["until ", time(due_at, { seconds: true })],
    call?.agent_id && ["on ", agentLink(call.agent_id)],
    call?.idempotency_key && link(path`#/calls/${call.idempotency_key}`, "nested call"),
    req_id && link(path`#/requests/${req_id}`, "request"),
  );
  const hasResult = state === "succeeded" && kind !== "sleep" && kind !== "ask";
  const resultTitle = kind === "receive" ? "Message" : "Result";
  return [about, failure(error), request && answerView(request), hasResult && titledJson(resultTitle, result)];
}
