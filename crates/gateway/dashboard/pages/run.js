// One run, live: its graph, its timeline, and the node that is chosen.

import { actionButton, isAimedAt } from "../clicks.js";
import { h, show } from "../dom.js";
import { events, get, getAll, path, post } from "../hub.js";
import { notify, repeat } from "../live.js";
import { act, badge, counted, duration, facts, failure, section, time } from "../parts.js";
import { RequestList } from "../request/list.js";
import { Course } from "../run/course.js";
import { Gantt } from "../run/gantt.js";
import { Graph } from "../run/graph.js";
import { NodePanel } from "../run/node.js";

/** @import { Place, Run } from "../api.js" */

const FRAME_MS = 100;
const SHOWN_REQUESTS = 5;

/** @param {Place} place */
export async function run({ id, query, signal }) {
  /** @type {Run} */
  const first = await getAll(path`runs/${id}`, "nodes", signal);
  const course = new Course(first);
  const choose = (/** @type {number} */ at) => {
    course.chosen = at;
    history.replaceState(null, "", path`#/runs/${id}?node=${course.steps[at]?.id ?? ""}`);
    gantt.reveal(at);
    draw();
  };
  const [graph, gantt, panel] = [new Graph(course, choose), new Gantt(course, choose), new NodePanel(course, signal)];
  const state = h("span");
  const about = h("span");
  const addedNodes = h("span");
  const controls = h("div", "buttons");
  const outcome = h("div");
  const error = h("div");
  const requests = new RequestList();
  const asking = section("Requests", requests.updateButton, requests.element);
  asking.classList.add("asking");
  course.chosen = course.places.get(query.get("node") ?? "") ?? -1;

  let [drawnSeq, drawnState] = [-1, ""];
  function draw() {
    drawnSeq = course.seq;
    if (drawnState !== (drawnState = course.state)) {
      show(state, badge(course.state));
      show(error, failure(course.error));
      show(controls, ...buttons(course, controls, outcome));
    }
    const succeeded = course.steps.filter((step) => step.state === "SUCCEEDED").length;
    show(
      about,
      `${succeeded.toLocaleString()} of ${counted(course.steps.length, "node")} succeeded in ${duration(course.length)}`,
    );
    const critical = course.criticalPath();
    graph.draw(critical);
    gantt.draw(critical);
    panel.draw();
  }
  const ticking = setInterval(() => (course.state === "RUNNING" || drawnSeq !== course.seq) && draw(), FRAME_MS);
  signal.addEventListener("abort", () => clearInterval(ticking));

  // Opening the page anew by itself would move what the user is reading or typing in.
  const offerAddedNodes = async () => {
    const added = (await get(path`runs/${id}?page_size=1`, signal)).node_count - course.steps.length;
    if (added <= 0) return;
    const link = h("a", { href: location.hash }, `show ${counted(added, "added node")}`);
    link.addEventListener("click", () => dispatchEvent(new Event("hashchange")));
    show(addedNodes, " · ", link);
  };

  // The stream ends with the run. It is opened again and again, since anybody may retry that.
  const follow = async () => {
    // A browser has six connections to a host, so a tab that is out of view gives its own up.
    const hiding = new AbortController();
    document.addEventListener("visibilitychange", () => hiding.abort(), { signal: hiding.signal });
    try {
      const route = path`runs/${id}/events?after_seq=${course.seq}`;
      for await (const batch of events(route, AbortSignal.any([signal, hiding.signal]))) {
        batch.forEach((event) => course.apply(event));
        notify("");
        if (batch.some((event) => event.added_nodes)) await offerAddedNodes();
      }
    } catch (cause) {
      if (!hiding.signal.aborted) throw cause;
    } finally {
      hiding.abort();
    }
  };
  const findRequests = async () => {
    const asks =
      course.state === "RUNNING" &&
      (await get(path`requests?status=pending&trace_id=${first.trace_id}&page_size=${SHOWN_REQUESTS}`, signal));
    // A new card pushes down the graph, the timeline and the node.
    await requests.update(asks ? asks.requests : [], !isAimedAt(columns), signal);
  };
  void repeat(signal, follow, 0);
  void repeat(signal, findRequests, FRAME_MS);

  const title = h("div", "titled", h("h1", {}, first.graph_name || "Unnamed graph"), state);
  const trace = h("a", { href: path`#/traces/${first.trace_id}` }, "trace");
  const heading = h(
    "header",
    "heading",
    h("div", {}, title, facts(h("span", {}, about, addedNodes), `by ${first.from}`, time(first.created_at), trace)),
    controls,
  );
  const views = h("div", {}, section("Graph", null, graph.element), section("Timeline", gantt.legend, gantt.element));
  const columns = h("div", "columns", views, section("Node", null, panel.element));
  draw();
  requestAnimationFrame(() => gantt.reveal(course.chosen));
  return h("div", {}, heading, outcome, asking, error, columns);
}

/**
 * @param {Course} course
 * @param {HTMLElement} controls
 * @param {HTMLElement} outcome
 */
function buttons({ id, state, steps }, controls, outcome) {
  const send = (/** @type {string} */ verb, body = {}) =>
    act(controls, outcome, () => post(path`runs/${id}/${verb}`, body));
  if (state === "RUNNING") return [actionButton("Cancel run", "", () => send("cancel"))];
  const retry = () => {
    const force = steps.some((step) => step.errorCode === "OUTCOME_UNKNOWN");
    if (!force || confirm("A node's outcome is unknown, so its work may be done twice. Retry anyway?"))
      void send("retry", { force });
  };
  return state === "SUCCEEDED" ? [] : [actionButton("Retry", "primary", retry)];
}
