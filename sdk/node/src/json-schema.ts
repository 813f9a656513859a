/** Reads a card's schema, which may be in the short form, as JSON Schema. docs/cards.md gives the rules. */
import { isRecord } from "./json.js";
import type { Json } from "./protos.js";

export function asJsonSchema(schema: Json): Json {
  if (!isShortForm(schema)) return schema;
  const properties: [string, unknown][] = [];
  const required: string[] = [];
  for (const [name, field] of Object.entries<Json>(schema)) {
    const { required: isRequired, ...keywords } = field;
    if (isRequired === true) required.push(name);
    // A list is JSON Schema's own `required`, which names the fields of this field.
    properties.push([name, typeof isRequired === "boolean" ? keywords : field]);
  }
  return { type: "object", properties: Object.fromEntries(properties), required };
}

function isShortForm(schema: unknown): boolean {
  if (!isRecord(schema)) return false;
  const fields = Object.values(schema);
  if (fields.length === 0 || !fields.every(isRecord)) return false;
  const { properties } = schema;
  return !isRecord(properties) || !Object.values(properties).every(isSchema);
}

function isSchema(value: unknown): boolean {
  return isRecord(value) || typeof value === "boolean";
}
