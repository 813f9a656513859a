/** Which handler the running code is part of, so that a request made there belongs to that handler's call. */
import { AsyncLocalStorage } from "node:async_hooks";
import type { Context } from "./context.js";
import type { Endpoint } from "./transport/endpoint.js";

export interface RunningHandler {
  /** Names the hub and the team of its agent. */
  teamIdentity: string;
  context: Context;
  /** The `context` of the delivery. It is emptied when the handler ends, since a task may outlive the handler. */
  deliveryContext: string;
}

const runningHandler = new AsyncLocalStorage<RunningHandler | undefined>();

/** Calls `work`. It, and all that it starts, is part of this handler. */
export function runAsPartOf<T>(handler: RunningHandler, work: () => T): T {
  return runningHandler.run(handler, work);
}

/** Calls `work`. It, and all that it starts, is part of no handler, even if a handler is the caller. */
export function runOutsideHandlers<T>(work: () => T): T {
  return runningHandler.run(undefined, work);
}

/** The context of the handler that the running code is part of. */
export function currentContext(): Context | undefined {
  return runningHandler.getStore()?.context;
}

/** The `parentContext` for a request to this endpoint. It is empty outside a handler, and for another hub or team. */
export function parentContext(endpoint: Endpoint): string {
  const handler = runningHandler.getStore();
  if (handler?.teamIdentity !== endpoint.teamIdentity) return "";
  return handler.deliveryContext;
}
