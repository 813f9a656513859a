// The team's runs, newest first.

import { h } from "../dom.js";
import { withQuery } from "../hub.js";
import { filters, LABELS, pager, pageToken, searchedLabels, searchForm, SINCE } from "../lists.js";
import { live } from "../live.js";
import { empty, heading, whenRead } from "../parts.js";
import { rowList, runRow } from "../rows.js";

export const NO_RUNS = empty("No runs yet", "Submit a graph, and watch it here.", "reach run graph.yaml");

/** @param {import("../api.js").Place} place */
export function runsPage({ query }) {
  const route = withQuery("runs", {
    page_size: 50,
    page_token: pageToken(),
    state: query.get("state"),
    graph_name: query.get("graph"),
    label: searchedLabels(),
    since: query.get("since"),
  });
  const none = query.size > 0 ? empty("No such runs", "Try fewer filters, or a longer time.") : NO_RUNS;
  return [
    heading({
      title: "Runs",
      controls: filters("state", ["RUNNING", "SUCCEEDED", "FAILED", "TIMED_OUT", "CANCELLED"]),
    }),
    searchForm([{ name: "graph", label: "Graph" }, LABELS, SINCE, { name: "id", label: "Run id" }]),
    h(
      "div",
      "results",
      whenRead(live(route, ["runs"]), (page) => [rowList(route, page.runs, runRow, none), pager(page.next_page_token)]),
    ),
  ];
}
