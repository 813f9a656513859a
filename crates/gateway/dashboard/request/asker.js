// Who has made a request. A request itself names only a run's id or a call's skill.

import { get, hasCode, path } from "../hub.js";
import { live } from "../live.js";
import { link, maker, name } from "../parts.js";
import { runName } from "../rows.js";

/** @import { Request, Run } from "../api.js" */

const PAUSE_MS = 3000;

/** @type {Promise<unknown>} Runs are read one at a time, so that a long list of cards leaves connections free. */
let lastRead = Promise.resolve();

export class Asker {
  #graph = "";
  #node = "";
  #isSettled = false;

  /** @param {Request} request */
  view(request) {
    const { from, req_id, trace_id } = request;
    // Only the trace knows which call has asked. It may be large, so it is read when the link is followed.
    if (from.startsWith("call:") && trace_id) return link(path`#/traces/${trace_id}?asker_of=${req_id}`, name(from));
    if (!from.startsWith("run:")) return maker(from);
    const runId = from.slice("run:".length);
    if (!this.#isSettled) this.#findNode(runId, request);
    if (!this.#graph) return maker(from);
    if (!this.#node) return link(path`#/runs/${runId}`, name(this.#graph));
    return link(path`#/runs/${runId}?node=${this.#node}`, name(this.#graph), ", node ", name(this.#node));
  }

  /**
   * A node learns its request's id just after that is made, so the run may have to be read again.
   * @param {string} runId
   * @param {Request} request
   */
  #findNode(runId, { req_id, status }) {
    const read = (/** @type {AbortSignal} */ signal) => readInTurn(runId, signal);
    const { value: run, error } = live(`approvals of ${runId}`, ["runs"], { read, pauseMs: PAUSE_MS });
    this.#isSettled = hasCode(error, "NOT_FOUND");
    if (!run) return;
    this.#graph = runName(run);
    this.#node = run.nodes.find((node) => node.req_id === req_id)?.id ?? "";
    this.#isSettled = this.#node !== "" || status !== "pending" || run.nodes.length < run.node_count;
  }
}

/**
 * @param {string} runId
 * @param {AbortSignal} signal
 * @returns {Promise<Run>}
 */
function readInTurn(runId, signal) {
  const read = () => get(path`runs/${runId}`, signal);
  const answer = lastRead.then(read, read);
  lastRead = answer;
  return answer;
}
