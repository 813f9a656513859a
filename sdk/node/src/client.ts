/** The public client. It has a method for each thing that a user can ask of the hub. */
import { type Abortable, CALL_OPTION_KEYS, type CallDefaults, type CallOptions, Envelopes } from "./call-options.js";
import { TaskFailedError, TaskTimeoutError } from "./errors.js";
import { checkIsObject, checkKeys } from "./faults.js";
import { HubConnection, LONG_POLL_MS } from "./hub-connection.js";
import { type Keyed, newIdempotencyKey, withIdempotencyKey } from "./idempotency-key.js";
import { Inbox } from "./inbox.js";
import { getUsage, listCalls, type ListCallsOptions, type UsageOptions } from "./listing.js";
import { allPages } from "./pages.js";
import type * as v1 from "./protos.js";
import type { Json } from "./protos.js";
import { asRequest, type Request, type RequestOptions } from "./requests.js";
import { parentContext } from "./running-handler.js";
import {
  asTask,
  type Graph,
  type GraphNode,
  type RetryOptions,
  type Task,
  type TaskOptions,
  toGraphDocument,
  toNodesDocument,
  withAllNodes,
} from "./runs.js";
import {
  type BoardOptions,
  type BoardTask,
  type ClaimOptions,
  claimTask,
  type FinishOptions,
  listTasks,
  type NewTask,
} from "./tasks.js";
import {
  type AnthropicTool,
  errorTextForModel,
  listTools,
  type OpenAITool,
  type ToolFormat,
  useTool,
} from "./team-tools.js";
import { CONNECTION_KEYS, type ConnectionOptions, endpointOf } from "./transport/endpoint.js";
import {
  streamCall,
  type StreamEvent,
  type StreamOptions,
  watchCall,
  type WatchOptions,
  watchUrl,
  type WatchUrlOptions,
} from "./watching.js";

export interface OrchestratorOptions extends ConnectionOptions {
  /** The caller's name, where there is no token to give it. Default `lead`. */
  name?: string;
  /** For calls that do not set these themselves. */
  callDefaults?: CallDefaults;
}

/** A client of a hub. It connects when it is first used, and holds no process open while it is idle. */
export class Orchestrator {
  protected readonly hub: HubConnection;
  protected readonly envelopes: Envelopes;
  readonly #inbox: Inbox;

  constructor(options: OrchestratorOptions = {}) {
    checkKeys("the client", options, [...CONNECTION_KEYS, "name", "callDefaults"]);
    this.hub = new HubConnection(endpointOf(options, options.name));
    this.envelopes = new Envelopes(options.callDefaults);
    this.#inbox = new Inbox(this.hub);
  }

  /** Calls a skill by its name, or by what is wanted in any words, and gives its result. */
  async call<Result = Json>(intent: string, payload?: unknown, options: CallOptions = {}): Promise<Result> {
    const envelope = this.envelopes.make(intent, payload, options);
    const response = await this.hub.call(envelope, options.signal);
    return response.result;
  }

  /** Like `call`, with the handler's chunks and reports first. Leaving the loop early hangs up. */
  async *stream(intent: string, payload?: unknown, options: StreamOptions = {}): AsyncGenerator<StreamEvent, void> {
    checkKeys("the call", options, [...CALL_OPTION_KEYS, "nested"]);
    const { nested, ...callOptions } = options;
    const envelope = this.envelopes.make(intent, payload, callOptions);
    yield* streamCall(this.hub, envelope, { nested, signal: options.signal });
  }

  /** Gives a call's stored chunks, then those that follow, and ends as `stream` does. */
  async *watchCall(idempotencyKey: string, options: WatchOptions = {}): AsyncGenerator<StreamEvent, void> {
    yield* watchCall(this.hub, idempotencyKey, options);
  }

