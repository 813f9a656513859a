// The team's saved graphs.

import { h } from "../dom.js";
import { get, getPages, path } from "../hub.js";
import { live } from "../live.js";
import { badge, empty, facts, heading, inWords, name, tone, whenRead } from "../parts.js";
import { linkRow, rowList } from "../rows.js";
import { time } from "../time.js";

/** @import { Run, SavedGraph } from "../api.js" */

/** Each graph's last run takes a request, so only so many are read, and not at every change of a busy hub. */
const GRAPHS_WITH_LAST_RUN = 50;
const PAUSE_MS = 5000;

export function graphsPage() {
  const reading = live("graphs", ["graphs"], { read: (signal) => getPages("graphs", "graphs", signal) });
  const advice = "A saved graph can be started by its name, called as a skill, and run on a schedule.";
  const none = empty("No saved graphs", advice, "reach graphs apply graph.yaml");
  const list = (/** @type {{graphs: SavedGraph[]}} */ { graphs }) => {
    const names = graphs.slice(0, GRAPHS_WITH_LAST_RUN).map((graph) => graph.graph_name);
    const read = (/** @type {AbortSignal} */ signal) => readLastRuns(names, signal);
    const lastRuns = live("last runs", ["runs"], { read, version: names.join(" "), pauseMs: PAUSE_MS }).value;
    return rowList("graphs", graphs, (graph) => graphRow(graph, lastRuns?.get(graph.graph_name)), none);
  };
  return [heading({ title: "Graphs" }), whenRead(reading, list)];
}

/**
 * @param {string[]} names
 * @param {AbortSignal} signal
 */
async function readLastRuns(names, signal) {
  /** @type {Map<string, Run | undefined>} */
  const found = new Map();
  for (const graphName of names) {
    const { runs } = await get(path`runs?graph_name=${graphName}&page_size=1`, signal);
    found.set(graphName, runs[0]);
  }
  return found;
}

/** @param {Run} run */
function lastRunFact({ state, created_at }) {
  return h("span", tone(state) === "bad" ? "error" : {}, `last run ${inWords(state)}, `, time(created_at));
}

/** @param {SavedGraph} graph */
export function scheduleBadge({ schedule, paused }) {
  return schedule && badge(paused ? "paused" : "scheduled");
}

/**
 * @param {SavedGraph} graph
 * @param {Run | undefined} lastRun
 */
function graphRow(graph, lastRun) {
  const { graph_name, description, version, schedule, paused, next_times } = graph;
  const [next] = paused ? [] : next_times;
  const main = [
    h("strong", {}, name(graph_name)),
    description && h("p", "line", description),
    facts(
      `version ${version}`,
      schedule && h("code", {}, schedule.cron),
      next && ["next ", time(next)],
      lastRun && lastRunFact(lastRun),
    ),
  ];
  return linkRow(path`#/graphs/${graph_name}`, main, scheduleBadge(graph));
}
