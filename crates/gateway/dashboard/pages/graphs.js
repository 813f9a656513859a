// The team's saved graphs.

import { h } from "../dom.js";
import { getPages, path } from "../hub.js";
import { live } from "../live.js";
import { badge, empty, facts, heading, name, whenRead } from "../parts.js";
import { linkRow, rowList } from "../rows.js";
import { time } from "../time.js";

/** @import { SavedGraph } from "../api.js" */

export function graphsPage() {
  const reading = live("graphs", ["graphs"], { read: (signal) => getPages("graphs", "graphs", signal) });
  const advice = "A saved graph can be started by its name, called as a skill, and run on a schedule.";
  const none = empty("No saved graphs", advice, "reach graphs apply graph.yaml");
  return [heading({ title: "Graphs" }), whenRead(reading, ({ graphs }) => rowList("graphs", graphs, graphRow, none))];
}

/** @param {SavedGraph} graph */
export function scheduleBadge({ schedule, paused }) {
  return schedule && badge(paused ? "paused" : "scheduled");
}

/** @param {SavedGraph} graph */
function graphRow(graph) {
  const { graph_name, description, version, schedule, paused, next_times } = graph;
  const [next] = paused ? [] : next_times;
  const main = [
    h("strong", {}, name(graph_name)),
    description && h("p", "line", description),
    facts(`version ${version}`, schedule && h("code", {}, schedule.cron), next && ["next ", time(next)]),
  ];
  return linkRow(path`#/graphs/${graph_name}`, main, scheduleBadge(graph));
}
