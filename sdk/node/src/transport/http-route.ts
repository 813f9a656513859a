/** Spreads an RPC's request over the path, the query and the body of its HTTP route. */
import { InvalidArgumentError } from "../errors.js";
import type { MessageName } from "../messages/descriptors.js";
import { toJson } from "../messages/encoding.js";
import { RPCS } from "../protos.js";
import type { Rpc } from "./transport.js";

export interface HttpRequest {
  method: string;
  /** It includes the query. */
  path: string;
  body?: string;
}

/** A message's fields, by their names in snake case. */
type Fields = Map<string, unknown>;

/** A part of a route's path that stands for a field, such as `{run_id}`. */
const PATH_PARAMETERS = /\{(\w+)\}/g;

export function toHttpRequest(rpc: Rpc, message: object): HttpRequest {
  const messageName = RPCS[rpc].request;
  const { method, path: pathPattern, documentField } = RPCS[rpc].http!;

  const isBodyWholeMessage = method === "POST" && !documentField;
  if (isBodyWholeMessage) {
    const hasParameters = pathPattern.includes("{");
    const path = hasParameters ? fillPath(pathPattern, fieldsOf(messageName, message)) : pathPattern;
    return { method, path, body: toJson(messageName, message) };
  }

  // The body is one field, such as a graph's text, or there is none. The query gets the fields that are left.
  const fields = fieldsOf(messageName, message);
  const path = fillPath(pathPattern, fields);
  const body = takeField(fields, documentField);
  return { method, path: `${path}?${toQuery(fields)}`, body };
}

/** A list repeats its name for each item, and a map is written as JSON. */
function toQuery(fields: Fields): URLSearchParams {
  const query = new URLSearchParams();
  for (const [name, value] of fields) {
    const items: unknown[] = Array.isArray(value) ? value : [value];
    for (const item of items) query.append(name, typeof item === "string" ? item : JSON.stringify(item));
  }
  return query;
}

/** A user's JSON stays text, which is how a query and a document need it. */
function fieldsOf(messageName: MessageName, message: object): Fields {
  const json = toJson(messageName, message, ({ text }) => JSON.stringify(text));
  return new Map(Object.entries(JSON.parse(json)));
}

/** Removes from `fields` those that it puts in the path. */
function fillPath(pathPattern: string, fields: Fields): string {
  return pathPattern.replace(PATH_PARAMETERS, (_match, name: string) => {
    const value = takeField(fields, name);
    if (!value) throw new InvalidArgumentError(`\`${name}\` is missing`);
    return encodeURIComponent(value);
  });
}

/** It is only for fields that hold text. */
function takeField(fields: Fields, name: string): string | undefined {
  const value = fields.get(name) as string | undefined;
  fields.delete(name);
  return value;
}
