// The renderer. A page describes its elements with `h`, and `render` changes only what differs from the last
// description. So an element keeps its focus, its scroll position and what was typed in it. A string is always text.

import { redraw } from "./state.js";

/**
 * Attributes by name. A function listens to the event of its name, and the page is drawn again after it. Some names
 * are special:
 * - `key` tells an element from its siblings. Without one, its place among them does.
 * - `style` is an object of CSS properties.
 * - `value` is set only when it differs from the last description, so what the user has typed stays.
 * - `mounted` gets the element once, when it is in the page. `drawn` gets it after each drawing.
 * @typedef {Record<string, string | number | boolean | null | undefined | Style | ((event: any) => unknown)>} Props
 */
/** @typedef {Record<string, string | undefined>} Style */
/** @typedef {{tag: string, props: Props, children: Child[]}} Tag */
/** @typedef {{inputs: unknown[], draw: (isExpanded: boolean, expand: () => void) => Tag}} Memo */
/** @typedef {Tag | Memo | string} View */
/** @typedef {View | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {{inputs: unknown[], isExpanded: boolean, isStale: boolean}} MemoState */
/** @typedef {{node: Element | Text, props: Props, children: Map<string, Drawn>, memo?: MemoState}} Drawn */

const SVG = "http://www.w3.org/2000/svg";
const NOT_ATTRIBUTES = new Set(["key", "style", "value", "mounted", "drawn"]);

/** @type {WeakMap<Element, Map<string, Drawn>>} */
const roots = new WeakMap();
/** @type {WeakMap<EventTarget, Props>} */
const listeners = new WeakMap();
/** @type {(() => void)[]} */
let hooks = [];

/**
 * Describes an element.
 * @param {string} tag
 * @param {Props | string} [props] Or just its class.
 * @param {Child[]} children
 * @returns {Tag}
 */
export function h(tag, props = {}, ...children) {
  return { tag, props: typeof props === "string" ? { class: props } : props, children };
}

/**
 * Describes an element that is costly to draw. `draw` runs again only when an input changes, or after it has called
 * `expand`. It must not use `keep`, or hold another memo.
 * @param {unknown[]} inputs
 * @param {Memo["draw"]} draw
 * @returns {Memo}
 */
export function memo(inputs, draw) {
  return { inputs, draw };
}

/**
 * Makes the contents of `root` match `children`. If the element with the focus goes, the nearest one around it that has
 * `tabindex="-1"` gets the focus, so that Tab goes on from there.
 * @param {Element} root
 * @param {Child[]} children
 */
export function render(root, ...children) {
  const focused = document.activeElement;
  const refuges = refugesOf(focused);
  if (!roots.has(root)) root.replaceChildren();
  roots.set(root, patchChildren(root, roots.get(root) ?? new Map(), children));
  if (focused instanceof HTMLElement && document.activeElement !== focused) {
    [focused, ...refuges].find((element) => element.isConnected)?.focus({ preventScroll: true });
  }
  const due = hooks;
  hooks = [];
  for (const hook of due) hook();
}

/** @param {Element | null} element */
function refugesOf(element) {
  const refuges = [];
  for (let around = element?.parentElement; around; around = around.parentElement) {
    if (around.getAttribute("tabindex") === "-1") refuges.push(around);
  }
  return refuges;
}

/**
 * @param {Element} parent
 * @param {Map<string, Drawn>} before
 * @param {Child[]} children
 */
function patchChildren(parent, before, children) {
  /** @type {Map<string, Drawn>} */
  const after = new Map();
  for (const [key, view] of byKey(children, "", new Map())) after.set(key, patch(parent, before.get(key), view));
  for (const [key, { node }] of before) {
    if (after.get(key)?.node !== node) node.remove();
  }
  let next = parent.firstChild;
  for (const { node } of after.values()) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  return after;
}

/**
 * A child that is left out still counts as a place, so those after it keep their elements when it comes and goes.
 * @param {Child[]} children
 * @param {string} prefix
 * @param {Map<string, View>} found
 */
function byKey(children, prefix, found) {
  children.forEach((child, place) => {
    if (!child) return;
    if (Array.isArray(child)) {
      byKey(child, `${prefix}${place}.`, found);
      return;
    }
    const own = typeof child === "object" && "props" in child ? child.props.key : undefined;
    const key = `${prefix}key ${own}`;
    found.set(own === undefined || found.has(key) ? `${prefix}${place}` : key, child);
  });
  return found;
}

/**
 * @param {Element} parent
 * @param {Drawn | undefined} before
 * @param {View} view
 * @returns {Drawn}
 */
function patch(parent, before, view) {
  if (typeof view === "string") return patchText(before, view);
  if ("inputs" in view) return patchMemo(parent, before, view);
  const old = before?.node instanceof Element && before.node.localName === view.tag ? before : undefined;
  const element = /** @type {HTMLElement} */ (old?.node ?? create(parent, view.tag));
  const oldProps = old?.props ?? {};
  const { props } = view;
  patchAttributes(element, oldProps, props);
  patchStyle(element, /** @type {Style} */ (oldProps.style ?? {}), /** @type {Style} */ (props.style ?? {}));
  const children = patchChildren(element, old?.children ?? new Map(), view.children);
  // A select can take a value only once it has its options.
  if (props.value !== oldProps.value) Object.assign(element, { value: props.value ?? "" });
  for (const hook of [!old && props.mounted, props.drawn]) {
    if (typeof hook === "function") hooks.push(() => hook(element));
  }
  return { node: element, props, children };
}

/**
 * @param {Element} parent
 * @param {string} tag
 */
function create(parent, tag) {
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

/**
 * @param {Drawn | undefined} before
 * @param {string} text
 * @returns {Drawn}
 */
function patchText(before, text) {
  if (!(before?.node instanceof Text)) return { node: new Text(text), props: {}, children: new Map() };
  const old = before.node.data;
  // Text that only grows is appended, which keeps what the user has selected in it.
  if (!text.startsWith(old)) before.node.data = text;
  else if (text !== old) before.node.appendData(text.slice(old.length));
  return before;
}

/**
 * @param {Element} parent
 * @param {Drawn | undefined} before
 * @param {Memo} view
 * @returns {Drawn}
 */
function patchMemo(parent, before, { inputs, draw }) {
  const old = before?.memo;
  const isSame = old?.inputs.length === inputs.length && old.inputs.every((input, at) => input === inputs[at]);
  if (before && isSame && !old.isStale) return before;
  const state = { inputs, isExpanded: isSame && old.isExpanded, isStale: false };
  const expand = () => Object.assign(state, { isExpanded: true, isStale: true });
  return { ...patch(parent, before, draw(state.isExpanded, expand)), memo: state };
}

/**
 * Compares with the last description and not with the element, so a `details` that the user has opened stays open.
 * @param {Element} element
 * @param {Props} before
 * @param {Props} props
 */
function patchAttributes(element, before, props) {
  listeners.set(element, props);
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (value === before[name] || NOT_ATTRIBUTES.has(name)) continue;
    if (typeof value === "function") element.addEventListener(name, dispatch);
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
}

/**
 * @param {HTMLElement} element
 * @param {Style} before
 * @param {Style} style
 */
function patchStyle(element, before, style) {
  for (const name of Object.keys({ ...before, ...style })) {
    if (style[name] !== before[name]) element.style.setProperty(name, style[name] ?? "");
  }
}

/** @param {Event} event */
function dispatch(event) {
  const listener = event.currentTarget && listeners.get(event.currentTarget)?.[event.type];
  if (typeof listener !== "function") return;
  listener(event);
  redraw();
}
