// Something that the user has asked the hub to do: whether it is under way, and why it failed.

import { h } from "./dom.js";
import { hasCode, HubError } from "./hub.js";
import { describe, failure } from "./parts.js";
import { keep, redraw } from "./state.js";

/**
 * @param {string} key
 * @param {unknown} [state] The present state of what it acts on, if the page shows that.
 */
export function action(key, state) {
  const kept = keep(`action ${key}`, () => new Action());
  kept.noteState(state);
  return kept;
}

export class Action {
  isBusy = false;
  /** @type {unknown} */
  error;
  /** @type {unknown} */
  #state;
  /** @type {unknown} */
  #stateWhenSent;

  /**
   * After a lost reply, nobody knows whether the hub has acted. A new state settles that, so the error goes.
   * @param {unknown} state
   */
  noteState(state) {
    this.#state = state;
    if (state !== this.#stateWhenSent && hasCode(this.error, "UNAVAILABLE")) this.error = undefined;
  }

  /** The props of the element around its buttons, which are disabled while it is under way. */
  get props() {
    return { "aria-busy": this.isBusy && "true", tabindex: -1 };
  }

  /** @param {() => Promise<unknown>} work */
  async run(work) {
    if (this.isBusy) return;
    // A button loses the focus when it is disabled. What is around it takes that, so that Tab goes on from there.
    const focused = document.activeElement;
    const around = focused instanceof HTMLButtonElement && focused.closest('[tabindex="-1"]');
    if (around instanceof HTMLElement) around.focus({ preventScroll: true });
    this.isBusy = true;
    this.#stateWhenSent = this.#state;
    this.error = undefined;
    redraw();
    try {
      await work();
    } catch (error) {
      this.error = error;
    }
    this.isBusy = false;
    redraw();
  }

  errorView() {
    const { error } = this;
    if (!error) return null;
    if (hasCode(error, "UNAVAILABLE")) {
      return h("p", { class: "failure", role: "alert" }, describe(error), " It may or may not have got this.");
    }
    return h("div", { role: "alert" }, error instanceof HubError ? failure(error) : h("p", "failure", describe(error)));
  }
}
