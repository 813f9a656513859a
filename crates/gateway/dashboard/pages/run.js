// One run, live: its graph, its timeline, and the node that is chosen.

import { action } from "../action.js";
import { addressWith, replaceAddress } from "../address.js";
import { cancelControls } from "../cancel.js";
import { actionButton, actionForm } from "../clicks.js";
import { h } from "../dom.js";
import { path, post } from "../hub.js";
import { mayChange } from "../identity.js";
import { json } from "../json-view.js";
import { live } from "../live.js";
import {
  badge,
  counted,
  empty,
  facts,
  failure,
  heading,
  inWords,
  labelChips,
  link,
  maker,
  name,
  pageOf,
  section,
  usageInWords,
  withCode,
} from "../parts.js";
import { requestsOfTrace } from "../request/list.js";
import { runName } from "../rows.js";
import { childRuns } from "../run/children.js";
import { countFailedItems, hasFailed, readCourse } from "../run/course.js";
import { ganttView, LEGEND } from "../run/gantt.js";
import { graphView } from "../run/graph.js";
import { nodeView } from "../run/node.js";
import { SchemaForm } from "../schema-form.js";
import { keep } from "../state.js";
import { duration, time } from "../time.js";

/** @import { JsonText, Place } from "../api.js" */
/** @import { Reading } from "../live.js" */
/** @import { Course, Step } from "../run/course.js" */

const NAMED_FAILURES = 5;

/** @param {Place} place */
export function runPage({ id, query }) {
  /** @type {Reading<Course>} */
  const reading = live(`course ${id}`, ["runs"], {
    read: (signal, last) => readCourse(id, last, signal),
    isFinal: (course) => course.run.state === "SUCCEEDED",
  });
  return pageOf("Run", reading, (course) => {
    const { run, steps } = course;
    const { chosen, choose } = choice(course, query);
    const step = steps[chosen];
    const sending = action(`run ${id}`, `${course.state} ${course.generation}`);
    /** @type {Send} */
    const send = (verb, readBody) =>
      sending.run(async () => {
        await post(path`runs/${id}/${verb}`, readBody(), { silenceMs: 15_000 });
        reading.refresh();
      });
    const mayCancel = mayChange(run) && course.state === "RUNNING";
    const cancel = () => send("cancel", () => ({}));
    const cancellation = mayCancel ? cancelControls(id, cancelWords(course), cancel) : undefined;
    const button = cancellation?.button ?? (mayChange(run) && retryButton(course, send));
    const controls = h("div", { class: "buttons", ...sending.props }, button);
    const views = [
      steps.length > 0 && section("Graph", null, graphView(course, chosen, choose)),
      steps.length > 0 && section("Timeline", LEGEND, ganttView(course, chosen, choose)),
      steps.length === 0 && empty("No nodes yet", "This run is open, and waits for its first nodes."),
      course.hasChildRuns && childRuns(run.trace_id, id),
      run.output !== null && section("Result", null, h("div", "panel", json(run.output))),
    ];
    const node = step
      ? nodeView(course, step, () => choose(-1))
      : empty("No node chosen", "Choose one in the graph or the timeline to see its input and output.");
    return [
      heading({ title: name(runName(run)), beside: badge(course.state), about: about(course), controls }),
      cancellation?.question,
      sending.errorView(),
      banner(course, choose),
      mayChange(run) && needsBudget(course) && h("div", sending.props, budgetForm(course, send)),
      requestsOfTrace(run.trace_id),
      h("div", `columns run steady ${step ? "has-node" : ""}`, h("div", {}, views), section("Node", null, node)),
    ];
  });
}

/** @typedef {(verb: string, readBody: () => object | string) => unknown} Send */

/**
 * The node that the address names. Until the user has chosen, it is the first one that has failed. That one stays
 * chosen through a retry, until another node fails in its place.
 * @param {Course} course
 * @param {URLSearchParams} query
 */
function choice({ run, steps, places }, query) {
  const state = keep(`choice ${run.run_id}`, () => ({ byDefault: -1, wasClosed: false }));
  const firstFailed = steps.findIndex(hasFailed);
  const shown = steps[state.byDefault];
  if (firstFailed >= 0 && !(shown && hasFailed(shown))) state.byDefault = firstFailed;
  const choose = (/** @type {number} */ at) => {
    state.wasClosed = at < 0;
    replaceAddress(addressWith({ node: steps[at]?.id ?? "" }));
  };
  return { chosen: places.get(query.get("node") ?? "") ?? (state.wasClosed ? -1 : state.byDefault), choose };
}

