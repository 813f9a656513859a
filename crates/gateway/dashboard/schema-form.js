// The fields of a form, made from a schema. What is typed is sent as it is, so no number is rounded.

import { valueOf } from "./clicks.js";
import { h } from "./dom.js";
import { json } from "./json-view.js";
import { checkJson, escapeInvisible, fieldOf, fieldsOf, indent, isJson, objectOf, valuesOf } from "./json.js";
import { name } from "./parts.js";

/** @import { JsonText } from "./api.js" */

/**
 * @typedef {object} Field
 * @property {string} key
 * @property {"text" | "number" | "choice" | "json"} kind
 * @property {boolean} isRequired
 * @property {string} hint
 * @property {JsonText[]} choices
 * @property {string} initial What its control holds at first.
 */

const MAX_FIELDS = 50;
/** A longer value is not put into a control. It stays as it is unless the user types another. */
const MAX_INITIAL_CHARS = 20_000;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;

export class SchemaForm {
  #schema;
  #isEdit;
  /** @type {Field[]} */
  #fields;
  /** @type {string | undefined} Set while all is typed as one JSON object. */
  #wholeJson;

  /**
   * @param {JsonText | null | undefined} schema JSON Schema, or the short form.
   * @param {JsonText | null | undefined} values An object whose fields fill in those of the same names.
   * @param {"answer" | "edit" | "input"} purpose An edit changes `values`: it has their fields too, and gives only what
   *   was changed. An input leaves the defaults to the hub.
   */
  constructor(schema, values, purpose) {
    const isEdit = purpose === "edit";
    const given = new Map(fieldsOf(values ?? "null"));
    const { rules, required } = propertiesOf(schema ?? "{}");
    const keys = new Set(isEdit ? [...given.keys(), ...rules.keys()] : rules.keys());
    // The hub takes an approval's `reason` for itself.
    if (isEdit) keys.delete("reason");
    this.#schema = schema;
    this.#isEdit = isEdit;
    this.#fields = [...keys].map((key) => {
      const rule = rules.get(key) ?? "{}";
      const isRequired = !isEdit && (required.includes(key) || fieldOf(rule, "required") === "true");
      const byDefault = purpose === "input" ? undefined : fieldOf(rule, "default");
      return fieldFor(key, rule, given.get(key) ?? byDefault, isRequired);
    });
    if (keys.size === 0 || keys.size > MAX_FIELDS) this.#wholeJson = "";
  }

  get hasRequiredFields() {
    return this.#fields.some((field) => field.isRequired);
  }

  /** @param {string} jsonLabel The label of the one field in which all can be typed as JSON. */
  view(jsonLabel) {
    if (this.#wholeJson === undefined) {
      const click = (/** @type {{target: {form: HTMLFormElement}}} */ { target }) => this.#switchToJson(target.form);
      const asJson = h("button", { class: "link", type: "button", click }, "Type JSON instead");
      return h("div", { key: "fields", class: "fields" }, this.#fields.map(fieldView), asJson);
    }
    const props = { name: "whole", rows: 4, spellcheck: "false", placeholder: '{"field": "value"}' };
    const mounted = (/** @type {HTMLElement} */ area) => this.#wholeJson && area.focus();
    return h(
      "div",
      { key: "json", class: "fields" },
      h("label", {}, jsonLabel, h("textarea", { ...props, value: this.#wholeJson, mounted })),
      this.#schema && h("details", {}, h("summary", "muted", "Schema"), json(this.#schema)),
    );
  }

  /**
   * The object that the form holds. Throws if a field cannot be read.
   * @param {HTMLFormElement} form
   * @returns {JsonText}
   */
  read(form) {
    if (this.#wholeJson !== undefined) return checkJson(valueOf(form, "whole").trim() || "{}", "What you typed");
    return objectOf(this.#filledIn(form).map(({ field, typed }) => [field.key, jsonOf(field, typed)]));
  }

  /**
   * The fields that are to be sent, each with what its control holds.
   * @param {HTMLFormElement} form
   */
  #filledIn(form) {
    const all = this.#fields.map((field, place) => ({ field, typed: valueOf(form, `field-${place}`) }));
    return all.filter(({ field, typed }) => typed !== (this.#isEdit ? field.initial : ""));
  }

  /**
   * A field that cannot be read yet is carried over as it was typed, so that the user can finish it there.
   * @param {HTMLFormElement} form
   */
  #switchToJson(form) {
    const text = objectOf(
      this.#filledIn(form).map(({ field, typed }) => [
        field.key,
        field.kind === "text" ? JSON.stringify(typed) : typed,
      ]),
    );
    this.#wholeJson = isJson(text) ? indent(text) : text;
  }
}

/**
 * A schema's fields with their rules. It tells the two forms of schema apart as the hub does.
 * @param {JsonText} schema
 */
function propertiesOf(schema) {
  const top = fieldsOf(schema) ?? [];
  const properties = fieldsOf(fieldOf(schema, "properties") ?? "null");
  const isObject = (/** @type {[string, JsonText]} */ [, value]) => value.startsWith("{");
  const isJsonSchema = !top.every(isObject) || properties?.every(isObject);
  if (!isJsonSchema) return { rules: new Map(top), required: [] };
  const required = valuesOf(fieldOf(schema, "required") ?? "[]").map((key) => JSON.parse(key));
  return { rules: new Map(properties), required };
}

/**
 * @param {string} key
 * @param {JsonText} rule
 * @param {JsonText | undefined} whole The value to start with.
 * @param {boolean} isRequired
 * @returns {Field}
 */
function fieldFor(key, rule, whole, isRequired) {
  const keyword = (/** @type {string} */ word) => JSON.parse(fieldOf(rule, word) ?? "null");
  const value = whole && whole.length <= MAX_INITIAL_CHARS ? whole : undefined;
  const type = keyword("type") ?? (whole && typeof JSON.parse(whole));
  const choices = valuesOf(fieldOf(rule, "enum") ?? (type === "boolean" ? "[true, false]" : "[]")).map(indent);
  const kind = kindOf(type, choices, value);
  const initial = value && (kind === "text" ? JSON.parse(value) : indent(value));
  const hints = [
    keyword("description"),
    fieldOf(rule, "minimum") && `at least ${fieldOf(rule, "minimum")}`,
    fieldOf(rule, "maximum") && `at most ${fieldOf(rule, "maximum")}`,
    !whole && fieldOf(rule, "default") && `by default ${fieldOf(rule, "default")}`,
    kind === "json" && "as JSON",
    whole !== value && "its present value is too long to show here",
  ];
  const hint = hints.filter((part) => typeof part === "string").join(" · ");
  return { key, kind, isRequired, hint, choices, initial: initial ?? "" };
}

/**
 * The control for a field. A value that a plain control would change or hide is shown as JSON.
 * @param {unknown} type
 * @param {JsonText[]} choices
 * @param {JsonText | undefined} value
 * @returns {Field["kind"]}
 */
function kindOf(type, choices, value) {
  if (choices.length > 0) return !value || choices.includes(indent(value)) ? "choice" : "json";
  if (type === "number" || type === "integer") return !value || NUMBER.test(value) ? "number" : "json";
  if (type !== "string") return "json";
  const text = JSON.parse(value ?? '""');
  return typeof text === "string" && escapeInvisible(text) === text ? "text" : "json";
}

/**
 * @param {Field} field
 * @param {number} place
 */
function fieldView(field, place) {
  const title = h("span", {}, name(field.key), field.isRequired && h("span", "hint", " required"));
  const hint = field.hint && h("span", "hint", escapeInvisible(field.hint));
  // If a new schema has other fields, what was typed must stay with its own field and not with its place.
  return h("label", { key: field.key }, title, control(field, `field-${place}`), hint);
}

/**
 * @param {Field} field
 * @param {string} controlName
 */
function control({ kind, choices, initial, isRequired }, controlName) {
  const props = { name: controlName, value: initial, required: isRequired, autocomplete: "off" };
  if (kind === "choice") {
    const options = choices.map((choice) => h("option", { value: choice }, choice));
    return h("select", props, !initial && h("option", { value: "" }, "Not given"), options);
  }
  if (kind === "number") return h("input", { ...props, inputmode: "decimal" });
  const rows = Math.min(8, initial.split("\n").length + 1);
  if (kind === "json") return h("textarea", { ...props, rows, spellcheck: "false" });
  return initial.includes("\n") ? h("textarea", { ...props, rows, class: "text" }) : h("input", props);
}

/**
 * @param {Field} field
 * @param {string} typed
 * @returns {JsonText}
 */
function jsonOf({ key, kind }, typed) {
  if (kind === "text") return JSON.stringify(typed);
  if (kind === "number" && !NUMBER.test(typed.trim()))
    throw new Error(`The field ${key} takes a number, such as 12.5.`);
  return checkJson(typed.trim(), `The field ${key}`);
}
