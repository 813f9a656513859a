// One request: what is asked, and its answer or the means to give one.

import { Action } from "../action.js";
import { actionButton, actionForm, valueOf } from "../clicks.js";
import { h } from "../dom.js";
import { get, hasCode, path, post, randomKey, withQuery } from "../hub.js";
import { whyNotAnswer } from "../identity.js";
import { fieldOf } from "../json.js";
import { isOutage, live } from "../live.js";
import { badge, facts, focusFirstField, link, name } from "../parts.js";
import { SchemaForm } from "../schema-form.js";
import { redraw } from "../state.js";
import { time } from "../time.js";
import { Asker } from "./asker.js";
import { answerView, payloadView } from "./views.js";

/** @import { JsonText, Request } from "../api.js" */

/** On a busy hub some call changes all the time, so a card does not look at its own call each time. */
const CALLER_PAUSE_MS = 3000;

export class RequestCard {
  #request;
  #asker = new Asker();
  #sending = new Action();
  /** @type {"choices" | "rejection" | "fields"} */
  #step = "choices";
  /** @type {SchemaForm | undefined} */
  #form;
  /** @type {{fields: string, id: string} | undefined} The user's last answer, if the hub may have taken it. */
  #sent;
  /** Why the user's answer did not count. */
  #tooLate = "";
  /** @type {HTMLElement | undefined} */
  #footer;
  /** Keeps the cards below in their places when the request ends through no act of this user's. */
  #heldHeight = 0;
  #isCut = false;
  /** The key and the skill of the call that the hub asks about. */
  #gated;

  /** @param {Request} request */
  constructor(request) {
    this.#request = request;
    this.#gated = gatedCall(request);
    this.id = request.req_id;
  }

  get request() {
    return this.#request;
  }

  get isPending() {
    return this.#request.status === "pending";
  }

  get isBeingAnswered() {
    return this.isPending && this.#step !== "choices";
  }

