// A board's tasks, by state, with who has what.

import { action } from "../action.js";
import { actionButton, steady } from "../clicks.js";
import { h } from "../dom.js";
import { getPages, path, post } from "../hub.js";
import { isOperator } from "../identity.js";
import { fieldOf } from "../json.js";
import { growing, searchForm } from "../lists.js";
import { live } from "../live.js";
import { badge, counted, describe, empty, facts, heading, inWords, link, name, section, whenRead } from "../parts.js";
import { time } from "../time.js";

/** @import { Place, Run, Task } from "../api.js" */
/** @typedef {{tasks: Task[], run_id: string, closed_run_ids: string[], next_page_token: string}} Board */

const COLUMNS = [
  { title: "Blocked", states: ["PENDING"] },
  { title: "Ready", states: ["READY"] },
  { title: "In progress", states: ["RUNNING"] },
  { title: "Done", states: ["SUCCEEDED"] },
  { title: "Not done", states: ["FAILED", "TIMED_OUT", "SKIPPED", "CANCELLED"] },
];
const MAX_TASKS = 5000;
const CARDS_AT_FIRST = 30;
const SEARCHED_RUNS = 200;

/** @type {WeakSet<Task>} Those that the user has released. Each reading makes new objects, which are not in it. */
const released = new WeakSet();

/** @param {Place} place */
export function tasksPage({ query }) {
  const board = query.get("board") ?? "main";
  const route = path`tasks?board=${board}`;
  const reading = live(route, ["runs"], { read: (signal) => getPages(route, "tasks", signal, MAX_TASKS) });
  return [
    heading({
      title: "Tasks",
      beside: openBoards(board),
      controls: searchForm([{ name: "board", label: "Board", placeholder: "main" }], "Open"),
    }),
    whenRead(reading, (latest) => boardView(board, steady(route, latest), latest.tasks)),
  ];
}

/** @param {string} shown */
function openBoards(shown) {
  /** @type {Run[]} */
  const runs = live(`runs?state=RUNNING&page_size=${SEARCHED_RUNS}`, ["runs"], { pauseMs: 2000 }).value?.runs ?? [];
  const names = new Set(["main", ...runs.flatMap((run) => run.board || []).sort()]);
  const tab = (/** @type {string} */ board) =>
    h("a", { key: board, href: path`#/tasks?board=${board}`, "aria-current": board === shown && "true" }, name(board));
  return h("nav", { class: "filters", "aria-label": "Boards" }, [...names].map(tab));
}

/**
 * @param {string} boardName
 * @param {Board} board What is shown. It stands still under the pointer, so it may be older than `latest`.
 * @param {Task[]} latest
 */
function boardView(boardName, { tasks, run_id, closed_run_ids, next_page_token }, latest) {
  const about = facts(
    tasks.length > 0 &&
      (next_page_token ? `its first ${counted(tasks.length, "task")}` : counted(tasks.length, "task")),
    run_id && link(path`#/runs/${run_id}`, "its run"),
    ...closed_run_ids.map((id) => link(path`#/tasks?board=${id}`, "a closed board with open tasks")),
  );
  if (tasks.length === 0) {
    const advice = "A board holds tasks that teammates take for themselves.";
    return [
      about,
      !run_id && lastBoardNote(boardName),
      empty("No tasks on this board", advice, 'reach tasks add ID "What to do"'),
    ];
  }
  const columns = COLUMNS.map(({ title, states }) => {
    const own = tasks.filter((task) => states.includes(task.state));
    const { limit, moreButton } = growing(`tasks ${boardName} ${title}`, CARDS_AT_FIRST);
    const cards = own.slice(0, limit).map((task) => taskCard(task, latest));
    const list = cards.length > 0 && h("ul", {}, cards);
    return section(title, h("span", "muted", own.length.toLocaleString()), list, own.length > limit && moreButton);
  });
  return [about, h("div", "board steady", columns)];
}

/**
 * What became of the last board of a name that has no open one.
 * @param {string} boardName
 */
function lastBoardNote(boardName) {
  /** @type {Run | undefined} */
  const run = live(path`runs?graph_name=${boardName}&page_size=1`, ["runs"]).value?.runs[0];
  if (!run?.finished_at || run.board !== boardName) return null;
  const ending = run.state === "CANCELLED" ? "was cancelled" : inWords(run.state);
  return h(
    "p",
    "callout plain",
    [`The last board of this name ${ending} (`, time(run.finished_at), "). See "],
    link(path`#/tasks?board=${run.run_id}`, `its ${counted(run.node_count, "task")}`),
    " or ",
    link(path`#/runs/${run.run_id}`, "its run"),
    ".",
  );
}

/**
 * @param {Task} task
 * @param {Task[]} latest
 */
function taskCard(task, latest) {
  const { id, title, description, role, state, holder, blocked_by, reason, error, run_id } = task;
  const errorNamesHolder = Boolean(fieldOf(error?.details, "holder"));
  return h(
    "li",
    { key: id, class: "task" },
    h("a", { class: "title", href: path`#/runs/${run_id}?node=${id}` }, name(title)),
    facts(h("code", {}, name(id)), role && ["for ", name(role)]),
    description && h("p", "description muted", description.slice(0, 300)),
    state === "PENDING" && blocked_by.length > 0 && h("p", "facts", "Waits for ", name(blocked_by.join(", "))),
    reason && state !== "PENDING" && h("p", "facts", describe(reason)),
    error && h("p", "description error", describe(error.message.slice(0, 300))),
    holder &&
      !errorNamesHolder &&
      h("p", "holder", h("span", "muted", state === "RUNNING" ? "Held by " : "By "), name(holder)),
    (state === "SKIPPED" || state === "CANCELLED") && h("p", {}, badge(state)),
    isOperator() && (state === "RUNNING" || state === "FAILED") && releaseButton(task, latest),
  );
}

/**
 * @param {Task} task
 * @param {Task[]} latest
 */
function releaseButton(task, latest) {
  const { run_id, id, state, holder } = task;
  // The board stands still under the pointer, so the card has to say that the release has happened.
  if (released.has(task)) return h("p", { class: "facts", role: "status" }, "Released.");
  // The hub would take the task from whoever holds it now, or reopen it if it has failed since.
  const present = latest.find((other) => other.id === id);
  if (present?.state !== state || present.holder !== holder) return h("p", "facts", "This has just changed.");
  const label = state === "FAILED" ? "Reopen" : "Release";
  const releasing = action(`release ${run_id} ${id}`);
  const release = () =>
    releasing.run(async () => {
      await post("tasks/release", { board: run_id, id });
      released.add(task);
    });
  // A new holder makes it a new button, which has to be read before it can be pressed.
  const button = h("div", { key: holder, class: "buttons", ...releasing.props }, actionButton(label, "small", release));
  return [button, releasing.errorView()];
}
