/**
 * Gets an error out of the framework's loop and to the handler. Left alone, the framework turns a tool's error into
 * text for the model, and a stream's error into a part that only `onError` hears of.
 */
import { RetryError, type Tool } from "ai";
import { PermanentError } from "../../errors.js";
import { addUnwrapper, interruptionOf } from "../../interruptions.js";
import { reasonOf } from "../../log.js";
import type { Json } from "../../protos.js";

// Once the framework has retried a model call, it wraps whatever a later try throws.
addUnwrapper((thrown) => (RetryError.isInstance(thrown) ? thrown.lastError : undefined));

const errorsByOutput = new WeakMap<object, unknown>();

/** Whether a model call's error must make the whole stream throw. */
export function isFatalForStream(error: unknown): boolean {
  return error instanceof PermanentError || interruptionOf(error) !== undefined;
}

/** What a tool returns in place of throwing an error that must end the loop. */
export function outputThatEndsLoop(error: unknown): object {
  const output = { error: reasonOf(error) };
  errorsByOutput.set(output, error);
  return output;
}

/**
 * Gives a tool's `toModelOutput`, which throws the error of such an output. The framework calls it once all the tools
 * of a turn have ended, even on the last turn, and catches nothing.
 */
export function toModelOutputOf(tool: Tool): NonNullable<Tool["toModelOutput"]> {
  return (result) => {
    const output: Json = result.output;
    if (errorsByOutput.has(output)) throw errorsByOutput.get(output);
    if (tool.toModelOutput) return tool.toModelOutput(result);
    // This is what the framework does for a tool that has no such function.
    return typeof output === "string" ? { type: "text", value: output } : { type: "json", value: output ?? null };
  };
}
