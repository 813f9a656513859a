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
