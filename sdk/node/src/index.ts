/** The Node SDK of Reach: `AgentNode` serves skills, and `Orchestrator` calls them. */
export { AgentNode } from "./agent.js";
export type { AgentOptions } from "./agent-options.js";
export type { CallDefaults, CallOptions } from "./call-options.js";
export { Orchestrator, type OrchestratorOptions } from "./client.js";
export type { AfterJson, Context } from "./context.js";
export * from "./errors.js";
export type { Chunk, Progress, Reset } from "./event-queue.js";
export type { OfferHook, RequestHook } from "./hooks.js";
export type { AskOptions, ReceiveOptions } from "./journal/waits.js";
export { parseJson, stringifyJson } from "./json.js";
export type { ListCallsOptions, UsageOptions } from "./listing.js";
export type { LogLevel } from "./log.js";
export type { Amounts } from "./output.js";
export type {
  AddTasksResponse,
  Agent,
  CallResponse,
  Decision,
  GetUsageResponse,
  InboxMessage,
  JournalEntry,
  Json,
  Offer,
  RouteResponse,
  Run,
  RunItem,
  RunNode,
  SavedGraph,
  SendMessageResponse,
  SendToCallResponse,
  Trace,
} from "./protos.js";
export { type Request, type RequestOptions, RequestStatus } from "./requests.js";
export type { Graph, GraphNode, RetryOptions, Task, TaskOptions } from "./runs.js";
export { type Capability, type Handler, skill } from "./skills.js";
export type { BoardOptions, BoardTask, ClaimOptions, FinishOptions, NewTask } from "./tasks.js";
export type { AnthropicTool, OpenAITool } from "./team-tools.js";
export type { StreamEvent, StreamOptions, WatchOptions, WatchUrlOptions } from "./watching.js";
