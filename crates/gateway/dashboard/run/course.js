// Where a run stands, as the fold of its events. Times are the milliseconds for which it had been running: they leave
// out the waits between its endings and its retries.

import { events, get, getPages, path } from "../hub.js";
import { tickingNow } from "../time.js";

/** @import { Failure, Run, RunEvent, RunNode } from "../api.js" */

/**
 * A node or one of its items.
 * @typedef {object} Job
 * @property {string} state
 * @property {Failure | null} [error]
 * @property {string} [keySuffix] What tells its latest call's key from those of the node's other calls.
 */
/**
 * @typedef {object} Timing
 * @property {string} id
 * @property {number[]} parents
 * @property {boolean} isTask
 * @property {number} seq Of its latest event.
 * @property {number} itemCount
 * @property {Map<number, Job>} items Those that have had an event.
 * @property {number} [ready]
 * @property {number} [started]
 * @property {number} [ended]
 */
/** @typedef {Job & Timing} Step */

const UNENDED = ["PENDING", "READY", "RUNNING"];
export const FAILED = ["FAILED", "TIMED_OUT"];

/**
 * Brings a course up to date, or reads it for the first time.
 * @param {string} id
 * @param {Course | undefined} last
 * @param {AbortSignal} signal
 */
export async function readCourse(id, last, signal) {
  /** @type {Run} */
  const run = await get(path`runs/${id}?page_size=1`, signal);
  const hasAllNodes = last?.steps.length === run.node_count;
  const course = hasAllNodes ? last : new Course(run, (await getPages(path`runs/${id}`, "nodes", signal)).nodes);
  const news = [];
  for await (const batch of events(path`runs/${id}/events?stored_only=true&after_seq=${course.seq}`, signal, 10_000)) {
    news.push(batch);
  }
  // The page never shows a run whose events are only partly applied.
  course.run = run;
  for (const event of news.flat()) course.apply(event.data);
  return course;
}

/** @param {Job} job */
export function hasFailed({ state }) {
  return FAILED.includes(state);
}

/** @param {Step} step */
export function countFailedItems({ items }) {
  return [...items.values()].filter(hasFailed).length;
}

export class Course {
  seq = 0;
  state = "RUNNING";
  /** @type {Failure | null} */
  error = null;
  /** How often it has been retried. */
  generation = 0;
  /** Whether a node has called a saved graph. */
  hasChildRuns = false;
  #latest = 0;
  /** When it would have begun if it had never stood still. */
  #began;

  /**
   * @param {Run} run
   * @param {RunNode[]} nodes
   */
  constructor(run, nodes) {
    this.run = run;
    this.#began = Date.parse(run.created_at);
    this.places = new Map(nodes.map((node, at) => [node.id, at]));
    /** @type {Step[]} */
    this.steps = nodes.map(({ id, depends_on, task }) => {
      const parents = depends_on.flatMap((parent) => this.places.get(parent) ?? []);
      return { id, parents, isTask: Boolean(task), state: "PENDING", seq: 0, itemCount: 0, items: new Map() };
    });
  }

  /** How long it has been running so far. */
  get length() {
    return Math.max(1, this.#latest, this.state === "RUNNING" ? tickingNow() - this.#began : 0);
  }

  /** @param {RunEvent} event */
  apply(event) {
    if (!event.seq) return;
    const at = Date.parse(event.at);
    if (this.state !== "RUNNING") this.#began = at - this.#latest;
    this.seq = event.seq;
    this.#latest = at - this.#began;
    this.hasChildRuns ||= event.agent_id.startsWith("graph:");
    const step = this.steps[this.places.get(event.node_id) ?? -1];
    if (step) {
      this.#applyToStep(step, event);
    } else if (!event.node_id && !event.added_nodes && !event.closed) {
      this.state = event.run_state;
      this.error = event.error;
      this.generation = event.generation;
    }
  }

  /**
   * @param {Step} step
   * @param {RunEvent} event
   */
  #applyToStep(step, event) {
    const at = this.#latest;
    step.seq = event.seq;
    if (event.state === "RUNNING" || event.attempts > 0) step.started ??= at;
    const job = { state: event.state, error: event.error, keySuffix: this.#keySuffix(event) };
    if (event.item !== null) {
      step.items.set(Number(event.item), job);
      return;
    }
    if (event.state === "PENDING") {
      // A retry keeps the items that have succeeded.
      const items = new Map([...step.items].filter(([, item]) => item.state === "SUCCEEDED"));
      Object.assign(step, { ready: undefined, started: undefined, items });
    }
    if (event.state === "READY") step.ready ??= at;
    // Nobody works on a task that has been released.
    if (event.state === "READY" && step.isTask) step.started = undefined;
    step.itemCount = event.items || step.itemCount;
    step.ended = UNENDED.includes(event.state) ? undefined : at;
    Object.assign(step, job);
  }

  /**
   * The hub adds the same to a call's key.
   * @param {RunEvent} event
   */
  #keySuffix({ item, fallback, state }) {
    if (state === "PENDING" || state === "SKIPPED") return undefined;
    const parts = [
      item !== null && `:item-${item}`,
      fallback && ":fallback",
      this.generation && `:retry-${this.generation}`,
    ];
    return parts.filter(Boolean).join("");
  }

  /** The places of the node that ended last, of its parent that ended last, and so on. */
  criticalPath() {
    const end = (/** @type {number} */ at) => {
      const { ready, ended, seq } = /** @type {Step} */ (this.steps[at]);
      if (ready === undefined) return 0;
      return ended === undefined ? Infinity : seq;
    };
    const last = (/** @type {number[]} */ among) =>
      among.filter(end).reduce((best, at) => (best < 0 || end(at) > end(best) ? at : best), -1);
    /** @type {Set<number>} */
    const found = new Set();
    for (let at = last([...this.steps.keys()]); at >= 0; at = last(this.steps[at]?.parents ?? [])) found.add(at);
    return found;
  }
}
