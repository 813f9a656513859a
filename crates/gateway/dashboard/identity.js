// Whom the hub takes this tab for, and what that member may do.

import { credentials, signIn } from "./credentials.js";
import { get } from "./hub.js";
import { live } from "./live.js";
import { setHubTime } from "./time.js";

/** @import { Identity, Request } from "./api.js" */

export function identity() {
  return live("identity", ["identity"], { read: readIdentity, inBackground: true });
}

/** Whether the user may start work. */
export function mayWork() {
  return isOperator() || identity().value?.role === "agent";
}

export function isOperator() {
  return identity().value?.role === "operator";
}

/**
 * Whether the user may cancel, retry or send messages to a call or a run.
 * @param {{from: string}} work
 */
export function mayChange({ from }) {
  return isOperator() || (mayWork() && identity().value?.name === from);
}

/**
 * Why the user may not answer a request. It is empty if they may.
 * @param {Request} request
 */
export function whyNotAnswer({ from, to }) {
  const me = identity().value;
  if (me?.name !== to && !me?.groups.includes(to)) return `Only ${to} can answer this.`;
  if (!mayWork()) return "A viewer cannot answer.";
  return from === me.name ? "You asked this, so another member has to answer." : "";
}

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Identity>}
 */
async function readIdentity(signal) {
  /** @type {Identity} */
  const answer = await get("identity", signal);
  setHubTime(Date.parse(answer.now));
  // A token that is left over from another hub at this address names nobody here.
  if (!answer.uses_tokens && credentials().token) signIn({});
  return answer;
}
