/** Finds a team's calls, and sums what they have used. */
import type { Abortable } from "./call-options.js";
import { checkKeys, type Fault, throwIfFaults } from "./faults.js";
import type { HubConnection } from "./hub-connection.js";
import { checkMessage } from "./messages/check.js";
import type * as v1 from "./protos.js";

/** A time, also as RFC 3339 text, or a span before now, such as `90s`, `30m`, `1h` or `7d`. */
export type Since = Date | string;

/** A call must match all that is given. */
export interface ListCallsOptions extends Abortable, Partial<Pick<v1.ListCallsRequest, "agentId" | "skill" | "from">> {
  state?: v1.CallState;
  /** Labels that it has, among others. */
  labels?: Readonly<Record<string, string>>;
  since?: Since;
  /** The most calls to give. Default 100. */
  limit?: number;
}

export interface UsageOptions extends Abortable {
  /** `skill`, `agent`, or the name of a label. Default `skill`. */
  by?: string;
  /** Default: all that the hub keeps. */
  since?: Since;
}

const DEFAULT_LIMIT = 100;
const MAX_PAGE_SIZE = 1000;

export async function listCalls(hub: HubConnection, options: ListCallsOptions): Promise<v1.CallResponse[]> {
  checkKeys("the list", options, ["state", "agentId", "skill", "from", "labels", "since", "limit", "signal"]);
  const { labels, since, limit = DEFAULT_LIMIT, signal, ...plainFilters } = options;
  if (!Number.isSafeInteger(limit) || limit < 1) {
    throwIfFaults("the list", [{ path: ["limit"], message: "must be a whole number of at least 1" }]);
  }
  const filters = { ...plainFilters, label: labelFilters(labels), since: sinceAsText(since) };
  const calls: v1.CallResponse[] = [];
  let pageToken = "";
  do {
    const pageSize = Math.min(limit - calls.length, MAX_PAGE_SIZE);
    const page = await hub.rpc("ListCalls", { ...filters, pageSize, pageToken }, signal);
    calls.push(...page.calls);
    pageToken = page.nextPageToken;
  } while (pageToken && calls.length < limit);
  return calls;
}

export async function getUsage(hub: HubConnection, options: UsageOptions): Promise<v1.GetUsageResponse> {
  checkKeys("the sum", options, ["by", "since", "signal"]);
  return hub.rpc("GetUsage", { by: options.by, since: sinceAsText(options.since) }, options.signal);
}

function labelFilters(labels: ListCallsOptions["labels"]): string[] {
  const checked = checkMessage("CallRequest", { labels }, "the list");
  const pairs = Object.entries(checked.labels ?? {});
  // The hub would take the rest of such a name for a part of the value.
  const badPairs = pairs.filter(([name]) => name.includes("="));
  const faults = badPairs.map(([name]): Fault => ({ path: ["labels", name], message: "a name cannot hold `=`" }));
  throwIfFaults("the list", faults);
  return pairs.map(([name, value]) => `${name}=${value}`);
}

/** An invalid date becomes text that the hub refuses. */
function sinceAsText(since: Since | undefined): string | undefined {
  if (!(since instanceof Date)) return since;
  return since.toJSON() ?? String(since);
}