  /**
   * Takes the outcome, if the request has ended. That is final, so an older reply cannot bring the buttons back.
   * @param {Request} request
   */
  update(request) {
    if (!this.isPending || request.status === "pending") return;
    if (!this.#sending.isBusy) this.#heldHeight = this.#footer?.getBoundingClientRect().height ?? 0;
    this.#tooLate = this.#whyTooLate(request);
    this.#request = request;
    redraw();
  }

  /**
   * The hub's reply to an answer may be lost, so the id that the request keeps tells whether that answer counted.
   * @param {Request} ended
   */
  #whyTooLate(ended) {
    if (this.#sent) return ended.answer_id === this.#sent.id ? "" : "The request had already ended.";
    return this.isBeingAnswered ? "The request ended before you sent it." : "";
  }

  forget() {
    this.update({ ...this.#request, status: "ended", reason: "the hub no longer keeps this request" });
  }

  view() {
    const request = this.#request;
    const mounted = (/** @type {HTMLElement} */ footer) => {
      this.#footer = footer;
    };
    const style = { height: this.#heldHeight ? `${this.#heldHeight}px` : undefined };
    return h(
      "article",
      { key: this.id, class: "request", tabindex: -1 },
      h("header", {}, this.#heading(), h("span", "status", badge(request.status))),
      payloadView(request),
      h("footer", { mounted, style }, this.isPending ? this.#controls() : this.#outcome()),
    );
  }

  #heading() {
    const { req_id, type, to, created_at, expires_at, revises, trace_id } = this.#request;
    const about = facts(
      ["from ", this.#asker.view(this.#request), " to ", name(to)],
      time(created_at),
      expires_at && ["deadline ", time(expires_at)],
      revises && link(path`#/requests/${revises}`, "revises an earlier one"),
      trace_id && link(path`#/traces/${trace_id}`, "trace"),
    );
    const title = this.#gated ? ["call of ", name(this.#gated.skill)] : name(type);
    return h("div", {}, h("a", { class: "title", href: path`#/requests/${req_id}` }, title), about);
  }

  #outcome() {
    const request = this.#request;
    const drawn = (/** @type {HTMLElement} */ outcome) => {
      if (!this.#heldHeight || this.#isCut || outcome.scrollHeight <= outcome.clientHeight) return;
      this.#isCut = true;
      redraw();
    };
    const click = () => {
      this.#heldHeight = 0;
      this.#isCut = false;
    };
    const tooLate = [h("strong", {}, "Your answer did not count."), ` ${this.#tooLate}`];
    return [
      h(
        "div",
        { key: "outcome", class: "outcome", drawn },
        this.#tooLate && h("p", { class: "failure", role: "alert" }, tooLate),
        answerView(request),
      ),
      this.#isCut && h("button", { click, "aria-label": "More of the answer" }, "More"),
    ];
  }

  #controls() {
    const why = whyNotAnswer(this.#request);
    const note = this.#callerHasGone() && h("p", "warning", "Its caller has gone. Approving starts nothing now.");
    if (why) return h("div", { key: "barred", class: "choices" }, h("p", "muted", name(why)), note);
    const controls = { choices: this.#choices, rejection: this.#rejectionForm, fields: this.#fieldsForm }[this.#step];
    const keydown = (/** @type {KeyboardEvent} */ event) => {
      const closesForm = event.key === "Escape" && !event.isComposing && this.isBeingAnswered;
      if (closesForm && !this.#sending.isBusy) this.#go("choices");
    };
    const props = { key: "controls", class: "choices", "aria-busy": this.#sending.isBusy && "true", keydown };
    return h("div", props, controls.call(this), note, this.#errorView());
  }

  /** After a lost reply, the card asks the hub whether the request is still pending. */
  #errorView() {
    if (!hasCode(this.#sending.error, "UNAVAILABLE")) return this.#sending.errorView();
    const { to, trace_id } = this.#request;
    const route = withQuery("requests", { status: "pending", to, trace_id, omit_payloads: true });
    const read = (/** @type {AbortSignal} */ signal) => get(route, signal);
    /** @type {Request[]} */
    const pending = live(`lost answer to ${this.id}`, [], { read }).value?.requests ?? [];
    if (!pending.some((request) => request.req_id === this.id)) return this.#sending.errorView();
    const text = "The hub has not got your answer, and the request is still pending. Send it again.";
    return h("p", { class: "failure", role: "alert" }, text);
  }

  /** The hub forgets a gated call whose caller hangs up, and keeps its request for a resend. */
  #callerHasGone() {
    if (!this.#gated || this.#gated.caller.startsWith("run:")) return false;
    // The call's own page reads the same route, and must not get this pause.
    const route = path`calls/${this.#gated.key}`;
    const read = (/** @type {AbortSignal} */ signal) => get(route, signal);
    const { error } = live(`caller of ${route}`, ["calls"], { read, pauseMs: CALLER_PAUSE_MS });
    return hasCode(error, "NOT_FOUND");
  }

  #choices() {
    const { answer_schema, edits } = this.#request;
    const hasFields = Boolean(answer_schema || edits);
    const needsFields = hasFields && this.#schemaForm().hasRequiredFields;
    const fillIn = actionButton(edits ? "Edit…" : "Fill in…", needsFields ? "primary" : "", () => this.#go("fields"));
    return h(
      "div",
      { key: "choices", class: "buttons" },
      needsFields ? fillIn : actionButton("Approve", "primary", () => this.#respond("approve", () => "{}")),
      actionButton("Reject…", "", () => this.#go("rejection")),
      hasFields && !needsFields && fillIn,
    );
  }

  #rejectionForm() {
    const reject = (/** @type {HTMLFormElement} */ form) => {
      const answer = { reason: valueOf(form, "reason"), suggestion: valueOf(form, "suggestion") || undefined };
      return this.#respond("reject", () => JSON.stringify(answer));
    };
    return actionForm(
      { key: "rejection", mounted: focusFirstField },
      reject,
      h("label", {}, "Reason", h("textarea", { name: "reason", class: "text", rows: 2, required: true })),
      h("label", {}, "What would you approve?", h("input", { name: "suggestion", autocomplete: "off" })),
      h("div", "buttons", actionButton("Reject", "danger"), this.#backButton()),
    );
  }

  #fieldsForm() {
    const fields = this.#schemaForm();
    return actionForm(
      { key: "fields", mounted: focusFirstField },
      (form) => this.#respond("approve", () => fields.read(form)),
      fields.view(this.#request.edits ? "Fields to replace, as JSON" : "Fields of the answer, as JSON"),
      h("div", "buttons", actionButton("Approve with these fields", "primary"), this.#backButton()),
    );
  }

  #schemaForm() {
    const { answer_schema, edits, payload } = this.#request;
    this.#form ??= new SchemaForm(answer_schema, edits ? fieldOf(payload, edits) : payload, edits ? "edit" : "answer");
    return this.#form;
  }

  #backButton() {
    return actionButton("Back", "", () => this.#go("choices"));
  }

  /** @param {"choices" | "rejection" | "fields"} step */
  #go(step) {
    this.#step = step;
    this.#form = undefined;
    this.#sent = undefined;
    this.#sending.error = undefined;
  }

  /**
   * @param {"approve" | "reject"} decision
   * @param {() => JsonText} readPayload
   */
  #respond(decision, readPayload) {
    return this.#sending.run(async () => {
      const fields = `"decision": "${decision}", "payload": ${readPayload()}`;
      if (this.#sent?.fields !== fields) this.#sent = { fields, id: randomKey() };
      try {
        this.update(await post(path`requests/${this.id}/respond`, `{${fields}, "answer_id": "${this.#sent.id}"}`));
        // The hub also takes an answer that is the same as the one that this user gave in another tab.
        this.#tooLate = "";
      } catch (error) {
        if (hasCode(error, "ALREADY_RESOLVED")) {
          if (this.isPending) this.update(await get(path`requests/${this.id}`));
          return;
        }
        if (!isOutage(error)) this.#sent = undefined;
        throw error;
      }
    });
  }
}

/** @param {Request} request */
function gatedCall({ from, type, payload }) {
  if (from !== "hub" || type !== "call") return null;
  const text = (/** @type {string} */ field) => String(JSON.parse(fieldOf(payload, field) ?? '""'));
  return { key: text("idempotency_key"), skill: text("skill"), caller: text("caller") };
}
