// One saved graph: its runs, its schedule, its versions, and a form that starts it.

import { action } from "../action.js";
import { addressWith } from "../address.js";
import { actionButton, actionForm } from "../clicks.js";
import { h } from "../dom.js";
import { path, post, randomKey } from "../hub.js";
import { isOperator, mayWork } from "../identity.js";
import { json, prose } from "../json-view.js";
import { isJson } from "../json.js";
import { live } from "../live.js";
import { describe, empty, facts, heading, link, name, pageOf, section, whenRead } from "../parts.js";
import { rowList, runRow } from "../rows.js";
import { SchemaForm } from "../schema-form.js";
import { keep } from "../state.js";
import { time } from "../time.js";
import { scheduleBadge } from "./graphs.js";

/** @import { Place, SavedGraph } from "../api.js" */
/** @import { Reading } from "../live.js" */

/** @param {Place} place */
export function graphPage({ id, query }) {
  /** @type {Reading<SavedGraph>} */
  const reading = live(path`graphs/${id}`, ["graphs"]);
  const runs = recentRuns(id);
  return pageOf("Graph", reading, (graph) => {
    const shownVersion = Number(query.get("version")) || graph.version;
    const pausing = action(`pause ${id}`, graph.paused);
    const toggle = () =>
      pausing.run(async () => {
        await post(path`graphs/${id}/${graph.paused ? "resume" : "pause"}`, {});
        reading.refresh();
      });
    const mayPause = graph.schedule && isOperator();
    const button = mayPause && actionButton(graph.paused ? "Resume schedule" : "Pause schedule", "", toggle);
    const controls = h("div", { class: "buttons", ...pausing.props }, button);
    const about = [
      graph.description && h("p", {}, name(graph.description)),
      facts(`version ${graph.version}`, ["saved by ", name(graph.saved_by)], time(graph.saved_at)),
    ];
    const main = [runs, documentView(graph, shownVersion)];
    const side = [mayWork() && startForm(graph), scheduleView(graph), skipsView(graph), versions(graph, shownVersion)];
    return [
      heading({ title: name(id), beside: scheduleBadge(graph), about, controls }),
      pausing.errorView(),
      h("div", "columns", h("div", {}, main), h("div", {}, side)),
    ];
  });
}

/** @param {string} graphName */
function recentRuns(graphName) {
  const route = path`runs?page_size=5&graph_name=${graphName}`;
  const none = empty("No runs", "Its runs appear here, whoever starts them.");
  const list = whenRead(live(route, ["runs"]), ({ runs }) => rowList(route, runs, runRow, none));
  return section("Recent runs", link(path`#/runs?graph=${graphName}`, "All its runs"), list);
}

/**
 * @param {SavedGraph} latest
 * @param {number} version
 */
function documentView(latest, version) {
  const text = (/** @type {SavedGraph} */ graph) =>
    h(
      "div",
      "panel document",
      isOneLineOfJson(graph.document) ? json(graph.document) : prose(graph.document, "source"),
    );
  const route = path`graphs/${latest.graph_name}?version=${version}`;
  const shown = version === latest.version ? text(latest) : whenRead(live(route, []), text);
  return section("Text", h("span", "muted", `version ${version}`), shown);
}

/**
 * A program saves a graph in this form, which is hard to read as it is.
 * @param {string} text
 */
function isOneLineOfJson(text) {
  return !text.trim().includes("\n") && isJson(text);
}

/** @param {SavedGraph} graph */
function startForm({ graph_name, input_schema }) {
  const starting = action(`start ${graph_name}`);
  const fields = keep(`input ${graph_name} ${input_schema}`, () => new SchemaForm(input_schema, null, "input"));
  // The key lasts until the input changes, so a second try after a lost answer does not start a second run.
  const draft = keep(`start ${graph_name}`, (signal) => ({ key: randomKey(), signal }));
  const start = (/** @type {HTMLFormElement} */ form) =>
    starting.run(async () => {
      const body = `{"input": ${fields.read(form)}, "idempotency_key": "${draft.key}"}`;
      const run = await post(path`graphs/${graph_name}/runs`, body);
      if (!draft.signal.aborted) location.hash = path`#/runs/${run.run_id}`;
    });
  const input = () => {
    draft.key = randomKey();
  };
  const form = actionForm(
    // With every field empty, the graph's own input stands in for those that are required.
    { class: "panel", novalidate: true, input, ...starting.props },
    start,
    fields.view("Input, as JSON"),
    h("p", "hint", "If all is left empty, the run gets the graph's own input."),
    h("div", "buttons", actionButton("Start run", "primary")),
    starting.errorView(),
  );
  return section("Run it", null, form);
}

/** @param {SavedGraph} graph */
function scheduleView({ schedule, paused, next_times }) {
  if (!schedule) return null;
  const seconds = schedule.cron.trim().split(/\s+/).length > 5;
  const overlap = schedule.overlap === "allow" ? "runs may overlap" : "no overlap";
  const times = next_times.map((at) => h("li", {}, time(at, { seconds })));
  const next = paused ? h("p", "muted", "It is paused, so no run starts by itself.") : h("ul", {}, times);
  const rule = facts(h("code", {}, schedule.cron), schedule.timezone || "UTC", overlap);
  return section("Next times", h("span", "hint", "in your time zone"), h("div", "panel", rule, next));
}

/** @param {SavedGraph} graph */
function skipsView({ skips }) {
  if (skips.length === 0) return null;
  const rows = skips.map(({ first_time, last_time, reason }) => {
    const until = last_time !== first_time && [" to ", time(last_time, { seconds: true })];
    const when = h("p", {}, time(first_time, { seconds: true }), until);
    return h("div", { key: first_time, class: "row" }, h("div", {}, when, h("p", "facts", describe(reason))));
  });
  return section("Skipped times", null, h("div", "list", rows));
}

/**
 * @param {SavedGraph} graph
 * @param {number} shown
 */
function versions(graph, shown) {
  const rows = graph.versions.map(({ version, saved_by, saved_at }) => {
    const href = addressWith({ version: String(version) });
    const props = { key: version, class: "row", href, "aria-current": version === shown && "true" };
    return h("a", props, h("strong", {}, `Version ${version}`), facts(name(saved_by), time(saved_at)));
  });
  return section("Versions", null, h("div", "list versions", rows));
}
