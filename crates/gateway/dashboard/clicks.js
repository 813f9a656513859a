// Makes a click or a key act only on what the user could see when they decided on it.

import { h } from "./dom.js";
import { keep, redrawIn } from "./state.js";

/** @import { Child, Props } from "./dom.js" */

/** How long a button stays disabled after it appears or moves. A person reacts, and double-clicks, in less. */
const SETTLE_MS = 700;
/** For this long after the pointer moves, the user may be about to click what is under it. */
const AIMING_MS = 2000;

/**
 * @typedef {object} ButtonState
 * @property {string} position Where in the page it was last seen.
 * @property {ReturnType<typeof setTimeout>} [timer] Enables it.
 * @property {boolean} [hadFocus] Whether it lost the focus by being disabled.
 */

/** @type {WeakMap<Element, ButtonState>} */
const states = new WeakMap();
/** @type {Element | null} The button on which the pointer went down, if that has been enabled ever since. */
let pressed = null;
let pointerMovedAt = -Infinity;
let pageHeight = 0;
let scrolledTo = 0;

/**
 * A button that changes something. It is disabled until it has stood still for a moment, and while it is inside an
 * element with `aria-busy`. With no `action`, it submits its form. Another label makes it another button.
 * @param {string} label
 * @param {string} classes
 * @param {() => unknown} [action]
 */
export function actionButton(label, classes, action) {
  const click = (/** @type {MouseEvent} */ event) => {
    const isByKeyboard = event.detail === 0;
    const isSingleClick = event.detail === 1 && pressed === event.currentTarget;
    if (isByKeyboard || isSingleClick) action?.();
    else event.preventDefault();
  };
  const type = action ? "button" : "submit";
  return h("button", { key: label, class: `action ${classes}`, type, disabled: true, click }, label);
}

/**
 * A form that Enter submits from a field of one line, and Ctrl+Enter from any. That works even while its
 * `actionButton` settles, since the focus stays with its form wherever that moves.
 * @param {Props} props
 * @param {(form: HTMLFormElement) => unknown} action
 * @param {Child[]} children
 */
export function actionForm(props, action, ...children) {
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    action(/** @type {HTMLFormElement} */ (event.currentTarget));
  };
  const keydown = (/** @type {KeyboardEvent} */ event) => {
    const submits = event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey;
    if (event.key !== "Enter" || event.isComposing || !submits) return;
    event.preventDefault();
    if (!event.repeat) /** @type {HTMLFormElement} */ (event.currentTarget).requestSubmit();
  };
  return h("form", { ...props, submit, keydown }, ...children);
}

/**
 * What is typed or chosen in a form's field.
 * @param {HTMLFormElement} form
 * @param {string} name
 */
export function valueOf(form, name) {
  return /** @type {HTMLInputElement | null} */ (form.elements.namedItem(name))?.value ?? "";
}

/** Whether the user may be about to click inside an element of the class `steady`. What would move that should wait. */
export function isAiming() {
  const leftMs = pointerMovedAt + AIMING_MS - performance.now();
  if (leftMs <= 0 || !document.querySelector(".steady:hover")) return false;
  redrawIn(leftMs);
  return true;
}

/**
 * The contents of a list: `latest`, or what it had before while the user is aiming.
 * @template T
 * @param {string} key
 * @param {T} latest
 */
export function steady(key, latest) {
  const held = keep(`steady ${key}`, () => ({ value: latest }));
  if (held.value !== latest && !isAiming()) held.value = latest;
  return held.value;
}

/** Starts to watch the page. No `actionButton` is enabled without this. */
export function guardClicks() {
  // A mutation observer runs before the next input event, so no click finds a button that has moved but is enabled.
  const attributeFilter = ["aria-busy", "class", "hidden", "open", "style"];
  const changes = { subtree: true, childList: true, characterData: true, attributeFilter };
  new MutationObserver(disableMoved).observe(document.body, changes);
  new ResizeObserver(disableMoved).observe(document.body);
  addEventListener("scroll", () => (scrolledTo = scrollY));
  addEventListener("pointermove", () => (pointerMovedAt = performance.now()));
  addEventListener("pointerdown", notePress, { capture: true });
  addEventListener("keydown", ignoreHeldEnter, { capture: true });
}

/** @param {PointerEvent} event */
function notePress({ target }) {
  pressed = target instanceof HTMLButtonElement && !target.disabled ? target : null;
}

/**
 * A held Enter would press each button that gets the focus.
 * @param {KeyboardEvent} event
 */
function ignoreHeldEnter(event) {
  if (event.repeat && event.key === "Enter" && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
}

function disableMoved() {
  /** @type {NodeListOf<HTMLButtonElement>} */
  const buttons = document.querySelectorAll("button.action");
  if (buttons.length === 0) return;
  // The user's scrolling moves nothing within the page. But a page that gets shorter can scroll by itself.
  const height = document.documentElement.scrollHeight;
  const scrolledByItself = height < pageHeight && scrollY !== scrolledTo;
  pageHeight = height;
  scrolledTo = scrollY;
  for (const button of buttons) {
    const state = states.get(button) ?? { position: "" };
    states.set(button, state);
    const position = button.closest("[aria-busy]") ? "busy" : positionOf(button);
    if (position === state.position && !scrolledByItself) continue;
    state.position = position;
    disable(button, state);
    if (position !== "busy") state.timer = setTimeout(() => enable(button, state), SETTLE_MS);
  }
}

/** @param {Element} element */
function positionOf(element) {
  const { left, top } = element.getBoundingClientRect();
  return `${Math.round(left + scrollX)} ${Math.round(top + scrollY)}`;
}

/**
 * @param {HTMLButtonElement} button
 * @param {ButtonState} state
 */
function disable(button, state) {
  clearTimeout(state.timer);
  if (pressed === button) pressed = null;
  state.hadFocus ||= document.activeElement === button;
  button.disabled = true;
}

/**
 * @param {HTMLButtonElement} button
 * @param {ButtonState} state
 */
function enable(button, state) {
  button.disabled = false;
  if (state.hadFocus && document.activeElement === document.body) button.focus({ preventScroll: true });
  state.hadFocus = false;
}