  /** Gives a URL from which a page of any origin can read a call's events, and nothing else, with no token. */
  async watchUrl(idempotencyKey: string, options: WatchUrlOptions = {}): Promise<string> {
    return watchUrl(this.hub, idempotencyKey, options);
  }

  /** Stores a call, and gives its `idempotencyKey` and `state` at once. The call needs no caller to stay. */
  async startCall(intent: string, payload?: unknown, options: CallOptions = {}): Promise<v1.CallResponse> {
    return this.hub.startCall(this.envelopes.make(intent, payload, options), options.signal);
  }

  /** Keeps a message for a call's handler, until its `receive` takes it. `data` is any JSON but `null`. */
  async sendToCall(key: string, data: unknown, options: Keyed = {}): Promise<v1.SendToCallResponse> {
    return this.hub.rpc("SendToCall", { ...withIdempotencyKey(options), key, data });
  }

  /** Gives every entry of a call's journal, in the order in which they were first stored. */
  async getJournal(idempotencyKey: string, options: Abortable = {}): Promise<v1.JournalEntry[]> {
    checkKeys("the read", options, ["signal"]);
    return this.hub.readJournal(idempotencyKey, options.signal);
  }

  /** Gives a call's state, and its outcome once it has one. `waitMs`, up to 25 s, waits for that. */
  async getCall(
    idempotencyKey: string,
    { signal, ...options }: { waitMs?: number } & Abortable = {},
  ): Promise<v1.CallResponse> {
    return this.hub.rpc("GetCall", { ...options, idempotencyKey }, signal);
  }

  /** Gives the team's calls, newest first, without their results. Those that wait or are suspended are among them. */
  async listCalls(options: ListCallsOptions = {}): Promise<v1.CallResponse[]> {
    return listCalls(this.hub, options);
  }

  /** Sums what the team's handlers have reported: for each group, and in `total`. */
  async getUsage(options: UsageOptions = {}): Promise<v1.GetUsageResponse> {
    return getUsage(this.hub, options);
  }

  /** Cancels a call and its nested calls. Gives the ending that came first, which may be a result. */
  async cancelCall(idempotencyKey: string): Promise<v1.CallResponse> {
    return this.hub.rpc("CancelCall", { idempotencyKey });
  }

  /** Explains where an intent would go, and calls nothing. */
  async route(
    intent: string,
    payload?: unknown,
    options: Pick<CallOptions, "to" | "routing"> = {},
  ): Promise<v1.RouteResponse> {
    // The envelope is made only to check the options, and to merge `routing` with the client's defaults.
    const { routing } = this.envelopes.make(intent, undefined, options);
    return this.hub.rpc("Route", { ...options, intent, payload, routing });
  }

  /** Starts a run of a graph, given as an object or as the text of a YAML or JSON file. */
  async createTaskGraph(graph: Graph | string, options: TaskOptions = {}): Promise<Task> {
    const { document, ownKey } = toGraphDocument(graph);
    const idempotencyKey = options.idempotencyKey || ownKey || newIdempotencyKey();
    return asTask(await this.hub.rpc("CreateRun", { ...options, document, idempotencyKey }));
  }

  /** Gives a run as it stands, with all its nodes. */
  async getRun(taskId: string, { signal }: Abortable = {}): Promise<Task> {
    const run = await this.hub.rpc("GetRun", { runId: taskId }, signal);
    return asTask(await withAllNodes(this.hub, run, signal));
  }

  /** Waits for a run to succeed. Throws `TaskTimeoutError` or `TaskFailedError` if it ends otherwise. */
  async waitForCompletion(taskId: string, options: Abortable = {}): Promise<Task> {
    checkKeys("the wait", options, ["signal"]);
    let run: v1.Run;
    do {
      run = await this.hub.rpc("GetRun", { runId: taskId, waitMs: LONG_POLL_MS }, options.signal);
    } while (run.state === "RUNNING");

    const task = asTask(await withAllNodes(this.hub, run, options.signal));
    if (task.state === "SUCCEEDED") return task;
    if (task.state === "TIMED_OUT") throw new TaskTimeoutError(task);
    throw new TaskFailedError(task);
  }

