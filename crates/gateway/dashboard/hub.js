// The hub's public HTTP API, in the name of whoever is signed in. Every request ends if the hub goes silent.

import { credentials } from "./credentials.js";
import { parseAnswer } from "./json.js";

/** @import { Failure } from "./api.js" */
/** @typedef {{signal?: AbortSignal, silenceMs?: number}} Options */
/** @typedef {{name: string, id: number, data: any}} ServerEvent */

/** The longest wait for the next byte of an answer. A large answer on a slow link may take longer in all. */
const SILENCE_MS = 10_000;
/** The hub sends something on a quiet stream every 15 s. */
export const STREAM_SILENCE_MS = 25_000;
export const NOT_ANSWERING = "The hub does not answer.";

export class HubError extends Error {
  /** @param {Failure} failure */
  constructor({ code, message, details }) {
    super(message);
    this.code = code;
    this.details = details;
  }
}

/**
 * @param {unknown} error
 * @param {string[]} codes
 */
export function hasCode(error, ...codes) {
  return error instanceof HubError && codes.includes(error.code);
}

/**
 * A path with each value escaped.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} values
 */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * A route with those of `fields` that are not empty in its query. A list gives its field once for each value.
 * @param {string} route
 * @param {Record<string, string | number | boolean | string[] | null | undefined>} fields
 */
export function withQuery(route, fields) {
  const pairs = Object.entries(fields).flatMap(([name, given]) =>
    [given].flat().flatMap((value) => (value ? path`${name}=${String(value)}` : [])),
  );
  if (pairs.length === 0) return route;
  return route + (route.includes("?") ? "&" : "?") + pairs.join("&");
}

/**
 * @param {string} route Under `/v1/`, unless it starts with `./`.
 * @param {AbortSignal} [signal]
 */
export function get(route, signal) {
  return answerOf(receive(route, {}, { signal }));
}

/**
 * @param {string} route
 * @param {object | string} body Text is sent as it is.
 * @param {Options} [options]
 */
export function post(route, body, options = {}) {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return answerOf(receive(route, { method: "POST", body: text }, options));
}

/**
 * The first page, with the `field` of the later pages in it, until that has `limit` values.
 * @param {string} route
 * @param {string} field
 * @param {AbortSignal} signal
 */
export async function getPages(route, field, signal, limit = Infinity) {
  const read = (/** @type {number} */ wanted, page_token = "") =>
    get(withQuery(route, { page_size: Math.min(wanted, 1000), page_token }), signal);
  const all = await read(limit);
  while (all.next_page_token && all[field].length < limit) {
    const page = await read(limit - all[field].length, all.next_page_token);
    all[field].push(...page[field]);
    all.next_page_token = page.next_page_token;
  }
  return all;
}

/**
 * Server-sent events, as many at a time as have arrived. `EventSource` cannot send a token.
 * @param {string} route
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<ServerEvent[]>}
 */
export async function* events(route, signal, silenceMs = STREAM_SILENCE_MS) {
  let rest = "";
  for await (const text of receive(route, { headers: { accept: "text/event-stream" } }, { signal, silenceMs })) {
    const blocks = (rest + text).split("\n\n");
    rest = blocks.pop() ?? "";
    const found = blocks.flatMap(parseEvent);
    yield found.filter((event) => event.name !== "error");
    const failure = found.find((event) => event.name === "error");
    if (failure) throw new HubError(failure.data.error);
  }
}

/** A key that makes a resend safe. */
export function randomKey() {
  const bytes = crypto.getRandomValues(new Uint8Array(32));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * @param {string} block
 * @returns {ServerEvent[]} Nothing for a comment.
 */
function parseEvent(block) {
  const lines = block.split("\n");
  const field = (/** @type {string} */ prefix) =>
    lines
      .filter((line) => line.startsWith(prefix))
      .map((line) => line.slice(prefix.length))
      .join("\n")
      .trim();
  const data = field("data:");
  return data ? [{ name: field("event:"), id: Number(field("id:")), data: parseAnswer(data) }] : [];
}

/**
 * @param {AsyncIterable<string>} pieces
 * @returns {Promise<any>}
 */
async function answerOf(pieces) {
  return parseAnswer(await joined(pieces));
}

/** @param {AsyncIterable<string>} pieces */
async function joined(pieces) {
  let text = "";
  for await (const piece of pieces) text += piece;
  return text;
}

/**
 * The text of a successful answer, as it arrives. A broken or silent connection is `UNAVAILABLE`.
 * @param {string} route
 * @param {RequestInit} request
 * @param {Options} options
 */
async function* receive(route, request, { signal, silenceMs = SILENCE_MS }) {
  const giveUp = new AbortController();
  let timer = setTimeout(() => giveUp.abort(), silenceMs);

  /** @param {Response} response */
  async function* textOf({ body }) {
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
      clearTimeout(timer);
      timer = setTimeout(() => giveUp.abort(), silenceMs);
      yield piece.value;
    }
  }

  try {
    const response = await fetch(route.startsWith("./") ? route : `v1/${route}`, {
      ...request,
      headers: signed(request.headers),
      signal: signal ? AbortSignal.any([signal, giveUp.signal]) : giveUp.signal,
      // With the cache on, Chromium holds a request back while another tab reads the same address.
      cache: "no-store",
    });
    if (!response.ok) throw refusal(response.status, await joined(textOf(response)));
    yield* textOf(response);
  } catch (error) {
    signal?.throwIfAborted();
    if (error instanceof HubError) throw error;
    const message = giveUp.signal.aborted ? NOT_ANSWERING : "The hub cannot be reached.";
    throw new HubError({ code: "UNAVAILABLE", message });
  } finally {
    clearTimeout(timer);
    giveUp.abort();
  }
}

/** @param {HeadersInit} [given] */
function signed(given) {
  const { token, name, team } = credentials();
  const headers = new Headers(given);
  if (token) {
    headers.set("authorization", `Bearer ${token}`);
  } else {
    headers.set("reach-as", encodeURIComponent(name || "lead"));
    headers.set("reach-team", encodeURIComponent(team || "default"));
  }
  return headers;
}

/**
 * @param {number} status
 * @param {string} text The hub's error, or whatever a proxy has put in its place.
 */
function refusal(status, text) {
  const ofProxy = { code: "UNAVAILABLE", message: `The answer has the HTTP status ${status}.` };
  try {
    const { error } = parseAnswer(text);
    return new HubError(error.code ? error : ofProxy);
  } catch {
    return new HubError(ofProxy);
  }
}
