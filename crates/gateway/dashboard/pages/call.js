// One call, live: why it waits, its output, its journal and its outcome.

import { action } from "../action.js";
import { journalView, readJournal } from "../call/journal.js";
import { messageForm } from "../call/message.js";
import { outputView } from "../call/output.js";
import { retriedNote } from "../call/retried.js";
import { cancelControls } from "../cancel.js";
import { h } from "../dom.js";
import { hasCode, path, post } from "../hub.js";
import { mayChange } from "../identity.js";
import { fieldList, json } from "../json-view.js";
import { valuesOf } from "../json.js";
import { live } from "../live.js";
import {
  agentLink,
  badge,
  describe,
  empty,
  facts,
  failure,
  heading,
  labelChips,
  link,
  maker,
  name,
  pageOf,
  section,
  usageInWords,
} from "../parts.js";
import { requestsOfTrace } from "../request/list.js";
import { callDuration } from "../rows.js";
import { childRuns } from "../run/children.js";
import { keep } from "../state.js";
import { time } from "../time.js";

/** @import { Call, Place } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Reading } from "../live.js" */

const OPEN = ["waiting", "running", "suspended"];
const CANCEL_WORDS = {
  label: "Cancel call",
  title: "Cancel this call?",
  loss: "Its handler and its nested calls are stopped, and its requests are withdrawn. What it has done is not undone.",
};
const WAITS = new Map([
  ["ask", "Its handler waits for an answer"],
  ["receive", "Its handler waits for a message"],
  ["call", "Its handler waits for a nested call"],
  ["sleep", "Its handler sleeps"],
]);

/** @param {Place} place */
export function callPage({ id }) {
  /** @type {Reading<Call>} */
  const reading = live(path`calls/${id}`, ["calls"], { isFinal: (call) => !OPEN.includes(call.state) });
  if (hasCode(reading.error, "NOT_FOUND")) {
    const advice = "The hub forgets a call when its key expires, or when its caller hangs up before it starts.";
    return [heading({ title: "Call" }), empty("Not found in this team", advice)];
  }
  return pageOf("Call", reading, (call) => {
    const isOpen = OPEN.includes(call.state);
    // The card of a request stays in view when its answer ends the call.
    const seen = keep(`call ${id}`, () => ({ wasOpen: isOpen }));
    const mayAct = mayChange(call);
    const cancelling = action(`cancel ${id}`, isOpen);
    const cancel = () =>
      cancelling.run(async () => {
        await post(path`calls/${id}/cancel`, {});
        reading.refresh();
      });
    const cancellation = mayAct && isOpen ? cancelControls(id, CANCEL_WORDS, cancel) : undefined;
    const controls = h("div", { class: "buttons", ...cancelling.props }, cancellation?.button);
    const isGraph = call.agent_id.startsWith("graph:");
    const work = [
      call.state === "succeeded" && section("Result", null, h("div", "panel", json(call.result))),
      outputView(call, isOpen),
      isGraph ? childRuns(call.trace_id, id) : journalView(call, isOpen),
      unreceived(call),
    ];
    const side = [section("Details", null, details(call)), mayAct && !isGraph && messageForm(id, isOpen)];
    const about = facts(h("code", {}, name(id)), call.trace_id && link(path`#/traces/${call.trace_id}`, "trace"));
    return [
      heading({ title: name(call.skill || "Call"), beside: badge(call.state), about, controls }),
      cancellation?.question,
      cancelling.errorView(),
      isOpen ? status(call) : failure(call.error),
      retriedNote(call),
      seen.wasOpen && call.trace_id && requestsOfTrace(call.trace_id),
      h("div", "columns steady", h("div", {}, work), h("div", {}, side)),
    ];
  });
}

/**
 * Why it waits, or how far it has come. It is always there, so that nothing moves when a report arrives.
 * @param {Call} call
 */
function status(call) {
  const { state, reason, progress } = call;
  const isRunning = state === "running";
  const text = isRunning ? progress?.note || reason || activity(call) : reason || "It waits";
  return h("p", { key: "status", class: `callout ${isRunning ? "busy" : "waiting"}` }, describe(text));
}

/**
 * A call still counts as running for a while after its handler has begun to wait. Its journal tells.
 * @param {Call} call
 */
function activity(call) {
  const journal = call.agent_id.startsWith("graph:") ? undefined : readJournal(call, true).reading.value;
  if (!journal || journal.next_page_token) return "It is running";
  const waiting = journal.entries.findLast((entry) => entry.state === "waiting");
  return WAITS.get(waiting?.kind ?? "") ?? "Its handler is at work";
}

/** @param {Call} call */
function details(call) {
  const used = usageInWords(call);
  const labels = labelChips(call.labels);
  /** @type {[string, Child][]} */
  const fields = [
    ["Caller", call.from && maker(call.from)],
    ["Agent", call.agent_id && agentLink(call.agent_id)],
    ["Attempts", String(call.attempts)],
    ["Made", call.created_at && time(call.created_at, { seconds: true })],
    [call.finished_at ? "Took" : "Age", callDuration(call)],
    ["Usage", used.length > 0 && used.map((sum) => h("p", {}, sum))],
    ["Labels", labels.length > 0 && labels],
  ];
  return h("div", "panel details", fieldList(fields.filter(([, value]) => value)));
}

/** @param {Call} call */
function unreceived(call) {
  const hasAny = valuesOf(call.unreceived).length > 0;
  return hasAny && section("Messages that it never received", null, h("div", "panel", json(call.unreceived)));
}
