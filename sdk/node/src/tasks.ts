/** Boards of tasks, which teammates take for themselves. */
import type { Abortable } from "./call-options.js";
import { checkKeys, throwIfFaults } from "./faults.js";
import { type HubConnection, LONG_POLL_MS } from "./hub-connection.js";
import { type Keyed, withIdempotencyKey } from "./idempotency-key.js";
import type { Written } from "./messages/check.js";
import { allPages } from "./pages.js";
import type * as v1 from "./protos.js";

/** One task of a board. The type `Task` is a run. */
export type BoardTask = v1.Task;

/** A task to add. */
export type NewTask = Written<v1.NewTask> & { id: string };

export interface BoardOptions {
  /** The board's name, or the id of any run that has tasks. Default `main`. */
  board?: string;
}

export interface ClaimOptions extends BoardOptions, Keyed, Abortable {
  /** Default: the first ready task that is for the caller's role, or for any. */
  id?: string;
  /** How long to wait if none is ready. Default 0. It may be `Infinity`. */
  waitMs?: number;
}

export interface FinishOptions extends BoardOptions, Keyed {
  /** Default `done`. With `released`, somebody else can claim the task. */
  outcome?: v1.TaskOutcome;
  /** What the task gave, or else why it failed or is given back. */
  result?: unknown;
}

export async function listTasks(hub: HubConnection, options: BoardOptions & Abortable): Promise<BoardTask[]> {
  checkKeys("the list", options, ["board", "signal"]);
  let { board } = options;
  const pages = await allPages(async (pageToken) => {
    const page = await hub.rpc("ListTasks", { board, pageToken }, options.signal);
    // The name would lead to another board if this one were closed between two pages.
    board = page.runId;
    return page;
  });
  return pages.flatMap((page) => page.tasks);
}

export async function claimTask(hub: HubConnection, options: ClaimOptions): Promise<BoardTask | null> {
  checkKeys("the claim", options, ["id", "waitMs", "board", "idempotencyKey", "signal"]);
  // The polls can share a key, since the hub keeps only an answer that has a task.
  const { waitMs = 0, signal, ...claim } = withIdempotencyKey(options);
  const isDuration = typeof waitMs === "number" && waitMs >= 0;
  if (!isDuration) throwIfFaults("the claim", [{ path: ["waitMs"], message: "must be a number of at least 0" }]);

  const deadlineMs = performance.now() + waitMs;
  const remainingMs = () => Math.ceil(Math.max(deadlineMs - performance.now(), 0));
  do {
    const pollMs = Math.min(remainingMs(), LONG_POLL_MS);
    const { task } = await hub.rpc("ClaimTask", { ...claim, waitMs: pollMs }, signal);
    if (task) return task;
  } while (remainingMs() > 0);
  return null;
}
