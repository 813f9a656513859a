// The team's calls, newest first.

import { listCalls } from "../call/listing.js";
import { h } from "../dom.js";
import { withQuery } from "../hub.js";
import { filters, LABELS, pager, pageToken, searchedLabels, searchForm, SINCE } from "../lists.js";
import { live } from "../live.js";
import { empty, heading, whenRead } from "../parts.js";
import { callRow, rowList } from "../rows.js";

const PAGE_SIZE = 50;
const STATES = ["waiting", "running", "suspended", "succeeded", "failed", "timed_out", "cancelled"];
const FIELDS = [
  { name: "skill", label: "Skill" },
  { name: "agent", label: "Agent" },
  { name: "from", label: "Caller" },
  LABELS,
  SINCE,
  { name: "id", label: "Key" },
];

/** @param {import("../api.js").Place} place */
export function callsPage({ query }) {
  const route = withQuery("calls", {
    state: query.get("state"),
    skill: query.get("skill"),
    agent_id: query.get("agent"),
    from: query.get("from"),
    label: searchedLabels(),
    since: query.get("since"),
  });
  const token = pageToken();
  const key = `${route} ${token}`;
  const reading = live(key, ["calls"], { read: (signal) => listCalls(route, PAGE_SIZE, signal, token) });
  const list = whenRead(reading, ({ calls, nextToken }) => [
    rowList(key, calls, callRow, none(query, nextToken)),
    pager(nextToken),
  ]);
  return [
    heading({ title: "Calls", controls: filters("state", STATES) }),
    searchForm(FIELDS),
    h("div", "results", list),
  ];
}

/**
 * @param {URLSearchParams} query
 * @param {string} nextToken
 */
function none(query, nextToken) {
  if (nextToken) return empty("None so far", "The search has not reached the oldest calls. It goes on under “Older”.");
  if (query.size === 0) return empty("No calls yet", "Call a skill, and watch it here.", "reach call SKILL");
  return empty("No such calls", "Try fewer filters. A call that has ended is listed until its key expires.");
}
