// One request: what is asked, and its answer or the buttons to give one.

import { h, show } from "./dom.js";
import { path, post } from "./hub.js";
import { act, badge, facts, json, time } from "./parts.js";

/** @import { Request } from "./api.js" */

/** @type {Record<string, string>} */
const LABELS = { plan_summary: "plan", affected_files: "files", risk_level: "risk", estimated_changes: "changes" };

/**
 * @param {Request} request
 * @returns {HTMLElement}
 */
export function requestCard(request) {
  const { req_id, from, to, status, decided_by, reason, revises } = request;
  const run = from.startsWith("run:") && h("a", { href: path`#/runs/${from.slice("run:".length)}` }, "a run");
  const about = facts(
    h("span", {}, "from ", run || from, ` to ${to}`),
    time(request.created_at),
    revises && h("a", { href: path`#/requests/${revises}` }, "revises an earlier one"),
    request.trace_id && h("a", { href: path`#/traces/${request.trace_id}` }, "trace"),
  );
  const title = h("a", { class: "title", href: path`#/requests/${req_id}` }, request.type);
  const card = h("article", "request", h("header", {}, h("div", {}, title, about), badge(status)), asked(request));
  const answer = { [`${status} by`]: decided_by, reason, suggestion: request.response_payload?.suggestion };
  if (status === "pending") card.append(answering(req_id, (answered) => card.replaceWith(requestCard(answered))));
  else if (decided_by || reason)
    card.append(h("footer", "answer", list(Object.entries(answer).filter(([, value]) => value))));
  return card;
}

/** @param {Request} request */
function asked({ payload, type }) {
  const isRecord =
    typeof payload === "object" && payload !== null && Object.getPrototypeOf(payload) === Object.prototype;
  if (!isRecord) return json(payload);
  const label = (/** @type {string} */ name) => (type === "plan" && Object.hasOwn(LABELS, name) ? LABELS[name] : name);
  return list(Object.entries(payload).map(([name, value]) => [label(name) ?? name, value]));
}

/** @param {[string, unknown][]} entries */
function list(entries) {
  const isLines = (/** @type {unknown[]} */ items) =>
    items.length > 0 && items.every((item) => typeof item === "string" && !item.includes("\n"));
  const shown = (/** @type {unknown} */ value) =>
    json(Array.isArray(value) && isLines(value) ? value.join("\n") : typeof value === "number" ? `${value}` : value);
  return h("dl", {}, ...entries.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, shown(value))]));
}

/**
 * @param {string} id
 * @param {(answered: Request) => void} done
 */
function answering(id, done) {
  const [controls, outcome] = [h("div"), h("div")];
  const answer = (/** @type {string} */ decision, /** @type {object} */ payload) =>
    act(controls, outcome, async () => done(await post(path`requests/${id}/respond`, { decision, payload })));
  const reject = h("button", { click: () => askWhy() }, "Reject…");
  const choice = h(
    "div",
    "buttons",
    h("button", { class: "primary", click: () => answer("approve", {}) }, "Approve"),
    reject,
  );
  function askWhy() {
    const [reason, suggestion] = [h("input", { required: true }), h("input")];
    const back = () => (show(controls, choice), reject.focus());
    const submit = (/** @type {Event} */ event) => {
      event.preventDefault();
      void answer("reject", { reason: reason.value, suggestion: suggestion.value || undefined });
    };
    const buttons = [h("button", "danger", "Reject"), h("button", { type: "button", click: back }, "Back")];
    const inputs = [h("label", {}, "Reason", reason), h("label", {}, "What would you approve?", suggestion)];
    show(controls, h("form", { submit }, ...inputs, h("div", "buttons", ...buttons)));
    reason.focus();
  }
  show(controls, choice);
  return h("footer", {}, controls, outcome);
}
