// The parts of the hub's answers that the pages read. The protos describe each field.

/** A user's JSON value as its source text. `parseAnswer` has the list of the fields of this type. */
export type JsonText = string;

/** What the hub's stream of changes names. `identity` is added by the page at each start of that stream. */
export type Topic = "agents" | "requests" | "calls" | "runs" | "graphs" | "identity";

export interface Failure {
  code: string;
  message: string;
  details?: JsonText | null;
}

export interface Identity {
  name: string;
  team: string;
  role: string;
  groups: string[];
  uses_tokens: boolean;
  expires_at: string | null;
  now: string;
}

/** It is empty if the hub has no OpenID provider. */
export interface Provider {
  authorization_endpoint?: string;
  client_id?: string;
  scope?: string;
}

export interface Skill {
  name: string;
  description: string;
  input_schema: JsonText | null;
  output_schema: JsonText | null;
  delivery: string | null;
  requires_approval: string | null;
  concurrency: { limit: number; by: string } | null;
  rate: { limit: number; per_ms: number | null; by: string } | null;
}

export interface Agent {
  agent_id: string;
  role: string;
  status: string;
  skills: Skill[];
  max_task_concurrency: number;
  slots_in_use: number;
  slots_stuck: number;
  updated_at: string;
}

export interface Call {
  idempotency_key: string;
  skill: string;
  state: string;
  from: string;
  agent_id: string;
  attempts: number;
  trace_id: string;
  reason: string;
  labels: Record<string, string>;
  result: JsonText | null;
  unreceived: JsonText;
  usage: JsonText | null;
  budget: JsonText | null;
  error: Failure | null;
  progress: { note: string; data: JsonText | null } | null;
  created_at: string | null;
  finished_at: string | null;
}

export interface JournalEntry {
  id: string;
  kind: string;
  name: string;
  state: string;
  attempt: number;
  result: JsonText | null;
  error: Failure | null;
  req_id: string;
  request: Request | null;
  call: { idempotency_key: string; agent_id: string; attempts: number } | null;
  started_at: string | null;
  finished_at: string | null;
  due_at: string | null;
}

export interface Chunk {
  data: JsonText | null;
  skill: string;
  idempotency_key: string;
}

export interface Usage {
  groups: { name: string; usage: JsonText; steps: { start: string; usage: JsonText }[] }[];
  total: JsonText | null;
}

export interface RunNode {
  id: string;
  intent: string;
  depends_on: string[];
  state: string;
  agent_id?: string;
  skill?: string;
  attempts?: number;
  reason?: string;
  req_id?: string;
  idempotency_key?: string;
  used_fallback?: boolean;
  items?: number;
  items_ended?: number;
  items_failed?: number;
  task?: { title: string } | null;
  input?: JsonText | null;
  input_sources?: Record<string, string>;
  output?: JsonText | null;
  error?: Failure | null;
}

export interface RunItem {
  index: number;
  state: string;
  item: JsonText | null;
  input: JsonText | null;
  output: JsonText | null;
  error: Failure | null;
  reason: string;
  attempts: number;
}

export interface Run {
  run_id: string;
  graph_name: string;
  graph_version: number;
  state: string;
  trace_id: string;
  from: string;
  node_count: number;
  nodes: RunNode[];
  labels: Record<string, string>;
  usage: JsonText | null;
  budget: JsonText | null;
  output: JsonText | null;
  board: string;
  parent_call: string;
  error: Failure | null;
  scheduled_for: string | null;
  created_at: string;
  finished_at: string | null;
}

export interface RunEvent {
  seq: number;
  at: string;
  node_id: string;
  added_nodes: number;
  closed: boolean;
  item: JsonText | null;
  items: number;
  state: string;
  run_state: string;
  generation: number;
  agent_id: string;
  attempts: number;
  fallback: boolean;
  error: Failure | null;
}

export interface SavedGraph {
  graph_name: string;
  version: number;
  description: string;
  input_schema: JsonText | null;
  schedule: { cron: string; timezone: string; overlap: string | null } | null;
  paused: boolean;
  next_times: string[];
  skips: { first_time: string; last_time: string; reason: string }[];
  saved_by: string;
  saved_at: string;
  document: string;
  versions: { version: number; saved_by: string; saved_at: string }[];
}

export interface Task {
  id: string;
  title: string;
  description: string;
  role: string;
  state: string;
  holder: string;
  blocked_by: string[];
  reason: string;
  run_id: string;
  error: Failure | null;
}

export interface Request {
  req_id: string;
  type: string;
  from: string;
  to: string;
  status: string;
  payload: JsonText | null;
  response_payload?: JsonText | null;
  answer_schema?: JsonText | null;
  answer_id: string;
  edits?: string;
  reason: string;
  decided_by: string;
  revises: string;
  trace_id: string;
  created_at: string;
  expires_at: string | null;
  decided_at: string | null;
}

export interface Candidate {
  skill: string;
  semantic: number;
  constraint: number;
  score: number;
  verdict: string;
  reason: string;
}

export interface Route {
  chosen?: { skill: string; agent_id: string } | null;
  candidates: Candidate[];
  error?: Failure | null;
}

export interface Span {
  kind: string;
  id: string;
  name: string;
  state: string;
  from: string;
  to: string;
  attempts: number;
  started_at: string;
  finished_at?: string | null;
  error?: Failure | null;
  children: Span[];
}

export interface Trace {
  spans: Span[];
  truncated: boolean;
}

/** Where the address points. */
export interface Place {
  page: string;
  id: string;
  query: URLSearchParams;
}
