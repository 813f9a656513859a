/** Where in a handler the running code is: inside which step, and in which branch of a race. */
import { AsyncLocalStorage } from "node:async_hooks";
import type { Entry } from "./entry.js";
import type { EntryIds } from "./ids.js";

export interface Scope {
  /** The attempt's outermost ids, which tell its scopes from those of another attempt. */
  root: EntryIds;
  ids: EntryIds;
  step?: Entry;
  /** Aborts when this step or branch is no longer wanted. Without one, only the call's end stops it. */
  signal?: AbortSignal;
}

// Node tracks this storage only from its first use, so an agent that has no steps pays nothing for it.
const scopes = new AsyncLocalStorage<Scope>();

export function runInScope<T>(scope: Scope, work: () => T): T {
  return scopes.run(scope, work);
}

/** The scope of the running code, in the attempt that has this outermost scope. */
export function currentScope(outermost: Scope): Scope {
  const scope = scopes.getStore();
  return scope?.root === outermost.root ? scope : outermost;
}
