// The button that cancels a run or a call, and the question that it asks first.

import { actionButton } from "./clicks.js";
import { h } from "./dom.js";
import { keep } from "./state.js";

/**
 * The question lasts only while the page is drawn with it, so it goes when the work ends by itself.
 * @param {string} id
 * @param {{label: string, title: string, loss: string}} words
 * @param {() => unknown} cancel
 */
export function cancelControls(id, { label, title, loss }, cancel) {
  const state = keep(`cancel question ${id}`, () => ({ isAsked: false, opener: document.activeElement }));
  const ask = () => Object.assign(state, { isAsked: true, opener: document.activeElement });
  const close = () => {
    state.isAsked = false;
    if (state.opener instanceof HTMLElement) state.opener.focus();
  };
  const confirm = () => {
    close();
    cancel();
  };
  const props = {
    key: "question",
    class: "panel question",
    role: "alertdialog",
    "aria-label": title,
    "aria-describedby": "loss",
    tabindex: -1,
    // The focus goes to the question and not to a button, so that a second Enter answers nothing.
    mounted: (/** @type {HTMLElement} */ question) => question.focus(),
    keydown: (/** @type {KeyboardEvent} */ event) => event.key === "Escape" && close(),
  };
  const answers = [actionButton("Yes, cancel it", "danger", confirm), h("button", { click: close }, "Keep it")];
  const text = h("div", {}, h("h2", {}, title), h("p", { id: "loss" }, loss));
  return {
    button: actionButton(label, "", ask),
    question: state.isAsked && h("div", props, text, h("div", "buttons", answers)),
  };
}
