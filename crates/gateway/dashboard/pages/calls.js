// The team's calls, newest first.

import { h } from "../dom.js";
import { withQuery } from "../hub.js";
import { filters, LABELS, pager, pageToken, searchedLabels, searchForm, SINCE } from "../lists.js";
import { live } from "../live.js";
import { empty, heading, whenRead } from "../parts.js";
import { callRow, rowList } from "../rows.js";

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
    page_size: 50,
    page_token: pageToken(),
    state: query.get("state"),
    skill: query.get("skill"),
    agent_id: query.get("agent"),
    from: query.get("from"),
    label: searchedLabels(),
    since: query.get("since"),
  });
  const none =
    query.size > 0
      ? empty("No such calls", "Try fewer filters. A call that has ended is listed until its key expires.")
      : empty("No calls yet", "Call a skill, and watch it here.", "reach call SKILL");
  const list = whenRead(live(route, ["calls"]), (page) => [
    rowList(route, page.calls, callRow, none),
    pager(page.next_page_token),
  ]);
  return [
    heading({ title: "Calls", controls: filters("state", STATES) }),
    searchForm(FIELDS),
    h("div", "results", list),
  ];
}
