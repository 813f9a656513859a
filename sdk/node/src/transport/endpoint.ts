/** Turns a user's options and the environment into an endpoint: how to reach a hub, and as whom. */
import { InvalidArgumentError, type ReachError, UnauthenticatedError } from "../errors.js";
import { rereadToken, type TokenOptions, type TokenSource, tokenSourceOf, unverifiedClaims } from "./tokens.js";
import { connectionError, type TransportName, TRANSPORTS } from "./transport.js";

export interface ConnectionOptions extends TokenOptions {
  /** The hub's one address, which is the gateway's. Default: `REACH_URL`, or `http://127.0.0.1:8080`. */
  registryUrl?: string;
  /** The team, where there is no token to give it. Default: `REACH_TEAM`, or `default`. */
  team?: string;
  /** Default `grpc`. */
  transport?: TransportName;
}

export const CONNECTION_KEYS = ["registryUrl", "token", "tokenFile", "team", "transport"];

/** It is plain data, so that it can be sent to a worker thread. */
export interface Endpoint {
  url: string;
  transport: TransportName;
  /** The name and the team, for a hub that has no token to take them from. */
  memberHeaders: Record<string, string>;
  tokens: TokenSource;
  /** Equal for endpoints that reach the same team of the same hub, as far as their settings show. */
  teamIdentity: string;
  /** Equal for endpoints that are also the same member of that team, and so have the same inbox. */
  memberIdentity: string;
}

const DEFAULT_ADDRESS = "http://127.0.0.1:8080";
const HTTP_URL_WITHOUT_PASSWORD = /^https?:\/\/[^@]+$/i;
const LOOPBACK_HOST = /\/\/(127\.0\.0\.1|\[::1\])(?=[:/]|$)/;

export function endpointOf(options: ConnectionOptions, memberName: string | undefined): Endpoint {
  const { transport = "grpc", team = process.env.REACH_TEAM } = options;
  const url = hubUrlOf(options);
  if (!TRANSPORTS.includes(transport)) {
    throw new InvalidArgumentError(`\`transport\` must be one of ${TRANSPORTS.join(", ")}`);
  }
  const tokens = tokenSourceOf(options);

  const memberHeaders: Record<string, string> = {};
  if (memberName) memberHeaders["reach-as"] = encodeURIComponent(memberName);
  if (team) memberHeaders["reach-team"] = encodeURIComponent(team);

  const claims = unverifiedClaims(tokens.token);
  // In a provider's token, only the hub's settings say which claims are the name and the team.
  const isReachToken = Boolean(claims.role && claims.team);
  const hubIdentity = url.replace(LOOPBACK_HOST, "//localhost");
  const teamIdentity = JSON.stringify([hubIdentity, isReachToken ? claims.team : team || "default"]);
  // A provider's subject need not be the name, but it does tell one bearer from another.
  const member =
    isReachToken || !claims.sub ? memberName || claims.sub || "lead" : [memberName, claims.iss, claims.sub];
  const memberIdentity = teamIdentity + JSON.stringify(member);
  return { url, transport, memberHeaders, tokens, teamIdentity, memberIdentity };
}

/** The headers that say who is calling. */
export function callerHeaders({ memberHeaders }: Endpoint, token: string): Record<string, string> {
  return token ? { ...memberHeaders, authorization: `Bearer ${token}` } : memberHeaders;
}

/** Turns the refusal of a token that has since been replaced into an error after which a request is resent. */
export function allowForNewToken({ url, tokens }: Endpoint, error: ReachError, sentToken: string): ReachError {
  if (!(error instanceof UnauthenticatedError) || rereadToken(tokens) === sentToken) return error;
  return connectionError(url, "cut", `the token has been replaced, and the old one was refused: ${error.message}`);
}

/** The hub's address, with no query and no slash at the end. */
function hubUrlOf(options: ConnectionOptions): string {
  const address = options.registryUrl || process.env.REACH_URL || DEFAULT_ADDRESS;
  if (!HTTP_URL_WITHOUT_PASSWORD.test(address) || !URL.canParse(address)) {
    throw new InvalidArgumentError(
      "the hub's address must be like http://127.0.0.1:8080: http or https, with no password",
    );
  }
  const { origin, pathname } = new URL(address);
  return origin + pathname.replace(/\/$/, "");
}
