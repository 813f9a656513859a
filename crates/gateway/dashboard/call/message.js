// Sends a message to a call's handler.

import { action } from "../action.js";
import { actionButton, actionForm, valueOf } from "../clicks.js";
import { h } from "../dom.js";
import { path, post, randomKey } from "../hub.js";
import { checkJson } from "../json.js";
import { section } from "../parts.js";
import { keep } from "../state.js";

/**
 * When the call ends, the form stays only if it holds a message, so that nothing typed is lost.
 * @param {string} callKey
 * @param {boolean} isOpen
 */
export function messageForm(callKey, isOpen) {
  const sending = action(`message ${callKey}`);
  // The key lasts until the text changes, so a second try after a lost answer does not send the message twice.
  const draft = keep(`message ${callKey}`, () => ({ key: randomKey(), wasSent: false, hasText: false }));
  if (!isOpen && !draft.hasText) return null;
  const input = (/** @type {{currentTarget: HTMLFormElement}} */ { currentTarget: form }) => {
    Object.assign(draft, { key: randomKey(), wasSent: false, hasText: valueOf(form, "message") !== "" });
  };
  const send = (/** @type {HTMLFormElement} */ form) =>
    sending.run(async () => {
      const text = valueOf(form, "message");
      const data = valueOf(form, "format") === "json" ? checkJson(text, "The message") : JSON.stringify(text);
      await post(path`calls/${callKey}/messages`, `{"data": ${data}, "idempotency_key": "${draft.key}"}`);
      const area = /** @type {HTMLTextAreaElement} */ (form.elements.namedItem("message"));
      if (area.value === text) area.value = "";
      Object.assign(draft, { key: randomKey(), wasSent: true, hasText: area.value !== "" });
    });
  const formats = [h("option", { value: "text" }, "as text"), h("option", { value: "json" }, "as JSON")];
  const buttons = h(
    "div",
    "buttons",
    actionButton("Send", "primary"),
    h("select", { name: "format", "aria-label": "Format" }, formats),
    h("span", { class: "muted", role: "status" }, draft.wasSent && "Sent"),
  );
  const ended = h("p", { class: "warning", role: "status" }, "The call has ended, and takes no more messages.");
  const form = actionForm(
    { class: "panel", input, ...sending.props },
    send,
    h("textarea", { name: "message", class: "text", "aria-label": "Message", rows: 3, required: true }),
    isOpen ? buttons : ended,
    sending.errorView(),
  );
  return section("Send it a message", null, form);
}
