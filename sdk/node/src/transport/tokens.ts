/** Where a caller's token comes from: a text that never changes, or a file that something else keeps fresh. */
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { InvalidArgumentError } from "../errors.js";
import { createLog, reasonOf } from "../log.js";

export interface TokenOptions {
  /** If it is missing or empty: what `tokenFile` holds, or else `REACH_TOKEN`. */
  token?: string;
  /** A file with the token, which is read again as it changes. Default: `REACH_TOKEN_FILE`. */
  tokenFile?: string | URL;
}

/** It is plain data, so that it can be sent to a worker thread. Each thread then reads the file for itself. */
export interface TokenSource {
  /** The latest token. It is empty if the caller has none. */
  token: string;
  file?: { path: string; readAtMs: number; hasWarned: boolean };
}

const CACHE_MS = 1000;
/** The hub signs its own tokens with this, and never accepts it from a provider. */
const REACH_ALGORITHM = "HS256";
const NOT_VISIBLE_ASCII = /[^!-~]/;

export function tokenSourceOf({ token, tokenFile }: TokenOptions): TokenSource {
  const file = tokenFile || process.env.REACH_TOKEN_FILE;
  if (!token && file) {
    // Links are not resolved, since Kubernetes replaces a token by pointing a link at another folder.
    const path = file instanceof URL ? fileURLToPath(file) : resolve(file);
    return { token: readToken(path), file: { path, readAtMs: Date.now(), hasWarned: false } };
  }
  // A token that was read from a file ends in a line break.
  const text = (token || process.env.REACH_TOKEN || "").trim();
  if (NOT_VISIBLE_ASCII.test(text)) {
    throw new InvalidArgumentError("the token holds a space, or a character that is not ASCII");
  }
  return { token: text };
}

export function currentToken(source: TokenSource): string {
  // Threads share only the wall clock, which may be set back.
  const isFresh = !source.file || Math.abs(Date.now() - source.file.readAtMs) < CACHE_MS;
  return isFresh ? source.token : rereadToken(source);
}

/** A file may be caught while it is being replaced, so the last token stands in for one that cannot be read. */
export function rereadToken(source: TokenSource): string {
  const { file } = source;
  if (!file) return source.token;
  file.readAtMs = Date.now();
  try {
    source.token = readToken(file.path);
    file.hasWarned = false;
  } catch (error) {
    if (!file.hasWarned)
      createLog("agent-reach-sdk", "warn")("warn", `${reasonOf(error)}; its last token stays in use`);
    file.hasWarned = true;
  }
  return source.token;
}

/**
 * What a token says of its bearer. Only the hub checks the signature.
 * Of a provider's token it gives only the issuer and the subject, since the hub's settings say what the rest means.
 */
export function unverifiedClaims(token: string): Record<string, unknown> {
  const [encodedHeader = "", encodedClaims = ""] = token.split(".");
  const claims = decodePart(encodedClaims);
  if (decodePart(encodedHeader).alg === REACH_ALGORITHM) return claims;
  return { iss: claims.iss, sub: claims.sub };
}

function decodePart(encoded: string): Record<string, unknown> {
  try {
    return JSON.parse(Buffer.from(encoded, "base64url").toString()) ?? {};
  } catch {
    return {};
  }
}

function readToken(path: string): string {
  let token: string;
  try {
    // Trimming also removes a byte-order mark.
    token = readFileSync(path, "utf8").trim();
  } catch (error) {
    throw new InvalidArgumentError(`cannot read the token file ${path}: ${reasonOf(error)}`);
  }
  if (!token) throw new InvalidArgumentError(`the token file ${path} is empty`);
  if (NOT_VISIBLE_ASCII.test(token)) {
    throw new InvalidArgumentError(`the token file ${path} holds a space, or a character that is not ASCII`);
  }
  return token;
}
