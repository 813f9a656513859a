// The runs that a run or a call has begun, by calling saved graphs.

import { h } from "../dom.js";
import { path } from "../hub.js";
import { growing } from "../lists.js";
import { live } from "../live.js";
import { badge, facts, name, section } from "../parts.js";
import { linkRow, rowList, runName, shortId } from "../rows.js";
import { time } from "../time.js";

/** @import { Span, Trace } from "../api.js" */

const RUNS_AT_FIRST = 10;
const PAUSE_MS = 1000;

/**
 * @param {string} traceId
 * @param {string} parentId A run's id, or a call's key.
 */
export function childRuns(traceId, parentId) {
  /** @type {Trace | undefined} */
  const trace = live(path`traces/${traceId}`, ["runs"], { pauseMs: PAUSE_MS }).value;
  const parent = trace?.spans.flatMap(withDescendants).find((span) => span.id === parentId);
  const runs = parent?.children.flatMap(nearestRuns) ?? [];
  if (runs.length === 0) return null;
  runs.sort((a, b) => Number(Boolean(b.error)) - Number(Boolean(a.error)));
  const { limit, moreButton } = growing(`children ${parentId}`, RUNS_AT_FIRST);
  const list = rowList(`children ${parentId} ${limit}`, runs.slice(0, limit), childRow, null);
  return section("Child runs", null, list, runs.length > limit && moreButton);
}

/**
 * @param {Span} span
 * @returns {Span[]}
 */
export function withDescendants(span) {
  return [span, ...span.children.flatMap(withDescendants)];
}

/**
 * @param {Span} span
 * @returns {Span[]}
 */
function nearestRuns(span) {
  return span.kind === "run" ? [span] : span.children.flatMap(nearestRuns);
}

/** @param {Span} run */
function childRow({ id, name: graph_name, state, started_at }) {
  const about = facts(shortId(id), time(started_at));
  return linkRow(path`#/runs/${id}`, [h("strong", {}, name(runName({ graph_name }))), about], badge(state));
}
