// Where a run stands, as the fold of its events. Times are milliseconds since it was made.

/** @import { Failure, Run, RunEvent } from "../api.js" */

/**
 * @typedef {object} Step
 * @property {string} id
 * @property {number[]} parents
 * @property {string} state
 * @property {number} seq Of its latest event.
 * @property {string} [errorCode]
 * @property {string} [note] Its handler's latest report.
 * @property {number} [ready]
 * @property {number} [started]
 * @property {number} [ended]
 */

const UNENDED = ["PENDING", "READY", "RUNNING"];

export class Course {
  seq = 0;
  /** The place of the node that the user has chosen, or -1. */
  chosen = -1;
  #latest = 0;
  #began;

  /** @param {Run} run */
  constructor(run) {
    this.id = run.run_id;
    this.state = run.state;
    /** @type {Failure | null | undefined} */
    this.error = run.error;
    this.#began = Date.parse(run.created_at);
    this.places = new Map(run.nodes.map((node, at) => [node.id, at]));
    /** @type {Step[]} */
    this.steps = run.nodes.map(({ id, state, depends_on }) => {
      return { id, state, seq: 0, parents: depends_on.flatMap((parent) => this.places.get(parent) ?? []) };
    });
  }

  /** How long it has taken so far. */
  get length() {
    return Math.max(1, this.#latest, this.state === "RUNNING" ? Date.now() - this.#began : 0);
  }

  /** @param {RunEvent} event */
  apply(event) {
    const [step, at] = [this.steps[this.places.get(event.node_id) ?? -1], Date.parse(event.at) - this.#began];
    if (event.progress && step) step.note = event.progress.note;
    if (!event.seq) return;
    [this.seq, this.#latest] = [event.seq, at];
    if (!event.node_id) {
      this.state = event.run_state;
      this.error = event.error;
      return;
    }
    // The node was added after the page was opened.
    if (!step) return;
    step.seq = event.seq;
    if (event.state === "RUNNING" || event.attempts > 0) step.started ??= at;
    if (typeof event.item === "number") return;
    if (event.state === "PENDING") step.ready = step.started = step.note = undefined;
    if (event.state === "READY") step.ready ??= at;
    [step.state, step.errorCode] = [event.state, event.error?.code];
    step.ended = UNENDED.includes(event.state) ? undefined : at;
  }

  /** The places of the node that ended last, of its parent that ended last, and so on. */
  criticalPath() {
    const end = (/** @type {number} */ at) => {
      const { ready, ended, seq } = /** @type {Step} */ (this.steps[at]);
      return ready === undefined ? 0 : ended === undefined ? Infinity : seq;
    };
    const last = (/** @type {number[]} */ among) =>
      among.filter(end).reduce((best, at) => (best < 0 || end(at) > end(best) ? at : best), -1);
    /** @type {Set<number>} */
    const found = new Set();
    for (let at = last([...this.steps.keys()]); at >= 0; at = last(this.steps[at]?.parents ?? [])) found.add(at);
    return found;
  }
}
