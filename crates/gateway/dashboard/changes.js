// The hub's stream of what has changed. Tabs with the same credentials share one: whichever holds the lock reads it,
// and tells the others. So any number of tabs can keep the count in their titles.

import { credentials } from "./credentials.js";
import { events, HubError, NOT_ANSWERING, STREAM_SILENCE_MS } from "./hub.js";
import { redraw } from "./state.js";
import { persist, persistInView } from "./streams.js";

/** @import { Failure, Topic } from "./api.js" */
/** @typedef {{changed: Topic[], failure?: Failure}} News */

export class ChangeFeed {
  /** @type {Failure | undefined} Why no changes arrive at present. */
  failure;
  /** @type {BroadcastChannel | undefined} */
  #otherTabs;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #watchdog;
  #onChange;

  /**
   * @param {AbortSignal} signal
   * @param {(topics: Topic[]) => void} onChange
   */
  constructor(signal, onChange) {
    this.#onChange = onChange;
    this.#expectNews();
    signal.addEventListener("abort", () => {
      clearTimeout(this.#watchdog);
      this.#otherTabs?.close();
    });
    // A page that is served over plain HTTP from another machine has no locks.
    if (!navigator.locks) {
      persistInView(signal, this.#follow);
      return;
    }
    const name = `reach.changes ${JSON.stringify(credentials())}`;
    this.#otherTabs = new BroadcastChannel(name);
    this.#otherTabs.onmessage = ({ data }) => this.#take(data);
    // A failure frees the lock. A tab in view then takes it, since the timers of the others may be slowed down.
    void persist(signal, () => navigator.locks.request(name, { signal }, () => this.#follow(signal)));
  }

  #follow = async (/** @type {AbortSignal} */ signal) => {
    try {
      // The hub may have been restarted with other settings, or its clock may have been set.
      /** @type {Topic[]} */
      let also = ["identity"];
      for await (const batch of events("changes", signal)) {
        this.#share({ changed: [...also, ...batch.flatMap((event) => event.data.changed ?? [])] });
        also = [];
      }
      throw new HubError({ code: "UNAVAILABLE", message: "The hub has closed the connection." });
    } catch (error) {
      if (error instanceof HubError)
        this.#share({ changed: [], failure: { code: error.code, message: error.message } });
      throw error;
    }
  };

  /** @param {News} news */
  #share(news) {
    this.#otherTabs?.postMessage(news);
    this.#take(news);
  }

  /** @param {News} news */
  #take({ changed, failure }) {
    this.failure = failure;
    this.#expectNews();
    this.#onChange(changed);
    redraw();
  }

  /** The tab that reads the stream may itself be stuck, so each tab minds the silence. */
  #expectNews() {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => {
      this.failure ??= { code: "UNAVAILABLE", message: NOT_ANSWERING };
      redraw();
    }, STREAM_SILENCE_MS);
  }
}
