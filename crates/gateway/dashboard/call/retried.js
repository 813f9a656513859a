// A note on the call of a node that its run has since tried again.

import { h } from "../dom.js";
import { path, withQuery } from "../hub.js";
import { live } from "../live.js";
import { link } from "../parts.js";
import { listCalls } from "./listing.js";

/** @import { Call } from "../api.js" */

const SEARCHED_CALLS = 1000;
const PAUSE_MS = 3000;

/** @param {Call} call */
export function retriedNote(call) {
  if (!call.from.startsWith("run:") || !call.finished_at || call.state === "succeeded") return null;
  const read = (/** @type {AbortSignal} */ signal) => findLaterKey(call, signal);
  const options = { read, isFinal: Boolean, pauseMs: PAUSE_MS };
  const laterKey = live(`retry of ${call.idempotency_key}`, ["calls"], options).value;
  if (!laterKey) return null;
  return h(
    "p",
    { key: "retried", class: "callout plain" },
    "The run was retried, and this node has ",
    link(path`#/calls/${laterKey}`, "a later call"),
    ". The journal, output and usage below include that call's, unless the retry was a fresh one.",
  );
}

/**
 * The key of the newest call that a retry has made in this one's place. It is empty if there is none.
 * @param {Call} call
 * @param {AbortSignal} signal
 */
async function findLaterKey({ idempotency_key: key, from, skill, finished_at }, signal) {
  const { calls } = await listCalls(withQuery("calls", { from, skill, since: finished_at }), SEARCHED_CALLS, signal);
  const keys = calls.map((call) => call.idempotency_key);
  return keys.find((other) => other !== key && withoutRetry(other) === withoutRetry(key)) ?? "";
}

/** @param {string} key */
function withoutRetry(key) {
  return key.replace(/:retry-\d+/, "");
}
