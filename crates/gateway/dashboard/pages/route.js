// Where a call would go, with each candidate's scores.

import { addressWith } from "../address.js";
import { actionButton, actionForm, valueOf } from "../clicks.js";
import { h } from "../dom.js";
import { getPages, HubError, post } from "../hub.js";
import { checkJson } from "../json.js";
import { live } from "../live.js";
import { agentLink, badge, bar, describe, empty, failure, heading, name, tone } from "../parts.js";

/** @import { Agent, Candidate, Place, Route } from "../api.js" */
/** @import { Reading } from "../live.js" */
/** @typedef {Route & {approvers: string[]}} Explanation */

/** The first intent waits while the hub downloads and loads its model. */
const SILENCE_MS = 120_000;
const SCORES = /** @type {const} */ (["semantic", "constraint", "score"]);

/** @param {Place} place */
export function routePage({ query }) {
  const intent = query.get("intent") ?? "";
  const payload = query.get("payload") ?? "";
  // Another intent is another reading, so it replaces one that is still being scored.
  const read = (/** @type {AbortSignal} */ signal) => explain(intent, payload, signal);
  const reading = intent ? live(`route ${JSON.stringify([intent, payload])}`, [], { read }) : undefined;
  const submit = (/** @type {HTMLFormElement} */ form) => {
    const typed = { intent: valueOf(form, "intent"), payload: valueOf(form, "payload").trim() };
    if (typed.intent === intent && typed.payload === payload) reading?.refresh();
    else location.hash = addressWith(typed);
  };
  const intentProps = { name: "intent", value: intent, required: true, "data-first-focus": true };
  const payloadProps = { name: "payload", value: payload, rows: 2, spellcheck: "false", placeholder: "{}" };
  const form = actionForm(
    { class: "panel" },
    submit,
    h("label", {}, "Intent", h("input", { ...intentProps, placeholder: "summarize the news about batteries" })),
    h("label", {}, "Payload, as JSON", h("textarea", payloadProps)),
    h("div", "buttons", actionButton("Explain", "primary")),
  );
  const results = h("div", { class: "results", "aria-live": "polite" }, outcome(reading));
  return h("div", "narrow", heading({ title: "Routing" }), form, results);
}

/**
 * @param {string} intent
 * @param {string} payload
 * @param {AbortSignal} signal
 * @returns {Promise<Explanation>}
 */
async function explain(intent, payload, signal) {
  // A call without a payload has `{}`, which a skill with required fields refuses.
  const body = `{"intent": ${JSON.stringify(intent)}, "payload": ${checkJson(payload || "{}", "The payload")}}`;
  /** @type {Route} */
  const route = await post("route", body, { signal, silenceMs: SILENCE_MS });
  /** @type {Agent[]} */
  const agents = route.chosen ? (await getPages("agents", "agents", signal)).agents : [];
  const versions = agents.flatMap((agent) => agent.skills).filter((skill) => skill.name === route.chosen?.skill);
  return { ...route, approvers: [...new Set(versions.flatMap((skill) => skill.requires_approval || []))] };
}

/** @param {Reading<Explanation> | undefined} reading */
function outcome(reading) {
  if (!reading) return empty("Try an intent", "See which skill would get it, and why. Nothing is called.");
  const { value, error } = reading;
  if (error) return error instanceof HubError ? failure(error) : h("p", "failure", describe(error));
  if (!value) return empty("Scoring…", "The first intent waits while the hub loads its model.");
  return [
    h("p", "verdict", verdict(value)),
    failure(value.error),
    value.candidates.length > 0 && table(value.candidates),
  ];
}

/** @param {Explanation} explanation */
function verdict({ chosen, approvers }) {
  if (!chosen) return "The call would be refused.";
  const skill = h("code", {}, name(chosen.skill));
  const agent = chosen.agent_id && [" on ", agentLink(chosen.agent_id), "."];
  if (approvers.length > 0) {
    const wait = ["It would wait for approval by ", h("strong", {}, name(approvers.join(" and ")))];
    return [wait, ", and then go to ", skill, agent || ", which has no agent online."];
  }
  return agent ? ["It would go to ", skill, agent] : ["It would wait for ", skill, ", which has no agent online."];
}

/** @param {Candidate[]} candidates */
function table(candidates) {
  const titles = ["skill", ...SCORES, "verdict"].map((title) => h("th", { scope: "col" }, title));
  const legend = "semantic: how well its meaning fits. constraint: how well the payload fits its input schema.";
  return [
    h("div", "list", h("table", "scores", h("thead", {}, h("tr", {}, titles)), h("tbody", {}, candidates.map(row)))),
    h("p", "hint", legend),
  ];
}

/** @param {Candidate} candidate */
function row(candidate) {
  const meters = SCORES.map((title) => {
    const value = candidate[title];
    const meter = h("span", "track", bar(title === "score" ? tone(candidate.verdict) : "plain", 0, value, 1));
    return h("td", { class: "score", "data-title": title }, value.toFixed(2), meter);
  });
  const about = [h("code", {}, name(candidate.skill)), h("p", "muted", describe(candidate.reason))];
  return h("tr", {}, h("th", { scope: "row" }, about), meters, h("td", {}, badge(candidate.verdict)));
}
