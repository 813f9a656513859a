// What a request asks, and how it ended.

import { h } from "../dom.js";
import { fieldList, json, prose } from "../json-view.js";
import { escapeInvisible, fieldsOf, isJson } from "../json.js";
import { name } from "../parts.js";
import { time } from "../time.js";

/** @import { JsonText, Request } from "../api.js" */
/** @import { Child } from "../dom.js" */

/** An object with more fields is shown as one block, which is cut if it is long. */
const LISTED_FIELDS = 50;
const PLAN_LABELS = new Map([
  ["plan_summary", "plan"],
  ["affected_files", "files"],
  ["risk_level", "risk"],
  ["estimated_changes", "changes"],
]);

/** @type {WeakMap<Request, {asked: Child, answered: Child}>} Splitting a large payload at each drawing would be slow. */
const fieldViews = new WeakMap();

/** @param {Request} request */
export function payloadView(request) {
  return fieldViewsOf(request).asked;
}

/** @param {Request} request */
function fieldViewsOf(request) {
  const views = fieldViews.get(request) ?? { asked: payloadFields(request), answered: answerFields(request) };
  fieldViews.set(request, views);
  return views;
}

/** @param {Request} request */
function payloadFields({ payload, type, edits }) {
  const fields = fieldsOf(payload ?? "null");
  if (!fields?.length || fields.length > LISTED_FIELDS) return json(payload);
  // What a gated call would do comes before who has made it.
  if (edits) fields.sort(([a], [b]) => Number(b === edits) - Number(a === edits));
  return fieldList(
    fields.map(([key, value]) => {
      const label = type === "plan" && PLAN_LABELS.get(key);
      return label ? [label, proseOrJson(value)] : [key, json(value)];
    }),
  );
}

/**
 * Who ended a request, when, how and why, and the fields of the answer.
 * @param {Request} request
 */
export function answerView(request) {
  const { status, decided_by, decided_at, reason, edits } = request;
  const how = status.charAt(0).toUpperCase() + status.slice(1);
  const who = decided_by && [" by ", name(decided_by)];
  const why = reason && h("span", "reason", ": ", name(reason));
  const fields = fieldViewsOf(request).answered;
  const replaces = fields && status === "approved" && edits;
  const note = replaces && h("span", "muted", ` (these fields replace those in ${escapeInvisible(replaces)})`);
  const when = decided_at && h("span", "facts", time(decided_at));
  return h("div", "answer", h("div", "spread", h("p", {}, h("strong", {}, how, who), why, note), when), fields);
}

/**
 * What an answer holds besides the reason, if anything.
 * @param {Request} request
 */
function answerFields({ response_payload, reason }) {
  if (!response_payload) return null;
  // The hub cuts a long reason, and takes none from a value that is not a string. Such a one is shown as a field.
  const isReason = (/** @type {JsonText} */ value) => JSON.parse(value) === reason;
  const all = fieldsOf(response_payload);
  if (!all || all.length > LISTED_FIELDS) return isReason(response_payload) ? null : json(response_payload);
  const fields = all.filter(([key, value]) => key !== "reason" || !isReason(value));
  return fields.length > 0 ? fieldList(fields.map(([key, value]) => [key, json(value)])) : null;
}

/**
 * A string without its quotes, unless that would hide something or make it look like another value.
 * @param {JsonText} value
 */
function proseOrJson(value) {
  if (!value.startsWith('"')) return json(value);
  /** @type {string} */
  const text = JSON.parse(value);
  const hidesSomething = text.trim() === "" || escapeInvisible(text) !== text;
  return hidesSomething || isJson(text) ? json(value) : prose(text);
}
