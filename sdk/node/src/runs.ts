/** Graphs as users give them, and runs as users see them. */
import type { CallOptions } from "./call-options.js";
import { InvalidGraphError } from "./errors.js";
import { idempotencyKeyInGraph } from "./graph-key.js";
import type { HubConnection } from "./hub-connection.js";
import type { Keyed } from "./idempotency-key.js";
import { stringifyJson } from "./json.js";
import { reasonOf } from "./log.js";
import type { Written } from "./messages/check.js";
import { toJson } from "./messages/encoding.js";
import type * as v1 from "./protos.js";
import type { Json } from "./protos.js";

/** A graph, with the keys of a graph's file. */
export type Graph = Written<Omit<v1.CreateRunRequest, "document" | "from">>;

/** One of a graph's `nodes`. */
export type GraphNode = Written<v1.Node>;

/** A run. `taskId` is its `runId`, and `outputs` has the output of each of `nodes` that succeeded. */
export type Task = v1.Run & { taskId: string; outputs: Record<string, Json> };

/** Each of these outranks the graph's own. The labels and the budget cover the calls of all its nodes. */
export interface TaskOptions extends Keyed, Pick<CallOptions, "labels" | "budget"> {
  /** What mappings read as `input`. */
  input?: unknown;
}

export interface RetryOptions {
  /** Also run the nodes whose outcome is unknown. */
  force?: boolean;
  /** Replay no journal. */
  fresh?: boolean;
  /** Amounts that replace those of the same names in the run's budget. What it has used so far still counts. */
  budget?: CallOptions["budget"];
}

export interface GraphDocument {
  /** The graph as YAML or JSON text. */
  document: string;
  /** The idempotency key that the graph itself gives, if any. */
  ownKey: string | undefined;
}

/** A graph is always sent as text, unchecked, so that the hub alone judges it and can list every fault. */
export function toGraphDocument(graph: Graph | string): GraphDocument {
  if (typeof graph === "string") return { document: graph, ownKey: idempotencyKeyInGraph(graph) };
  try {
    const document = toJson("CreateRunRequest", graph, stringifyJson);
    return { document, ownKey: graph.idempotencyKey ?? graph.idempotency_key };
  } catch (error) {
    throw new InvalidGraphError(`the graph has a fault: ${reasonOf(error)}`);
  }
}

/** Nodes for an open run are sent as text too. */
export function toNodesDocument(nodes: readonly GraphNode[]): string {
  try {
    return toJson("AddNodesRequest", { nodes }, stringifyJson);
  } catch (error) {
    throw new InvalidGraphError(`the addition has a fault: ${reasonOf(error)}`);
  }
}

/** Fetches the remaining pages of a run's nodes, and adds them to `run`. */
export async function withAllNodes(hub: HubConnection, run: v1.Run, signal?: AbortSignal): Promise<v1.Run> {
  while (run.nextPageToken) {
    const page = await hub.rpc("GetRun", { runId: run.runId, pageToken: run.nextPageToken }, signal);
    run.nodes.push(...page.nodes);
    run.nextPageToken = page.nextPageToken;
  }
  return run;
}

export function asTask(run: v1.Run): Task {
  const succeededNodes = run.nodes.filter(({ state }) => state === "SUCCEEDED");
  const outputs = Object.fromEntries(succeededNodes.map(({ id, output }) => [id, output]));
  return { ...run, taskId: run.runId, outputs };
}