  /** Cancels what is left of a run. */
  async cancelRun(taskId: string): Promise<Task> {
    return asTask(await this.hub.rpc("CancelRun", { runId: taskId }));
  }

  /** Runs again what did not succeed in an ended run. */
  async retryRun(taskId: string, options: RetryOptions = {}): Promise<Task> {
    return asTask(await this.hub.rpc("RetryRun", { ...options, runId: taskId }));
  }

  /** Adds all of the nodes to an open run, or none. The answer lists no nodes. */
  async addNodes(taskId: string, nodes: readonly GraphNode[], options: Keyed = {}): Promise<Task> {
    checkKeys("the addition", options, ["idempotencyKey"]);
    const request = { ...withIdempotencyKey(options), runId: taskId, document: toNodesDocument(nodes) };
    return asTask(await this.hub.rpc("AddNodes", request));
  }

  /** Lets an open run end once its nodes have. The answer lists no nodes. */
  async closeRun(taskId: string): Promise<Task> {
    return asTask(await this.hub.rpc("CloseRun", { runId: taskId }));
  }

  /** Gives the items of a node that has `for_each`, in its list's order. */
  async listItems(
    taskId: string,
    nodeId: string,
    options: { state?: v1.NodeState } & Abortable = {},
  ): Promise<v1.RunItem[]> {
    checkKeys("the list", options, ["state", "signal"]);
    const request = { runId: taskId, nodeId, state: options.state };
    const readPage = (pageToken: string) => this.hub.rpc("ListRunItems", { ...request, pageToken }, options.signal);
    const pages = await allPages(readPage);
    return pages.flatMap((page) => page.items);
  }

  /**
   * Saves a graph under its `graphName`. It is an object, or the text of a YAML or JSON file. Changed content is a new
   * version. The graph is then a skill of that name, and runs on its `schedule`. Only an operator may.
   */
  async saveGraph(graph: Graph | string): Promise<v1.SavedGraph> {
    const { document } = toGraphDocument(graph);
    return this.hub.rpc("SaveGraph", { document });
  }

  /** Gives the team's saved graphs by name, without their documents and versions. */
  async listGraphs(): Promise<v1.SavedGraph[]> {
    const pages = await allPages((pageToken) => this.hub.rpc("ListGraphs", { pageToken }));
    return pages.flatMap((page) => page.graphs);
  }

  /** Gives a saved graph with its `versions`, and the `document` of the latest one or of `version`. */
  async getGraph(name: string, options: { version?: number } = {}): Promise<v1.SavedGraph> {
    checkKeys("the read", options, ["version"]);
    return this.hub.rpc("GetGraph", { ...options, graphName: name });
  }

  /** Stops a graph's schedule. It can still be started and called. Only an operator may. */
  async pauseGraph(name: string): Promise<v1.SavedGraph> {
    return this.hub.rpc("PauseGraph", { graphName: name });
  }

  /** Lets a paused schedule go on from now. Only an operator may. */
  async resumeGraph(name: string): Promise<v1.SavedGraph> {
    return this.hub.rpc("ResumeGraph", { graphName: name });
  }

  /**
   * Forgets a graph and its versions. Its runs go on. Only an operator may. It throws `NotFoundError` if the graph is
   * gone, also when an outage has lost the answer to this removal.
   */
  async removeGraph(name: string): Promise<v1.SavedGraph> {
    return this.hub.rpc("RemoveGraph", { graphName: name });
  }

  /** Starts a run of a saved graph's latest version. `input` and `budget` replace its own, and `labels` are added. */
  async startGraph(name: string, input?: unknown, options: Omit<TaskOptions, "input"> = {}): Promise<Task> {
    checkKeys("the run", options, ["idempotencyKey", "labels", "budget"]);
    return asTask(await this.hub.rpc("StartGraph", { ...withIdempotencyKey(options), graphName: name, input }));
  }

