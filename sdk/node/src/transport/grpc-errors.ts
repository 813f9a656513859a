/** Turns a gRPC status into the SDK's error. */
import * as grpc from "@grpc/grpc-js";
import protobuf from "protobufjs";
import { LimitExceededError, PermissionDeniedError, ReachError, UnauthenticatedError } from "../errors.js";
import { parseJson } from "../json.js";
import type { Json } from "../protos.js";
import { connectionError, wrongAddressError } from "./transport.js";

/** The parts of `google.rpc.Status` that hold the message and an `ErrorInfo`. */
const STATUS_PROTOS = protobuf.parse(`syntax = "proto3";
    message Status { string message = 2; repeated Any details = 3; }
    message Any { string type_url = 1; bytes value = 2; }
    message ErrorInfo { string reason = 1; string domain = 2; map<string, string> metadata = 3; }`).root;

interface StatusMessages {
  Status: { message: string; details: { typeUrl: string; value: Uint8Array }[] };
  ErrorInfo: { reason: string; domain: string; metadata: Record<string, string> };
}

/** grpc-js has one code for a connection that failed and for one that was never made. Only the text differs. */
const NEVER_CONNECTED =
  /^(No connection established|Name resolution failed|Channel closed before|Received HTTP status)/;
/** A code of the operating system, such as `ECONNREFUSED`. */
const SYSTEM_ERROR_CODE = /\bE[A-Z_]{4,}\b/;

export function errorFromStatus(status: grpc.ServiceError, url: string): ReachError {
  const encoded = status.metadata.get("grpc-status-details-bin") as Buffer[];
  return errorFromHub(encoded, status.details) ?? errorFromConnection(status, url);
}

/** Reads a status that the hub has sent as a message. */
export function errorFromBody(encoded: Buffer): ReachError | undefined {
  return errorFromHub([encoded], "");
}

/** Returns undefined if the hub did not make this status. */
function errorFromHub(encoded: Buffer[], fallbackMessage: string): ReachError | undefined {
  const richStatuses = encoded.map((bytes) => decode("Status", bytes));
  const info = findErrorInfo(richStatuses);
  if (!info) return undefined;
  // The plain status's message is only the fallback, since grpc-js leaves `?` and `#` percent-encoded in it.
  const message = richStatuses[0]?.message || fallbackMessage;
  return ReachError.from({ code: info.reason, message, details: parseDetails(info.metadata) });
}

function findErrorInfo(richStatuses: StatusMessages["Status"][]): StatusMessages["ErrorInfo"] | undefined {
  const attachments = richStatuses.flatMap(({ details }) => details);
  for (const { typeUrl, value } of attachments) {
    if (!typeUrl.endsWith("/google.rpc.ErrorInfo")) continue;
    const info = decode("ErrorInfo", value);
    if (info.domain === "reach") return info;
  }
  return undefined;
}

/** An `ErrorInfo` holds only text. The hub lists in `json_keys` the details whose text is JSON. */
function parseDetails(metadata: Record<string, Json>): Record<string, Json> {
  const { json_keys: jsonKeys, ...details } = metadata;
  for (const key of jsonKeys?.split(",") ?? []) details[key] = parseJson(details[key]);
  return details;
}

function decode<Name extends keyof StatusMessages>(name: Name, bytes: Uint8Array): StatusMessages[Name] {
  const type = STATUS_PROTOS.lookupType(name);
  return type.toObject(type.decode(bytes), { defaults: true }) as StatusMessages[Name];
}

/** For a status that gRPC itself or a proxy made. */
function errorFromConnection({ code, details }: grpc.ServiceError, url: string): ReachError {
  switch (code) {
    case grpc.status.UNIMPLEMENTED:
      return wrongAddressError(url);
    case grpc.status.UNAUTHENTICATED:
      return new UnauthenticatedError(details);
    case grpc.status.PERMISSION_DENIED:
      return new PermissionDeniedError(details);
    case grpc.status.OUT_OF_RANGE:
      return new LimitExceededError(details);
    default: {
      const failure = NEVER_CONNECTED.test(details) ? "refused" : "cut";
      const cause = SYSTEM_ERROR_CODE.exec(details)?.[0] ?? details;
      return connectionError(url, failure, cause);
    }
  }
}
