// The items of a fan-out, with the failed ones first.

import { steady } from "../clicks.js";
import { h } from "../dom.js";
import { getPages, path } from "../hub.js";
import { preview } from "../json-view.js";
import { growing } from "../lists.js";
import { live } from "../live.js";
import { badge, counted, describe, disclosure, facts, failure, inWords, link, titledJson, whenRead } from "../parts.js";
import { FAILED, hasFailed } from "./course.js";

/** @import { Call, RunItem, RunNode } from "../api.js" */
/** @import { Job, Step } from "./course.js" */

const ITEMS_AT_FIRST = 20;
/** So many failed items are open at first. */
const OPEN_ITEMS = 3;

/**
 * The call of a node or an item, if the hub has it.
 * @param {string} runId
 * @param {RunNode} node
 * @param {Job | undefined} job
 * @returns {Call | undefined}
 */
export function callOf(runId, node, job) {
  if (job?.keySuffix === undefined) return undefined;
  const key = node.idempotency_key ? node.idempotency_key + job.keySuffix : `${runId}${job.keySuffix}.${node.id}`;
  const route = path`calls/${key}`;
  return live(route, job.state === "RUNNING" ? ["calls"] : [], { version: job.state }).value;
}

/**
 * @param {string} runId
 * @param {Step} step
 * @param {RunNode} node
 */
export function itemsView(runId, step, node) {
  const route = path`runs/${runId}/nodes/${step.id}/items`;
  const { limit, moreButton } = growing(route, ITEMS_AT_FIRST);
  const read = (/** @type {AbortSignal} */ signal) => readItems(route, step, limit, signal);
  const reading = live(route, [], { read, version: `${step.seq} ${limit}` });
  const list = (/** @type {RunItem[]} */ latest) => {
    // More items, which the user has asked for, come at once.
    const items = steady(`${route} ${latest.length}`, latest);
    const rows = items.map((item, place) => itemRow(runId, step, node, item, hasFailed(item) && place < OPEN_ITEMS));
    return h("div", "list items", rows, items.length < step.itemCount && moreButton);
  };
  return [h("h3", {}, tally(step, node.items ?? 0)), whenRead(reading, list)];
}

/**
 * How many items are in each state, as in "300 items: 3 failed, 297 succeeded".
 * @param {Step} step
 * @param {number} count
 */
function tally({ items }, count) {
  const states = [...items.values()].map((item) => item.state);
  const parts = [...FAILED, "CANCELLED", "RUNNING", "SUCCEEDED"].flatMap((state) => {
    const found = states.filter((other) => other === state).length;
    return found > 0 ? `${found.toLocaleString()} ${inWords(state)}` : [];
  });
  return [counted(count, "item"), parts.join(", ")].filter(Boolean).join(": ");
}

/**
 * @param {string} route
 * @param {Step} step
 * @param {number} limit
 * @param {AbortSignal} signal
 */
async function readItems(route, step, limit, signal) {
  const jobs = [...step.items.values()];
  const failures = FAILED.filter((state) => jobs.some((job) => job.state === state));
  const routes = [...failures.map((state) => `${route}?state=${state}`), route];
  const pages = await Promise.all(routes.map((each) => getPages(each, "items", signal, limit)));
  /** @type {RunItem[]} */
  const items = pages.flatMap((page) => page.items);
  return [...new Map(items.map((item) => [item.index, item])).values()].slice(0, limit);
}

/**
 * @param {string} runId
 * @param {Step} step
 * @param {RunNode} node
 * @param {RunItem} item
 * @param {boolean} startsOpen
 */
function itemRow(runId, step, node, item, startsOpen) {
  const summary = [h("strong", {}, `Item ${item.index + 1}`), preview(item.item), badge(item.state)];
  return disclosure({ key: `${runId} ${step.id} ${item.index}`, summary, startsOpen }, () => {
    const call = callOf(runId, node, step.items.get(item.index));
    return [
      facts(
        `index ${item.index}`,
        item.attempts > 0 && counted(item.attempts, "attempt"),
        call && link(path`#/calls/${call.idempotency_key}`, "call"),
      ),
      item.reason && h("p", "muted", describe(item.reason)),
      failure(item.error),
      item.input !== null && titledJson("Input", item.input),
      item.state === "SUCCEEDED" && titledJson("Output", item.output),
    ];
  });
}