  /** Adds all of the tasks to a board, or none. A board is made at its first use. */
  async addTasks(tasks: readonly NewTask[], options: BoardOptions & Keyed = {}): Promise<v1.AddTasksResponse> {
    checkKeys("the addition", options, ["board", "idempotencyKey"]);
    return this.hub.rpc("AddTasks", { ...withIdempotencyKey(options), tasks });
  }

  /** Gives a board's tasks, in the order in which they were added. Those of a closed board are under its run's id. */
  async listTasks(options: BoardOptions & Abortable = {}): Promise<BoardTask[]> {
    return listTasks(this.hub, options);
  }

  /** Takes a task, with its parents' results. Gives `null` if none became ready within `waitMs`. */
  async claimTask(options: ClaimOptions = {}): Promise<BoardTask | null> {
    return claimTask(this.hub, options);
  }

  /** Ends this caller's claim on a task. */
  async finishTask(id: string, options: FinishOptions = {}): Promise<BoardTask> {
    checkKeys("the finish", options, ["outcome", "result", "board", "idempotencyKey"]);
    return this.hub.rpc("FinishTask", { ...withIdempotencyKey(options), id });
  }

  /** Makes a claimed task ready again, or a failed one with its descendants. Only an operator may. */
  async releaseTask(id: string, options: BoardOptions & Keyed = {}): Promise<BoardTask> {
    checkKeys("the release", options, ["board", "idempotencyKey"]);
    return this.hub.rpc("ReleaseTask", { ...withIdempotencyKey(options), id });
  }

  /** Lets a board's run end once its tasks have, and gives that run. The name's next use makes a new board. */
  async closeBoard(options: BoardOptions & Keyed = {}): Promise<Task> {
    checkKeys("the closing", options, ["board", "idempotencyKey"]);
    return asTask(await this.hub.rpc("CloseBoard", withIdempotencyKey(options)));
  }

  /** Gives the runs, calls and requests of a trace as a tree. `failed` keeps only what leads to an error. */
  async getTrace(traceId: string, options: { failed?: boolean } = {}): Promise<v1.Trace> {
    checkKeys("the read", options, ["failed"]);
    return this.hub.rpc("GetTrace", { ...options, traceId });
  }

  /**
   * Asks a member to approve or reject. Any type names a protocol. Inside a handler, the request is part of that call,
   * and is withdrawn if the attempt ends without a result.
   */
  async createRequest(type: string, to: string, payload?: unknown, options: RequestOptions = {}): Promise<Request> {
    const request = {
      ...withIdempotencyKey(options),
      type,
      to,
      payload,
      parentContext: parentContext(this.hub.endpoint),
    };
    return asRequest(await this.hub.rpc("CreateRequest", request));
  }

  /** Asks an agent to finish its calls and leave. */
  async requestShutdown(agentId: string, options: { reason?: string } & RequestOptions = {}): Promise<Request> {
    checkIsObject("the request", options, "reason");
    const { reason, ...rest } = options;
    return this.createRequest("shutdown", agentId, { reason }, rest);
  }

  /** Asks for approval of a plan: text, or `{summary, files, risk, change_count}`. */
  async submitPlan(plan: string | object, options: { to?: string } & RequestOptions = {}): Promise<Request> {
    checkIsObject("the plan", options, "to");
    const { to = "lead", ...rest } = options;
    return this.createRequest("plan", to, plan, rest);
  }

  /** Gives a request as it stands. */
  async getRequest(reqId: string): Promise<Request> {
    return asRequest(await this.hub.rpc("GetRequest", { reqId }));
  }

  /** Waits until a request is no longer pending. Look at its `status`: a rejection is not thrown. */
  async waitForResponse(reqId: string, options: Abortable = {}): Promise<Request> {
    checkKeys("the wait", options, ["signal"]);
    let request: v1.Request;
    do {
      request = await this.hub.rpc("GetRequest", { reqId, waitMs: LONG_POLL_MS }, options.signal);
    } while (request.status === "pending");
    return asRequest(request);
  }

