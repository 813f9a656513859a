/** Makes each call of a model a step, through the framework's middleware. */
import { AsyncResource } from "node:async_hooks";
import { APICallError, gateway, type LanguageModel, type LanguageModelMiddleware, wrapLanguageModel } from "ai";
import type { Context } from "../../context.js";
import { InvalidArgumentError, StepError } from "../../errors.js";
import { interruptionOf } from "../../interruptions.js";
import { reasonOf } from "../../log.js";
import { promiseWithResolvers } from "../../promises.js";
import type { Json } from "../../protos.js";
import { isFatalForStream } from "./fatal-errors.js";
import { handlerContext, withBothSignals } from "./loop.js";
import { reportGenerated, reportStreamPart } from "./model-output.js";
import {
  type Model,
  type ModelCall,
  recordGenerated,
  recordStream,
  restoreGenerated,
  restoreStream,
  type Streamed,
  type StreamPart,
} from "./records.js";

/** A failed step keeps only its cause's name and message, so the name says that the framework would try again. */
const RETRYABLE = "RetryableModelError";
/** The framework acts on these parts, so it gets them, and all that follow, only once the step is stored. */
const DECISIVE_PARTS = ["tool-call", "tool-approval-request", "finish"];

/** Calls the model, inside its step, and gives what the step is to store. */
type ModelWork = (call: ModelCall, context: Context) => Promise<Json>;

const durableModels = new WeakSet<object>();

export function durableModel(given: LanguageModel, stepName: string): Model {
  const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway;
  const model = typeof given === "string" ? provider.languageModel(given) : given;
  if (model?.specificationVersion !== "v3") {
    throw new InvalidArgumentError("`model` must be a model's id, or a model from a provider for version 6 of `ai`");
  }
  if (durableModels.has(model)) return model;
  const middleware: LanguageModelMiddleware = {
    specificationVersion: "v3",
    async wrapGenerate({ params }) {
      const generate = async (call: ModelCall, context: Context) => {
        const generated = await model.doGenerate(call);
        reportGenerated(context, generated);
        return recordGenerated(generated);
      };
      return restoreGenerated(await modelStep(stepName, params, generate));
    },
    wrapStream: ({ params }) => streamInStep(stepName, model, params),
  };
  const wrapped = wrapLanguageModel({ model, middleware });
  durableModels.add(wrapped);
  return wrapped;
}

async function modelStep(name: string, params: ModelCall, work: ModelWork): Promise<Json> {
  const context = handlerContext();
  let liveError: unknown;
  const callModel = async () => {
    try {
      return await withBothSignals(context, params.abortSignal, (abortSignal) =>
        work({ ...params, abortSignal }, context),
      );
    } catch (error) {
      liveError = error;
      throw isRetryable(error) ? Object.assign(new Error(reasonOf(error)), { name: RETRYABLE }) : error;
    }
  };
  try {
    return await context.step(name, callModel);
  } catch (error) {
    params.abortSignal?.throwIfAborted();
    if (error instanceof StepError && error.cause.name === RETRYABLE) throw liveError ?? retryAtOnce(error.cause);
    throw error;
  }
}

function isRetryable(error: unknown): boolean {
  return error instanceof Error && "isRetryable" in error && error.isRetryable === true;
}

/** The framework then tries again as it did before, but without the wait that it has already made. */
function retryAtOnce({ message }: Error): APICallError {
  const responseHeaders = { "retry-after-ms": "0" };
  return new APICallError({ message, url: "", requestBodyValues: {}, isRetryable: true, responseHeaders });
}

/**
 * Live text is passed on as it comes. A failure before the stream opens is thrown, so that it can be retried. A fatal
 * one breaks the stream instead, which is the only way to make the framework's own streams and promises throw it.
 */
async function streamInStep(name: string, model: Model, params: ModelCall): Promise<Streamed> {
  const output = new PartStream();
  // Whatever the framework does with a part, such as running a tool, must not count as being inside this step.
  const passOn = AsyncResource.bind((part: StreamPart) => output.add(part));
  const opened = promiseWithResolvers<void>();
  let heldParts: StreamPart[] | undefined;

  const readModel: ModelWork = async (call, context) => {
    const { stream } = await model.doStream(call);
    opened.resolve();
    const parts: StreamPart[] = [];
    heldParts = [];
    for await (const part of untilFinish(stream)) {
      reportStreamPart(context, part);
      parts.push(part);
      if (heldParts.length > 0 || DECISIVE_PARTS.includes(part.type)) heldParts.push(part);
      else passOn(part);
    }
    return recordStream(parts);
  };
  const stored = modelStep(name, params, readModel);
  await Promise.race([opened.promise, stored]).catch((error) => {
    if (!isFatalForStream(error)) throw error;
  });
  stored.then(
    (record) => output.end(heldParts ?? restoreStream(record)),
    (error) => (isFatalForStream(error) ? output.fail(error) : output.end([{ type: "error", error }])),
  );
  return { stream: output.stream };
}

/** A stream that breaks off fails its step. Stored as a success, it would be replayed by every retry of the call. */
async function* untilFinish(stream: ReadableStream<StreamPart>): AsyncGenerator<StreamPart> {
  let hasFinished = false;
  try {
    for await (const part of stream) {
      if (part.type === "error") throw part.error;
      hasFinished ||= part.type === "finish";
      yield part;
    }
  } catch (cause) {
    if (interruptionOf(cause)) throw cause;
    // The framework never retries an open stream, so on replay this must not pass for an error that it would retry.
    throw new Error(`the model's stream broke off: ${reasonOf(cause)}`, { cause });
  }
  if (!hasFinished) throw new Error("the model's stream ended before its last part");
}

/** A stream that is written from outside, and whose reader may leave. */
class PartStream {
  #controller?: ReadableStreamDefaultController<StreamPart>;
  readonly stream = new ReadableStream<StreamPart>({
    start: (controller) => {
      this.#controller = controller;
    },
    cancel: () => {
      this.#controller = undefined;
    },
  });

  add(part: StreamPart): void {
    this.#controller?.enqueue(part);
  }

  end(lastParts: StreamPart[]): void {
    for (const part of lastParts) this.add(part);
    this.#controller?.close();
  }

  fail(error: unknown): void {
    this.#controller?.error(error);
  }
}
