// The parts of the hub's answers that the pages read. The protos describe each field.

/** A user's JSON value as its source text. `parseAnswer` has the list of the fields of this type. */
export type JsonText = string;

export interface Failure {
  code: string;
  message: string;
  details?: JsonText | null;
}

export interface Agent {
  agent_id: string;
  role: string;
  status: string;
  skills: { name: string; description: string }[];
  max_task_concurrency: number;
  slots_in_use: number;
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
  items?: number;
  items_ended?: number;
  input?: JsonText | null;
  input_sources?: Record<string, string>;
  output?: JsonText | null;
  error?: Failure | null;
}

export interface Run {
  run_id: string;
  graph_name: string;
  state: string;
  trace_id: string;
  from: string;
  node_count: number;
  nodes: RunNode[];
  error?: Failure | null;
  created_at: string;
  finished_at?: string | null;
}

export interface RunEvent {
  seq: number;
  at: string;
  node_id: string;
  added_nodes?: number;
  item?: number | null;
  state: string;
  run_state: string;
  agent_id: string;
  attempts: number;
  req_id: string;
  error?: Failure | null;
  progress?: { note: string } | null;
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
  edits?: string;
  reason: string;
  decided_by: string;
  revises: string;
  trace_id: string;
  created_at: string;
}

export interface Route {
  chosen?: { skill: string; agent_id: string } | null;
  candidates: { skill: string; semantic: number; constraint: number; score: number; verdict: string; reason: string }[];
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

/** Where the address points. `signal` aborts when the user leaves the page. */
export interface Place {
  id: string;
  query: URLSearchParams;
  signal: AbortSignal;
}