  /** Gives the first page of the requests that wait for this caller's answer, oldest first. */
  async getPending(): Promise<Request[]> {
    const { requests } = await this.hub.rpc("GetPending", {});
    return requests.map(asRequest);
  }

  /** Answers a request. A rejection's payload is commonly `{reason, suggestion}`. */
  async respond(reqId: string, decision: v1.Decision, payload?: unknown): Promise<Request> {
    return asRequest(await this.hub.rpc("Respond", { reqId, decision, payload }));
  }

  /** Withdraws a request that this caller made. */
  async cancelRequest(reqId: string): Promise<Request> {
    return asRequest(await this.hub.rpc("CancelRequest", { reqId }));
  }

  /** Puts text, or any JSON, in a member's inbox. The answer's `delivery` says whether the member is present. */
  async sendMessage(to: string, content: unknown, options: Keyed = {}): Promise<v1.SendMessageResponse> {
    return this.hub.rpc("SendMessage", { ...withIdempotencyKey(options), to, content });
  }

  /** Sends a message to every teammate. */
  async broadcast(content: unknown, options: Keyed = {}): Promise<v1.SendMessageResponse> {
    return this.sendMessage("*", content, options);
  }

  /**
   * Gives the first page of this caller's messages, oldest first, waiting up to `waitMs` for one. They are
   * acknowledged in the background once this has returned, so an abort loses none. With `ack: false` they stay until
   * `ackMessages`, so that a reader that dies loses none.
   */
  async readInbox(options: { waitMs?: number; ack?: boolean } & Abortable = {}): Promise<v1.InboxMessage[]> {
    checkKeys("the read", options, ["waitMs", "ack", "signal"]);
    const { waitMs = 0, ack = true, signal } = options;
    const messages = await this.#inbox.read(waitMs, signal);
    if (ack) this.#inbox.acknowledgeInBackground(messages);
    return messages;
  }

  /** Removes messages from this caller's inbox, and gives how many were there. */
  async ackMessages(ids: string[]): Promise<number> {
    const { acknowledged } = await this.hub.rpc("AckMessages", { ids });
    return acknowledged;
  }

  /** Gives every agent of the team, offline ones included. */
  async listTeammates(): Promise<v1.Agent[]> {
    const pages = await allPages((pageToken) => this.hub.rpc("ListAgents", { pageToken }));
    return pages.flatMap((page) => page.agents);
  }

  /** What waits for this caller's answer, as a `<pending-requests>` block for a model. Empty if nothing does. */
  async pendingRequestsBlock(): Promise<string> {
    const { block } = await this.hub.rpc("GetPending", {});
    return block;
  }

  /** The team tools, as a model's API wants them. */
  teamTools(format?: "anthropic"): Promise<AnthropicTool[]>;
  teamTools(format: "openai"): Promise<OpenAITool[]>;
  async teamTools(format: ToolFormat = "anthropic"): Promise<(AnthropicTool | OpenAITool)[]> {
    return listTools(this.hub, format);
  }

  /**
   * Uses a team tool, and gives text for the model: the result or what went wrong, then what is pending. `input` may
   * be JSON text, as OpenAI's API gives it. Only an abort is thrown.
   */
  async dispatchTool(name: string, input?: unknown, { signal, ...options }: Keyed & Abortable = {}): Promise<string> {
    try {
      return await useTool(this.hub, this.#inbox, { name, input, options, signal });
    } catch (error) {
      signal?.throwIfAborted();
      return errorTextForModel(error);
    }
  }

  /** Hangs up on whatever is waiting, acknowledges the messages that were read, and ends this client. */
  async close(): Promise<void> {
    this.hub.close();
    await this.#inbox.close();
  }
}
