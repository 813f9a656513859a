// Lists of runs and of calls.

import { steady } from "./clicks.js";
import { h } from "./dom.js";
import { path } from "./hub.js";
import { fieldOf, valuesOf } from "./json.js";
import { badge, counted, describe, facts, labelChips, name, usageInWords, withCode } from "./parts.js";
import { duration, endOf, time } from "./time.js";

/** @import { Call, Failure, Run } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** What follows the run's id in the key of a node's call: an item, other suffixes, and the node. */
const NODE_KEY = /^(?::item-(\d+))?((?::[a-z]+(?:-\d+)?)*)\.(.+)$/s;
const SHOWN_AMOUNTS = 2;
/** Of a longer key, a row shows only the end. */
const WHOLE_KEY_CHARS = 24;

/**
 * Rows that stand still while the pointer aims at them.
 * @template T
 * @param {string} key
 * @param {T[]} latest
 * @param {(item: T) => Child} draw
 * @param {Child} none
 */
export function rowList(key, latest, draw, none) {
  const items = steady(key, latest);
  return items.length > 0 ? h("div", { key: "rows", class: "list steady" }, items.map(draw)) : none;
}

/**
 * A row that leads to a page.
 * @param {string} href
 * @param {Child} main
 * @param {Child} status
 */
export function linkRow(href, main, status) {
  return h("a", { key: href, class: "row", href }, h("div", {}, main), h("span", "status", status));
}

/** @param {{graph_name: string, board?: string}} run */
export function runName({ graph_name, board }) {
  return board ? `Board ${board}` : graph_name || "Unnamed graph";
}

/**
 * The end of a run's id, which is where those of one moment differ.
 * @param {string} runId
 */
export function shortId(runId) {
  return h("code", { title: runId }, name(`…${runId.slice(-8)}`));
}

/** @param {string} key */
function shortKey(key) {
  return key.length > WHOLE_KEY_CHARS ? shortId(key) : h("code", {}, name(key));
}

/**
 * The first amounts, and how many more there are.
 * @param {Run | Call} work
 */
function briefUsage(work) {
  const all = usageInWords(work);
  const rest = all.slice(SHOWN_AMOUNTS);
  return [
    ...all.slice(0, SHOWN_AMOUNTS),
    rest.length > 0 && h("span", { title: rest.join(", ") }, `+${rest.length} more`),
  ];
}

/** @param {Run} run */
export function runRow(run) {
  const about = facts(
    shortId(run.run_id),
    counted(run.node_count, "node"),
    run.scheduled_for ? "scheduled" : madeBy(run),
    run.parent_call && "child run",
    time(run.created_at),
    ...briefUsage(run),
  );
  const main = [
    h("p", "named", h("strong", {}, name(runName(run))), labelChips(run.labels)),
    about,
    errorLine(run.error),
  ];
  return linkRow(path`#/runs/${run.run_id}`, main, badge(run.state));
}

/** @param {Call} call */
export function callRow(call) {
  const job = nodeOfCall(call.idempotency_key, call.from);
  const about = facts(
    job ? shortId(job.runId) : shortKey(call.idempotency_key),
    call.agent_id && ["on ", name(call.agent_id)],
    job ? ["node ", name(job.node)] : madeBy(call),
    job?.item,
    job?.retry,
    call.attempts > 1 && counted(call.attempts, "attempt"),
    call.created_at && time(call.created_at),
    callDuration(call),
    ...briefUsage(call),
  );
  const note = call.finished_at ? "" : call.reason || call.progress?.note;
  const main = [
    h("p", "named", h("strong", {}, name(call.skill || "Not routed")), labelChips(call.labels)),
    about,
    note && h("p", "line muted", describe(note)),
    errorLine(call.error),
  ];
  return linkRow(path`#/calls/${call.idempotency_key}`, main, badge(call.state));
}

/** @param {Call} call */
export function callDuration({ created_at, finished_at }) {
  return created_at && duration(endOf(finished_at) - Date.parse(created_at));
}

/** @param {Run | Call} work */
function madeBy({ from }) {
  return from.startsWith("run:") ? "by a run" : from && ["by ", name(from)];
}

/**
 * The node and the item that a call is for, if the hub has made its key.
 * @param {string} key
 * @param {string} from
 */
export function nodeOfCall(key, from) {
  const runId = from.startsWith("run:") ? from.slice("run:".length) : "";
  const [, index, suffixes = "", node] =
    (runId && key.startsWith(runId) && NODE_KEY.exec(key.slice(runId.length))) || [];
  const retry = /retry-\d+/.exec(suffixes)?.[0].replace("-", " ");
  return node ? { runId, node, retry, item: index && `item ${Number(index) + 1}` } : undefined;
}

/**
 * An error in one line. That of a run names its nodes at fault, and leaves the rest to its page.
 * @param {Failure | null | undefined} error
 */
export function errorLine(error) {
  if (!error || error.code === "CANCELLED") return null;
  const nodes = valuesOf(fieldOf(error.details, "nodes") ?? "[]").map((node) => String(JSON.parse(node)));
  const [firstLine = ""] = error.message.slice(0, 300).split("\n");
  const text = nodes.length > 0 ? ["in ", name(nodes.slice(0, 10).join(", "))] : withCode(firstLine);
  return h("p", "line error", h("code", {}, error.code), " ", text);
}
