// Writes src/protos.ts from proto/: the descriptors, the table of RPCs, and a type for each message.
// The types follow Reach's JSON form, not protobuf's, so no stock generator makes them. They differ from that JSON only
// in their fields' names, which are in camel case.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import protobuf from "protobufjs";

const PROTO_ROOT = new URL("../../../proto/reach/", import.meta.url);
const PROTO_FOLDERS = ["v1/", "files/v1/"];
const PACKAGES = ["reach.v1", "reach.files.v1"];
const OUTPUT = new URL("../src/protos.ts", import.meta.url);

/** Any other scalar is a number. */
const SCALAR_TYPES = { string: "string", bool: "boolean", "google.protobuf.Timestamp": "string" };

function loadProtos() {
  const root = protobuf.Root.fromJSON(protobuf.common.get("google/protobuf/timestamp.proto"));
  for (const folder of PROTO_FOLDERS) {
    // options.proto only declares options, which protobufjs reads without their declarations.
    const files = readdirSync(new URL(folder, PROTO_ROOT)).filter((name) => name !== "options.proto");
    for (const file of files) {
      const text = readFileSync(new URL(folder + file, PROTO_ROOT), "utf8");
      // `alternateCommentMode` keeps the `//` comments, which become the types' documentation.
      protobuf.parse(text, root, { alternateCommentMode: true });
    }
  }
  root.resolveAll();
  return root;
}

/** Renames an enum's values as the hub's JSON spells them: `STOP_REASON_EVICTED` becomes `evicted`. */
function respellValues(protoEnum) {
  const prefixLength = protoEnum.valuesById[0].length - "UNSPECIFIED".length;
  const keepsUpperCase = protoEnum.options?.["(upper_case)"];
  const values = {};
  for (const [protoName, number] of Object.entries(protoEnum.values)) {
    const name = protoName.slice(prefixLength);
    values[keepsUpperCase ? name : name.toLowerCase()] = number;
  }
  protoEnum.values = values;
}

function docComment({ comment }) {
  return `/** ${comment.replaceAll("*/", "*\\/")} */\n`;
}

function enumSource(protoEnum) {
  const names = Object.keys(protoEnum.values).filter((name) => protoEnum.values[name] !== 0);
  const union = names.map((name) => `"${name}"`).join(" | ");
  return `${docComment(protoEnum)}export type ${protoEnum.name} = ${union};`;
}

function fieldSource(field) {
  const type = SCALAR_TYPES[field.type] ?? field.resolvedType?.name ?? "number";
  if (field.map) return `${field.name}: Record<string, ${type}>`;
  if (field.repeated) return `${field.name}: ${type}[]`;
  // protobufjs treats an `optional` field as a `oneof` with one member.
  const isOptional = field.options?.proto3_optional;
  if (field.partOf && !isOptional) return `${field.name}?: ${type}`;
  if (field.partOf || field.resolvedType) return `${field.name}: ${type} | null`;
  return `${field.name}: ${type}`;
}

function messageSource(message) {
  if (message.name === "Json") {
    return "/** A user's JSON value. An integer past 2^53 is a `bigint`. */\nexport type Json = any;";
  }
  const fields = message.fieldsArray.map((field) => `${docComment(field)}${fieldSource(field)};`);
  return `${docComment(message)}export interface ${message.name} {\n${fields.join("\n")}\n}`;
}

/** The interface that leads from a message's name to its type. */
function messageIndexSource(messages) {
  const members = messages.map(({ name }) => `${name}: ${name};`);
  return `export interface Messages {\n${members.join("\n")}\n}`;
}

/** Null for an RPC that has no HTTP route. */
function httpRouteOf(method) {
  const option = method.parsedOptions?.[0]["(http)"] ?? {};
  const verb = ["get", "post", "delete"].find((each) => each in option);
  if (!verb) return null;
  return {
    method: verb.toUpperCase(),
    path: option[verb],
    documentField: option.document_field ?? "",
    cursorField: option.cursor_field ?? "",
    hasNamedEvents: "event_oneof" in option,
  };
}

function rpcTableSource(services) {
  const table = {};
  for (const method of services.flatMap((service) => service.methodsArray)) {
    const serviceName = method.parent.fullName.replace(/^\./, "");
    table[method.name] = {
      path: `/${serviceName}/${method.name}`,
      request: method.resolvedRequestType.name,
      response: method.resolvedResponseType.name,
      twoWay: Boolean(method.requestStream),
      streams: Boolean(method.responseStream),
      http: httpRouteOf(method),
    };
  }
  return `export const RPCS = ${JSON.stringify(table)} as const;`;
}

const root = loadProtos();
const declarations = PACKAGES.flatMap((name) => root.lookup(name).nestedArray);
const enums = declarations.filter((each) => each instanceof protobuf.Enum);
const messages = declarations.filter((each) => each instanceof protobuf.Type);
const services = declarations.filter((each) => each instanceof protobuf.Service);
// This changes `root` too, so the descriptors below have the same spelling as the types.
for (const protoEnum of enums) respellValues(protoEnum);

const parts = [
  "// Made by scripts/generate.js. Do not edit.",
  ...enums.map(enumSource),
  ...messages.map(messageSource),
  messageIndexSource(messages),
  rpcTableSource(services),
  `export const DESCRIPTORS: object = ${JSON.stringify(root.toJSON())};`,
];
writeFileSync(OUTPUT, parts.join("\n\n") + "\n");
