/** What the model calls and the tool calls of the AI SDK share: their handler, and the names of their steps. */
import { followSignals } from "../../abort.js";
import type { Context } from "../../context.js";
import { PermanentError } from "../../errors.js";
import { hashOf } from "../../journal/ids.js";
import { MAX_STEP_NAME_BYTES } from "../../journal/steps.js";
import { currentContext } from "../../running-handler.js";

/** It is looked up at each use, so that one agent object can serve many calls. */
export function handlerContext(): Context {
  const context = currentContext();
  if (context) return context;
  throw new PermanentError("a durable model or tool was used outside a handler, where there is no journal for it");
}

/** Some providers put kilobytes into the id of a tool call. */
export function stepName(purpose: string, toolName: string, toolCallId: string): string {
  const name = `${purpose} ${toolName} ${toolCallId}`.toWellFormed();
  return Buffer.byteLength(name) <= MAX_STEP_NAME_BYTES ? name : `${purpose} ${hashOf(toolName, toolCallId)}`;
}

/** Gives `work` a signal that aborts when the framework's does, and also when the handler's call is cancelled. */
export async function withBothSignals<T>(
  context: Context,
  frameworkSignal: AbortSignal | undefined,
  work: (signal: AbortSignal) => PromiseLike<T>,
): Promise<T> {
  const { controller, release } = followSignals(context.signal, frameworkSignal);
  try {
    return await work(controller.signal);
  } finally {
    release();
  }
}

/**
 * The errors that must end a loop, by the id of their tool call. The framework turns whatever a tool throws into text
 * for the model, so such an error waits here for the model call that would show it.
 */
const fatalErrors = new WeakMap<Context, Map<string, unknown>>();

export function noteFatalError(context: Context, toolCallId: string, error: unknown): void {
  const errors = fatalErrors.get(context) ?? new Map<string, unknown>();
  errors.set(toolCallId, error);
  fatalErrors.set(context, errors);
}

export function throwFatalError(context: Context, toolCallId: string): void {
  const errors = fatalErrors.get(context);
  if (!errors?.has(toolCallId)) return;
  const error = errors.get(toolCallId);
  errors.delete(toolCallId);
  throw error;
}