/** @param {Course} course */
function about({ run, steps, length, generation }) {
  const succeeded = steps.filter((step) => step.state === "SUCCEEDED").length;
  const version = path`#/graphs/${run.graph_name}?version=${run.graph_version}`;
  return [
    facts(
      `${succeeded.toLocaleString()} of ${counted(steps.length, "node")} succeeded`,
      h("span", "ticking", `ran for ${duration(length)}`),
      generation > 0 && (generation === 1 ? "retried once" : `retried ${generation} times`),
      ["by ", maker(run.from)],
      time(run.created_at),
      ...usageInWords(run),
    ),
    facts(
      h("code", {}, run.run_id),
      link(path`#/traces/${run.trace_id}`, "trace"),
      link(path`#/calls?from=${`run:${run.run_id}`}`, "calls"),
      run.graph_version > 0 && link(version, `version ${run.graph_version}`),
      run.parent_call && link(path`#/calls/${run.parent_call}`, "parent call"),
      run.board && link(path`#/tasks?board=${run.run_id}`, "tasks"),
      Object.keys(run.labels).length > 0 && labelChips(run.labels),
    ),
  ];
}

/**
 * Why the run did not succeed, with a way to each node at fault.
 * @param {Course} course
 * @param {(at: number) => void} choose
 */
function banner({ error, steps, places }, choose) {
  const failed = steps.filter(hasFailed);
  if (!error || failed.length === 0 || error.code === "CANCELLED") return failure(error);
  const line = (/** @type {Step} */ step) => {
    const click = () => choose(places.get(step.id) ?? -1);
    return h("li", { key: step.id }, h("button", { class: "link", click }, name(step.id)), " ", cause(step));
  };
  return h(
    "div",
    "failure",
    h("p", {}, h("code", "code", error.code), ` ${counted(failed.length, "node")} failed${knockOn(steps)}.`),
    h("ul", "causes", failed.slice(0, NAMED_FAILURES).map(line)),
    failed.length > NAMED_FAILURES && h("p", {}, `The timeline has ${failed.length - NAMED_FAILURES} more.`),
  );
}

/**
 * What became of the other nodes that did not succeed, as in ", 2 were skipped".
 * @param {Step[]} steps
 */
function knockOn(steps) {
  const parts = ["SKIPPED", "CANCELLED"].map((state) => {
    const count = steps.filter((step) => step.state === state).length;
    return count > 0 ? `, ${count.toLocaleString()} ${count === 1 ? "was" : "were"} ${inWords(state)}` : "";
  });
  return parts.join("");
}

/** @param {Step} step */
function cause(step) {
  const { state, error, itemCount } = step;
  const failed = countFailedItems(step);
  if (failed > 0) return `failed for ${failed.toLocaleString()} of ${counted(itemCount, "item")}`;
  const [firstLine = ""] = (error?.message ?? "").split("\n");
  return [`${inWords(state)}: `, withCode(firstLine)];
}

/** @param {Course} course */
function cancelWords({ run, steps }) {
  const unended = steps.filter((step) => step.ended === undefined).length;
  const left = counted(unended, run.board ? "unfinished task" : "unfinished node");
  const loss = run.board
    ? `This cancels its ${left}, even those that somebody holds. The next use of its name makes an empty board.`
    : `This stops its ${left}, and withdraws its requests. What has succeeded is kept for a retry.`;
  return { label: "Cancel run", title: run.board ? "Cancel the whole board?" : "Cancel this run?", loss };
}

/**
 * @param {Course} course
 * @param {Send} send
 */
function retryButton(course, send) {
  if (course.state === "RUNNING" || course.state === "SUCCEEDED") return null;
  return actionButton("Retry", needsBudget(course) ? "" : "primary", () => retry(course, send));
}

/**
 * Asks first if that may do some work twice. A fan-out has the error of such an item, unless it has tolerated that.
 * @param {Course} course
 * @param {Send} send
 * @param {() => JsonText} [readBudget]
 */
function retry({ steps }, send, readBudget) {
  const force = steps.some((step) => step.error?.code === "OUTCOME_UNKNOWN");
  if (force && !confirm("A node's outcome is unknown, so its work may be done twice. Retry anyway?")) return;
  send("retry", () => (readBudget ? `{"force": ${force}, "budget": ${readBudget()}}` : { force }));
}

/** @param {Course} course */
function needsBudget({ state, error, steps, run }) {
  // The run's own error is only that of the first node to fail.
  const errors = [error, ...steps.map((step) => step.error)];
  return state !== "RUNNING" && run.budget !== null && errors.some((each) => each?.code === "BUDGET_EXCEEDED");
}

/**
 * @param {Course} course
 * @param {Send} send
 */
function budgetForm(course, send) {
  const { run } = course;
  const fields = keep(`budget ${run.run_id} ${run.budget}`, () => new SchemaForm(null, run.budget, "edit"));
  return actionForm(
    { class: "panel", "aria-label": "Budget" },
    (form) => retry(course, send, () => fields.read(form)),
    h("h2", {}, "Its budget is spent"),
    fields.view("Budget, as JSON"),
    h("div", "buttons", actionButton("Retry with this budget", "primary")),
  );
}
