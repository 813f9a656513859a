// The runs, calls and requests of a trace, as a tree.

import { addressWith, replaceAddress } from "../address.js";
import { steady } from "../clicks.js";
import { h } from "../dom.js";
import { path, withQuery } from "../hub.js";
import { growing } from "../lists.js";
import { live } from "../live.js";
import { agentLink, badge, bar, counted, empty, facts, heading, link, maker, name, tone, whenRead } from "../parts.js";
import { errorLine, nodeOfCall } from "../rows.js";
import { withDescendants } from "../run/children.js";
import { keep } from "../state.js";
import { duration, endOf } from "../time.js";

/** @import { Place, RunNode, Span, Trace } from "../api.js" */
/** @typedef {{span: Span, depth: number}} Row */
/** @typedef {{began: number, whole: number}} Extent */

const ROWS_AT_FIRST = 200;
const PAUSE_MS = 1000;
/** So many ended runs are searched for calls that have expired, each by so many of its nodes. */
const CHECKED_RUNS = 10;
const CHECKED_NODES = 200;

/** @param {Place} place */
export function tracePage({ id, query }) {
  const onlyFailed = query.has("failed");
  const route = withQuery(path`traces/${id}`, { failed: onlyFailed });
  const reading = live(route, ["runs", "calls", "requests"], { pauseMs: PAUSE_MS });
  /** @type {Trace | undefined} */
  const trace = reading.value && steady(route, reading.value);
  const all = trace?.spans.flatMap(withDescendants) ?? [];
  openAsker(all, query.get("asker_of"));
  const extent = extentOf(all);
  const about = facts(
    h("code", {}, id),
    all.length > 0 && h("span", "ticking", duration(extent.whole)),
    trace?.truncated && "only the first 10,000 parts are shown",
  );
  const filter = (/** @type {string} */ label, /** @type {boolean} */ failed) =>
    h(
      "a",
      { href: addressWith({ failed: failed ? "1" : "" }), "aria-current": failed === onlyFailed && "true" },
      label,
    );
  const controls = h("nav", { class: "filters", "aria-label": "Filter" }, filter("all", false), filter("failed", true));
  const isWhole = !onlyFailed && !trace?.truncated;
  const checked = isWhole ? all.filter((span) => span.kind === "run" && span.finished_at).slice(0, CHECKED_RUNS) : [];
  const none = empty("Nothing has failed", "No run or call of this trace has an error.");
  return [
    heading({ title: "Trace", about, controls }),
    whenRead(reading, () => (trace?.spans.length ? tree(route, trace.spans, extent, checked) : none)),
  ];
}

/**
 * Goes on to the call that has made a request. If the hub no longer has that call, the trace stays.
 * @param {Span[]} spans
 * @param {string | null} requestId
 */
function openAsker(spans, requestId) {
  if (!requestId) return;
  const asker = spans.find((span) => span.kind === "call" && span.children.some((child) => child.id === requestId));
  if (asker) replaceAddress(path`#/calls/${asker.id}`);
}

/** @param {Span[]} spans */
function extentOf(spans) {
  const began = spans.reduce((first, span) => Math.min(first, Date.parse(span.started_at)), Infinity);
  const end = spans.reduce((last, span) => Math.max(last, endOf(span.finished_at)), -Infinity);
  return { began, whole: Math.max(1, end - began) };
}

/**
 * @param {string} key
 * @param {Span[]} roots
 * @param {Extent} extent
 * @param {Span[]} checked
 */
function tree(key, roots, extent, checked) {
  const folded = keep(`folded ${key}`, () => /** @type {Set<string>} */ (new Set()));
  const { limit, moreButton } = growing(key, ROWS_AT_FIRST);
  /** @type {(span: Span, depth: number) => Row[]} */
  const rowsOf = (span, depth) => {
    const children = folded.has(span.id) ? [] : span.children;
    return [{ span, depth }, ...children.flatMap((child) => rowsOf(child, depth + 1))];
  };
  const rows = roots.flatMap((root) => rowsOf(root, 0));
  const shown = rows.slice(0, limit).map((row) => rowView(row, extent, folded, checked.includes(row.span)));
  return h("div", "list steady", h("ul", "tree", shown), rows.length > limit && moreButton);
}

/**
 * @param {Row} row
 * @param {Extent} extent
 * @param {Set<string>} folded
 * @param {boolean} isChecked
 */
function rowView({ span, depth }, { began, whole }, folded, isChecked) {
  const from = Date.parse(span.started_at) - began;
  const to = endOf(span.finished_at) - began;
  const title = span.name || span.kind;
  const click = () => folded.delete(span.id) || folded.add(span.id);
  const fold = {
    class: "fold",
    "aria-label": `Parts of ${title}`,
    "aria-expanded": String(!folded.has(span.id)),
    click,
  };
  const expired = isChecked ? expiredCalls(span) : 0;
  const what = [
    h("a", { class: "title", href: path`#/${`${span.kind}s`}/${span.id}` }, name(title)),
    aboutSpan(span),
    errorLine(span.error),
    expired > 0 && h("p", "warning", `The hub no longer keeps ${counted(expired, "call")} of this run.`),
  ];
  const style = { "--depth": String(depth) };
  return h(
    "li",
    { key: `${span.kind} ${span.id}` },
    h("div", { class: "what", style }, span.children.length > 0 && h("button", fold), h("div", {}, what)),
    h("span", "track", bar(tone(span.state), from, to, whole)),
    h("span", "muted took", duration(to - from)),
    h("span", "state", badge(span.state)),
  );
}

/** @param {Span} span */
function aboutSpan({ kind, id, from, to, attempts }) {
  const job = nodeOfCall(id, from);
  return facts(
    kind,
    job && link(path`#/runs/${job.runId}?node=${job.node}`, "node ", name(job.node)),
    job?.item,
    job?.retry,
    to && (kind === "call" ? ["on ", agentLink(to)] : ["to ", name(to)]),
    !to && !job && from && ["by ", maker(from)],
    attempts > 1 && counted(attempts, "attempt"),
  );
}

/**
 * How many calls a run's nodes have made that the trace lacks. Calls expire sooner than runs.
 * @param {Span} run
 */
function expiredCalls(run) {
  const route = path`runs/${run.id}?page_size=${CHECKED_NODES}`;
  /** @type {RunNode[]} */
  const nodes = live(route, [], { version: run.finished_at }).value?.nodes ?? [];
  const called = nodes.filter((node) => node.intent && node.attempts);
  const made = called.reduce((sum, node) => sum + Math.min(node.items_ended || 1, node.attempts ?? 0), 0);
  return made - run.children.filter((child) => child.kind === "call").length;
}
