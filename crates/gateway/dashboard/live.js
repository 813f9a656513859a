// What a page reads from the hub. It is read again when the hub says that it has changed, and never otherwise.

import { ChangeFeed } from "./changes.js";
import { get, hasCode, HubError } from "./hub.js";
import { fieldOf } from "./json.js";
import { keep, redraw } from "./state.js";
import { RETRY_MS } from "./streams.js";

/** @import { Topic } from "./api.js" */

/**
 * @template T
 * @typedef {object} Options
 * @property {(signal: AbortSignal, last: T | undefined) => Promise<T>} [read] The default gets the key as a route.
 * @property {(value: T) => boolean} [isFinal] Whether the value can change no more.
 * @property {unknown} [version] It is also read again when this changes.
 * @property {number} [pauseMs] The least time between two readings, for what is costly.
 * @property {boolean} [inBackground] It is read even while the tab is out of view.
 */

/** @type {Set<Reading<any>>} */
const readings = new Set();

/**
 * The reading under `key`, which lasts for as long as the page is drawn with it. All that use one key share one
 * reading, so they must give the same topics and options.
 * @template [T=any]
 * @param {string} key
 * @param {Topic[]} topics
 * @param {Options<T>} [options]
 * @returns {Reading<T>}
 */
export function live(key, topics, options = {}) {
  const reading = keep(`reading ${key}`, (signal) => new Reading(key, signal));
  reading.want(topics, options);
  return reading;
}

/** Follows the hub's changes for as long as the page is drawn with this. */
export function changeFeed() {
  return keep("changes", (signal) => new ChangeFeed(signal, refreshAll));
}

/** Whether anything on the page has yet to get its first answer. */
export function isLoading() {
  return [...readings].some((reading) => reading.value === undefined && !reading.error);
}

/** Why things on the page could not be read. */
export function readingErrors() {
  return [...readings].flatMap(({ error }) => (error instanceof HubError ? error : []));
}

/**
 * Whether a request may succeed when it is sent again. A hub that lacks its model for routing does not get one by itself.
 * @param {unknown} error
 */
export function isOutage(error) {
  if (error instanceof HubError && fieldOf(error.details, "model") === '"missing"') return false;
  return hasCode(error, "UNAVAILABLE", "INTERNAL");
}

/** @param {Topic[]} topics */
function refreshAll(topics) {
  for (const reading of readings) reading.noteChanges(topics);
}

/**
 * It has one request under way at a time, so an older answer cannot follow a newer one.
 * @template T
 */
export class Reading {
  /** @type {T | undefined} The latest answer. It stays through an outage. */
  value;
  /** @type {Error | undefined} Why the latest request failed. */
  error;
  /** @type {Topic[]} */
  #topics = [];
  /** @type {Options<T>} */
  #options = {};
  #isStale = true;
  #isBusy = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #pause;
  #key;
  #signal;

  /**
   * @param {string} key
   * @param {AbortSignal} signal
   */
  constructor(key, signal) {
    this.#key = key;
    this.#signal = signal;
    readings.add(this);
    signal.addEventListener("abort", () => readings.delete(this));
  }

  /**
   * @param {Topic[]} topics
   * @param {Options<T>} options
   */
  want(topics, options) {
    this.#isStale ||= options.version !== this.#options.version;
    this.#topics = topics;
    this.#options = options;
    void this.#readIfDue();
  }

  /** @param {Topic[]} topics */
  noteChanges(topics) {
    const isFinal = this.value !== undefined && this.#options.isFinal?.(this.value);
    if (!isFinal && topics.some((topic) => this.#topics.includes(topic))) this.refresh();
  }

  refresh() {
    this.#isStale = true;
    void this.#readIfDue();
  }

  async #readIfDue() {
    const { read, pauseMs, inBackground } = this.#options;
    const isUnseen = document.hidden && !inBackground && this.value !== undefined;
    if (!this.#isStale || this.#isBusy || this.#pause || isUnseen || this.#signal.aborted) return;
    this.#isStale = false;
    this.#isBusy = true;
    try {
      this.value = await (read ? read(this.#signal, this.value) : get(this.#key, this.#signal));
      this.error = undefined;
    } catch (error) {
      if (this.#signal.aborted) return;
      this.error = /** @type {Error} */ (error);
      if (isOutage(error)) this.#isStale = true;
      else this.value = undefined;
    }
    this.#isBusy = false;
    this.#pauseFor(isOutage(this.error) ? RETRY_MS : pauseMs);
    // The drawing asks for this reading again, which starts the next request if one is due.
    redraw();
  }

  /** @param {number | undefined} ms */
  #pauseFor(ms) {
    if (!ms) return;
    this.#pause = setTimeout(() => {
      this.#pause = undefined;
      void this.#readIfDue();
    }, ms);
  }
}
