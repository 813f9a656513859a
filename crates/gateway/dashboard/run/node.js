// The chosen node: its input, output, attempts and error, or its items.

import { h } from "../dom.js";
import { path } from "../hub.js";
import { escapeInvisible } from "../json.js";
import { live } from "../live.js";
import { agentLink, badge, counted, describe, facts, failure, link, name, titledJson, whenRead } from "../parts.js";
import { callOf, itemsView } from "./items.js";

/** @import { RunNode } from "../api.js" */
/** @import { Course, Step } from "./course.js" */

/**
 * @param {Course} course
 * @param {Step} step
 * @param {() => void} close
 */
export function nodeView(course, step, close) {
  const runId = course.run.run_id;
  const reading = live(path`runs/${runId}/node?node_id=${step.id}`, [], { version: step.seq });
  const closeButton = h("button", { class: "quiet close", "aria-label": "Close the node", click: close }, "×");
  return h(
    "div",
    { key: step.id, class: "panel node" },
    h("header", {}, h("strong", {}, name(step.id)), h("span", "status", badge(step.state), closeButton)),
    whenRead(reading, (node) => details(runId, step, node)),
  );
}

/**
 * @param {string} runId
 * @param {Step} step
 * @param {RunNode} node
 */
function details(runId, step, node) {
  const call = node.intent && !node.items ? callOf(runId, node, step) : undefined;
  const note = step.state === "RUNNING" && call?.progress?.note;
  const work = node.skill || node.intent || node.task?.title;
  const about = facts(
    work && name(work),
    node.agent_id && worker(node.agent_id, step),
    !!node.attempts && counted(node.attempts, node.task ? "claim" : "attempt"),
    node.used_fallback && "by its fallback",
    call && link(path`#/calls/${call.idempotency_key}`, "call"),
    node.req_id && link(path`#/requests/${node.req_id}`, "request"),
  );
  // The error of a fan-out only sums up those of its items.
  const isAboutItems = Boolean(node.items_failed);
  return [
    about,
    node.reason && !node.items && h("p", "muted", describe(node.reason)),
    note && h("p", "muted", name(note)),
    !isAboutItems && failure(node.error),
    node.items ? itemsView(runId, step, node) : [input(node), output(node)],
  ];
}

/**
 * A task's holder need not be an agent, so it gets no link. A released task still has the name of its last one.
 * @param {string} member
 * @param {Step} step
 */
function worker(member, { isTask, started }) {
  if (!isTask) return ["on ", agentLink(member)];
  return started !== undefined && ["by ", name(member)];
}

/** @param {RunNode} node */
function input({ input, input_sources = {} }) {
  if (input == null) return null;
  const sources = Object.entries(input_sources)
    .sort()
    .map(([field, source]) => h("li", {}, h("code", {}, escapeInvisible(field)), ` from ${escapeInvisible(source)}`));
  return [titledJson("Input", input), h("ul", "sources", sources)];
}

/** @param {RunNode} node */
function output({ state, output }) {
  return state === "SUCCEEDED" && titledJson("Output", output);
}
