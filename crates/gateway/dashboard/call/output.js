// What a call and its nested calls have emitted, live.

import { h, memo } from "../dom.js";
import { events, hasCode, path } from "../hub.js";
import { escapeInvisible, indent } from "../json.js";
import { section } from "../parts.js";
import { keep, redraw } from "../state.js";
import { persistInView } from "../streams.js";

/** @import { Call, Chunk } from "../api.js" */
/** @typedef {{id: number, source: string, skill: string, text: string}} Piece */

/** Of a longer output, only the end is kept. */
const KEPT_CHARS = 200_000;
const AT_END_PX = 8;

/**
 * @param {Call} call
 * @param {boolean} isOpen
 */
export function outputView({ idempotency_key: key }, isOpen) {
  const output = keep(`output ${key}`, (signal) => new Output(key, signal));
  if (output.pieces.length === 0) {
    return isOpen && section("Output", null, h("p", "panel muted", "It has emitted nothing so far."));
  }
  const note = output.isCut && h("span", "muted", `its last ${KEPT_CHARS.toLocaleString()} characters`);
  return section(
    "Output",
    note,
    memo([output, output.lastId], () => output.view()),
  );
}

class Output {
  /** @type {Piece[]} */
  pieces = [];
  lastId = 0;
  isCut = false;
  #hasEnded = false;
  /** The box follows new output, unless the user has scrolled up. */
  #isAtEnd = true;
  #key;

  /**
   * @param {string} key
   * @param {AbortSignal} signal
   */
  constructor(key, signal) {
    this.#key = key;
    persistInView(signal, (inView) => this.#follow(inView));
  }

  /** @param {AbortSignal} signal */
  async #follow(signal) {
    if (this.#hasEnded) return;
    try {
      for await (const batch of events(path`calls/${this.#key}/events?nested=true&after_id=${this.lastId}`, signal)) {
        for (const { name, id, data } of batch) this.#take(name, id, data);
        this.#trim();
        redraw();
      }
    } catch (error) {
      // The key has expired, and now belongs to another call with a shorter stream.
      if (hasCode(error, "INVALID_ARGUMENT")) Object.assign(this, { lastId: 0, pieces: [] });
      throw error;
    }
    if (!this.#hasEnded) throw new Error("The stream ended before its call.");
  }

  /**
   * @param {string} kind
   * @param {number} id
   * @param {any} data
   */
  #take(kind, id, data) {
    this.lastId = id || this.lastId;
    if (kind === "chunk") this.pieces.push({ id, source: data.idempotency_key, skill: data.skill, text: textOf(data) });
    if (kind === "reset") this.pieces = this.pieces.filter((piece) => piece.id <= data.after);
    if (kind === "end") this.#hasEnded = true;
  }

  #trim() {
    let room = KEPT_CHARS;
    const overflowing = this.pieces.findLastIndex((piece) => {
      room -= Math.max(1, piece.text.length);
      return room < 0;
    });
    const piece = this.pieces[overflowing];
    if (!piece) return;
    piece.text = piece.text.slice(-room);
    this.pieces.splice(0, overflowing);
    this.isCut = true;
  }

  view() {
    /** @type {Piece[]} */
    const passages = [];
    for (const piece of this.pieces) {
      const last = passages.at(-1);
      if (last?.source === piece.source) last.text += piece.text;
      else passages.push({ ...piece });
    }
    const scroll = (/** @type {{target: HTMLElement}} */ { target }) => {
      this.#isAtEnd = target.scrollTop + target.clientHeight >= target.scrollHeight - AT_END_PX;
    };
    const drawn = (/** @type {HTMLElement} */ box) => {
      if (this.#isAtEnd) box.scrollTop = box.scrollHeight;
    };
    return h("div", { class: "panel output", tabindex: 0, scroll, drawn }, passages.map(passageView));
  }
}

/** @param {Piece} passage */
function passageView({ id, skill, text }) {
  const source = skill && h("p", "source", `From ${escapeInvisible(skill)}`);
  return h("div", { key: id, class: skill ? "nested" : undefined }, source, h("pre", "text", text));
}

/**
 * Strings run on, as a model's tokens do. Any other value is JSON on a line of its own.
 * @param {Chunk} chunk
 */
function textOf({ data }) {
  if (data?.startsWith('"')) return String(JSON.parse(data));
  return `${indent(data ?? "null").replace(/\n */g, " ")}\n`;
}
