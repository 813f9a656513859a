// Makes elements. A string always becomes text, and never markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} [attributes] Or just its class. A function listens to the event of its name.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @param {Element} element
 * @param {Child[]} children
 */
export function show(element, ...children) {
  element.replaceChildren(...children.filter((child) => !!child).map((child) => /** @type {Node | string} */ (child)));
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Shows a list, and keeps the element of each item that has not changed, with its focus and what was typed in it.
 * @template T
 * @param {Element} list
 * @param {T[]} items
 * @param {(item: T) => Element} draw
 * @param {Element} [empty]
 */
export function showList(list, items, draw, empty) {
  const drawn = new Map([...list.children].map((child) => [drawnFrom.get(child), child]));
  const wanted = items.map((item) => {
    const version = JSON.stringify(item);
    const element = drawn.get(version) ?? draw(item);
    drawnFrom.set(element, version);
    return element;
  });
  const kept = new Set(wanted.length || !empty ? wanted : [empty]);
  [...list.children].filter((child) => !kept.has(child)).forEach((child) => child.remove());
  let next = list.firstElementChild;
  for (const element of kept) {
    if (element === next) next = next.nextElementSibling;
    else list.insertBefore(element, next);
  }
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  show(element, ...children);
  return element;
}
