// The first page: what waits for me, recent runs and failures, and the team.

import { listCalls } from "../call/listing.js";
import { h } from "../dom.js";
import { path } from "../hub.js";
import { live } from "../live.js";
import { badge, counted, empty, facts, heading, link, name, section, whenRead } from "../parts.js";
import { requestList } from "../request/list.js";
import { callRow, linkRow, rowList, runRow } from "../rows.js";
import { isOnline, presence } from "./agent.js";
import { NO_RUNS } from "./runs.js";

/** @import { Agent } from "../api.js" */

const SHOWN_AGENTS = 200;
const SHOWN_REQUESTS = 20;
const SHOWN_FAILURES = 5;

export function overviewPage() {
  const work = h("div", {}, waiting(), recentRuns(), failedCalls());
  return [heading({ title: "Overview" }), h("div", "columns", work, team())];
}

function waiting() {
  const { reading, isEmpty, cards, updateButton } = requestList("pending", { limit: SHOWN_REQUESTS });
  const none = empty("Nothing waits for you", "Plans and approvals that need your answer appear here.");
  const all = reading.value?.isCut && link("#/requests?status=pending", `The oldest ${SHOWN_REQUESTS}. See all`);
  const aside = h("div", "aside", all, updateButton);
  return section("Waiting for you", aside, isEmpty ? whenRead(reading, () => none) : cards);
}

function recentRuns() {
  const route = "runs?page_size=8";
  const list = whenRead(live(route, ["runs"]), ({ runs }) => rowList(route, runs, runRow, NO_RUNS));
  return section("Recent runs", link("#/runs", "All runs"), list);
}

function failedCalls() {
  const query = "state=failed&since=1d";
  const read = (/** @type {AbortSignal} */ signal) => listCalls(`calls?${query}`, SHOWN_FAILURES, signal);
  const calls = live("failed calls", ["calls"], { read }).value?.calls ?? [];
  const list = rowList(query, calls, callRow, null);
  return list && section("Calls that failed in the last 24 hours", link(`#/calls?${query}`, "All"), list);
}

function team() {
  const route = `agents?page_size=${SHOWN_AGENTS}`;
  const reading = live(route, ["agents", "calls"]);
  /** @type {Agent[]} */
  const agents = reading.value?.agents ?? [];
  const online = agents.length > 0 && `${agents.filter(isOnline).length} of ${agents.length} online`;
  const count = reading.value?.next_page_token ? `the first ${SHOWN_AGENTS}` : online;
  const none = empty("No agents yet", "Start one with an SDK, or from a card.", "reach agent card.yaml");
  const list = whenRead(reading, () => rowList(route, agents, agentRow, none));
  return section("Team", h("span", "muted", count), list);
}

/** @param {Agent} agent */
function agentRow(agent) {
  const { agent_id, role, skills, status, slots_in_use, max_task_concurrency } = agent;
  const gates = skills.filter((skill) => skill.requires_approval).length;
  const about = facts(
    role && name(role),
    skills.length === 1 ? name(skills[0]?.name ?? "") : skills.length > 0 && counted(skills.length, "skill"),
    gates > 0 && `${gates} gated`,
    !isOnline(agent) && presence(agent),
  );
  const slots = slots_in_use > 0 && h("span", "muted", `${slots_in_use} of ${max_task_concurrency}`);
  return linkRow(path`#/agents/${agent_id}`, [h("strong", {}, name(agent_id)), about], [slots, badge(status)]);
}
