// Draws the frame, and in it the page that the address names.

import { followAddress, place, restoreScroll } from "./address.js";
import { guardClicks } from "./clicks.js";
import { credentials } from "./credentials.js";
import { h, render } from "./dom.js";
import { identity } from "./identity.js";
import { changeFeed, isLoading, isOutage, live, readingErrors } from "./live.js";
import { finishSignIn } from "./oidc.js";
import { agentPage } from "./pages/agent.js";
import { callPage } from "./pages/call.js";
import { callsPage } from "./pages/calls.js";
import { graphPage } from "./pages/graph.js";
import { graphsPage } from "./pages/graphs.js";
import { overviewPage } from "./pages/overview.js";
import { requestPage, requestsPage } from "./pages/requests.js";
import { routePage } from "./pages/route.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { signInPage } from "./pages/sign-in.js";
import { tasksPage } from "./pages/tasks.js";
import { tracePage } from "./pages/trace.js";
import { usagePage } from "./pages/usage.js";
import { describe, empty, heading, name, pageOf } from "./parts.js";
import { keep, startDrawing } from "./state.js";
import { restoreTheme, themeButton } from "./theme.js";

/** @import { Failure, Identity, Place } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @typedef {(place: Place) => Child} Page */

/** @type {Map<string, {label?: string, all?: Page, one?: Page}>} The address of `one` has an id. */
const PAGES = new Map([
  ["", { label: "Overview", all: overviewPage }],
  ["calls", { label: "Calls", all: callsPage, one: callPage }],
  ["runs", { label: "Runs", all: runsPage, one: runPage }],
  ["requests", { label: "Requests", all: requestsPage, one: requestPage }],
  ["graphs", { label: "Graphs", all: graphsPage, one: graphPage }],
  ["tasks", { label: "Tasks", all: tasksPage }],
  ["usage", { label: "Usage", all: usagePage }],
  ["route", { label: "Routing", all: routePage }],
  ["agents", { one: agentPage }],
  ["traces", { one: tracePage }],
]);

/** Why the sign-in through a provider has just failed, and the credentials that the tab had then. */
let failedSignIn = { why: "", credentials: credentials() };

function draw() {
  const here = place();
  const refusal = findRefusal();
  const me = refusal ? undefined : identity().value;
  const feed = me && changeFeed();
  const waiting = me ? countWaiting() : "";
  // A new page, a new user or the form for a sign-in gets new elements, and the focus.
  const key = keep(`page ${here.page}/${here.id} ${Boolean(me)} ${Boolean(refusal)}`, () => Math.random());
  const contents = h("div", { key, class: "page", mounted: takeFocus }, content(here, refusal));
  render(
    document.body,
    topBar(here, me, waiting),
    h("div", { role: "alert" }, notice(feed?.failure)),
    h("main", { tabindex: -1 }, contents),
  );
  const title = [document.querySelector("h1")?.textContent, "Reach"].filter(Boolean).join(" · ");
  document.title = waiting ? `(${waiting}) ${title}` : title;
  restoreScroll(isLoading());
}

/** Why the hub does not take this tab's token, if it has said so. That holds until the user signs in again. */
function findRefusal() {
  const state = keep("refusal", () => ({ refusal: /** @type {Failure | undefined} */ (undefined) }));
  if (state.refusal) return state.refusal;
  /** @type {(Failure | undefined)[]} */
  const failures = readingErrors();
  if (identity().value) failures.push(changeFeed().failure);
  state.refusal = failures.find((failure) => failure?.code === "UNAUTHENTICATED");
  // Any role may ask who it is, so any other refusal of that also calls for another sign-in.
  const { error } = identity();
  if (error && !isOutage(error)) state.refusal ??= { code: "", message: error.message };
  return state.refusal;
}

/**
 * @param {Place} here
 * @param {Failure | undefined} refusal
 * @returns {Child}
 */
function content(here, refusal) {
  if (refusal) {
    const { token } = credentials();
    // A hub without tokens refuses only a name or a team that cannot be one.
    const usesTokens = Boolean(token) || refusal.code === "UNAUTHENTICATED";
    const ofProvider = failedSignIn.credentials === credentials() ? failedSignIn.why : "";
    const ofHub = token || !usesTokens ? refusal.message : "";
    return signInPage({ usesTokens, refusal: ofProvider || ofHub });
  }
  return pageOf("Connecting", identity(), (me) => {
    if (here.page === "sign-in") return signInPage({ me, usesTokens: me.uses_tokens });
    const page = PAGES.get(here.page)?.[here.id ? "one" : "all"];
    return page ? page(here) : [heading({ title: "No such page" }), empty("Nothing is here", "Try the links above.")];
  });
}

/** How many requests wait for the user, or nothing if none does. */
function countWaiting() {
  const count = live("pending?omit_payloads=true", ["requests"], { inBackground: true }).value?.requests.length;
  // The hub gives one page of them.
  return count >= 1000 ? "999+" : String(count || "");
}

/**
 * @param {Place} here
 * @param {Identity | undefined} me
 * @param {string} waiting
 */
function topBar(here, me, waiting) {
  const links = [...PAGES].map(([page, { label }]) => {
    const count = page === "requests" && waiting && h("span", { class: "count", title: "Waiting for you" }, waiting);
    return label && h("a", { href: `#/${page}`, "aria-current": page === here.page && "page" }, label, count);
  });
  const who = me && [h("span", "line", name(me.name), " · ", name(me.team)), " ", h("span", "chip", me.role)];
  return h(
    "header",
    "top",
    h("a", { class: "brand", href: "#/" }, h("img", { src: "dashboard/icon.svg", alt: "" }), "Reach"),
    h("nav", { "aria-label": "Pages" }, links),
    themeButton(),
    h("a", { id: "identity", class: "button quiet", href: "#/sign-in" }, who ?? "Not signed in"),
  );
}

/** @param {Failure | undefined} ofFeed */
function notice(ofFeed) {
  const outage = ofFeed ?? readingErrors().find(isOutage);
  return outage && h("p", { id: "notice" }, describe(outage.message), " What you see may be out of date.");
}

/** @param {HTMLElement} page */
function takeFocus(page) {
  const first = page.querySelector("[data-first-focus]") ?? page.parentElement;
  if (first instanceof HTMLElement) first.focus({ preventScroll: true });
}

restoreTheme();
await finishSignIn().catch((error) => {
  failedSignIn = { why: error.message, credentials: credentials() };
});
followAddress();
guardClicks();
startDrawing(draw);
