// One agent: what it is doing now, what it has done, and its skills.

import { listCalls } from "../call/listing.js";
import { h } from "../dom.js";
import { path, withQuery } from "../hub.js";
import { growing } from "../lists.js";
import { live } from "../live.js";
import {
  badge,
  counted,
  disclosure,
  empty,
  facts,
  heading,
  inWords,
  link,
  name,
  pageOf,
  section,
  titledJson,
  whenRead,
} from "../parts.js";
import { callRow, rowList } from "../rows.js";
import { duration, time } from "../time.js";

/** @import { Agent, Place, Skill } from "../api.js" */

const SHOWN_OF_A_STATE = 20;
const SHOWN_ENDED = 10;
const SKILLS_AT_FIRST = 50;

/** @param {Agent} agent */
export function isOnline({ status }) {
  return status !== "offline" && status !== "shutdown";
}

/** @param {Agent} agent */
export function presence(agent) {
  const online = agent.status === "draining" ? "draining since " : "joined ";
  return [isOnline(agent) ? online : "last seen ", time(agent.updated_at)];
}

/** @param {Place} place */
export function agentPage({ id }) {
  const calls = live(`calls of ${id}`, ["calls"], { read: (signal) => readCalls(id, signal) });
  return pageOf("Agent", live(path`agents/${id}`, ["agents", "calls"]), (/** @type {Agent} */ agent) => {
    const about = facts(
      agent.role && name(agent.role),
      isOnline(agent) && `${agent.slots_in_use} of ${counted(agent.max_task_concurrency, "slot")} in use`,
      agent.slots_stuck > 0 && `${agent.slots_stuck} held by cancelled handlers`,
      presence(agent),
    );
    const idle = empty("No call is with it", "Its running, suspended and waiting calls appear here.");
    const none = empty("No ended calls", "A call is listed until its key expires.");
    const open = whenRead(calls, (found) => rowList("open calls", found.open, callRow, idle));
    const ended = whenRead(calls, (found) => rowList("ended calls", found.ended, callRow, none));
    const work = [
      section("Now", null, open),
      section("Earlier", link(path`#/calls?agent=${id}`, "All its calls"), ended),
    ];
    return [
      heading({ title: name(id), beside: badge(agent.status), about }),
      h("div", "columns", h("div", {}, work), skillsView(agent)),
    ];
  });
}

/**
 * @param {string} agent_id
 * @param {AbortSignal} signal
 */
async function readCalls(agent_id, signal) {
  const read = async (/** @type {string} */ state) => {
    const page = await listCalls(withQuery("calls", { agent_id, state }), SHOWN_OF_A_STATE, signal);
    return page.calls;
  };
  const [newest = [], ...open] = await Promise.all(["", "running", "suspended", "waiting"].map(read));
  return { open: open.flat(), ended: newest.filter((call) => call.finished_at).slice(0, SHOWN_ENDED) };
}

/** @param {Agent} agent */
function skillsView({ agent_id, skills }) {
  if (skills.length === 0) return section("Skills", null, empty("No skills", "It takes tasks and messages only."));
  const { limit, moreButton } = growing(`skills of ${agent_id}`, SKILLS_AT_FIRST);
  const rows = skills.slice(0, limit).map((skill) => skillRow(agent_id, skill));
  return section("Skills", null, h("div", "list", rows, skills.length > limit && moreButton));
}

/**
 * @param {string} agentId
 * @param {Skill} skill
 */
function skillRow(agentId, skill) {
  const { description, requires_approval, delivery, concurrency, rate, input_schema, output_schema } = skill;
  const gate = requires_approval && h("p", "warning", "Each call needs approval by ", name(requires_approval));
  const summary = h("div", {}, h("code", "title", name(skill.name)), description && h("p", "muted", description), gate);
  const each = (/** @type {string} */ field) => (field ? ` for each ${field}` : "");
  return disclosure({ key: `skill ${agentId} ${skill.name}`, summary }, () => [
    facts(
      inWords(delivery ?? "at_least_once"),
      concurrency && `${concurrency.limit} at a time${each(concurrency.by)}`,
      rate && `${counted(rate.limit, "start")} in ${duration(rate.per_ms ?? 1000)}${each(rate.by)}`,
      link(path`#/calls?skill=${skill.name}`, "calls"),
    ),
    input_schema && titledJson("Input schema", input_schema),
    output_schema && titledJson("Output schema", output_schema),
  ]);
}
