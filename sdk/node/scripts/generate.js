// Writes src/protos.ts from proto/: the descriptors, the table of RPCs, and a type for each message.
// The types follow Reach's JSON form, not protobuf's, so no stock generator makes them. Only the names differ: they
// are in camel case.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import protobuf from "protobufjs";

const protos = new URL("../../../proto/reach/", import.meta.url);
const root = protobuf.Root.fromJSON(protobuf.common.get("google/protobuf/timestamp.proto"));
for (const folder of ["v1/", "files/v1/"]) {
  for (const file of readdirSync(new URL(folder, protos)).filter((name) => name !== "options.proto")) {
    protobuf.parse(readFileSync(new URL(folder + file, protos), "utf8"), root, { alternateCommentMode: true });
  }
}
root.resolveAll();
const declared = ["reach.v1", "reach.files.v1"].flatMap((name) => root.lookup(name).nestedArray);
const all = (kind) => declared.filter((each) => each instanceof kind);
const doc = ({ comment }) => `/** ${comment.replaceAll("*/", "*\\/")} */\n`;

function enumType(choices) {
  const prefix = choices.valuesById[0].length - "UNSPECIFIED".length;
  const spell = (name) => (choices.options?.["(upper_case)"] ? name : name.toLowerCase()).slice(prefix);
  choices.values = Object.fromEntries(Object.entries(choices.values).map(([name, id]) => [spell(name), id]));
  const names = Object.keys(choices.values).filter((name) => choices.values[name] !== 0);
  return `${doc(choices)}export type ${choices.name} = ${names.map((name) => `"${name}"`).join(" | ")};`;
}

function member(field) {
  const scalar = { string: "string", bool: "boolean", "google.protobuf.Timestamp": "string" }[field.type];
  const one = scalar ?? field.resolvedType?.name ?? "number";
  if (field.map) return `${field.name}: Record<string, ${one}>`;
  if (field.repeated) return `${field.name}: ${one}[]`;
  if (field.partOf && !field.options?.proto3_optional) return `${field.name}?: ${one}`;
  return `${field.name}: ${one}${field.partOf || field.resolvedType ? " | null" : ""}`;
}

function messageType(type) {
  if (type.name === "Json")
    return "/** A user's JSON value. An integer past 2^53 is a `bigint`. */\nexport type Json = any;";
  const members = type.fieldsArray.map((field) => `${doc(field)}${member(field)};`);
  return `${doc(type)}export interface ${type.name} {\n${members.join("\n")}\n}`;
}

function rpc(method) {
  const http = method.parsedOptions?.[0]["(http)"] ?? {};
  const verb = ["get", "post", "delete"].find((each) => each in http);
  return {
    path: `/${method.parent.fullName.slice(1)}/${method.name}`,
    request: method.resolvedRequestType.name,
    response: method.resolvedResponseType.name,
    twoWay: Boolean(method.requestStream),
    streams: Boolean(method.responseStream),
    http: verb ? { method: verb.toUpperCase(), path: http[verb], documentField: http.document_field ?? "" } : null,
  };
}

const rpcs = all(protobuf.Service).flatMap((service) =>
  service.methodsArray.map((method) => [method.name, rpc(method)]),
);
const source = [
  "// Made by scripts/generate.js. Do not edit.",
  ...all(protobuf.Enum).map(enumType),
  ...all(protobuf.Type).map(messageType),
  `export interface Messages {\n${all(protobuf.Type)
    .map(({ name }) => `${name}: ${name};`)
    .join("\n")}\n}`,
  `export const RPCS = ${JSON.stringify(Object.fromEntries(rpcs))} as const;`,
  `export const DESCRIPTORS: object = ${JSON.stringify(root.toJSON())};`,
];
writeFileSync(new URL("../src/protos.ts", import.meta.url), source.join("\n\n") + "\n");
