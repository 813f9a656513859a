/** Takes a model's answer to the JSON that its step stores, and back. */
import type { wrapLanguageModel } from "ai";
import type { Json } from "../../protos.js";

export type Model = ReturnType<typeof wrapLanguageModel>;
export type ModelCall = Parameters<Model["doGenerate"]>[0];
export type Generated = Awaited<ReturnType<Model["doGenerate"]>>;
export type Streamed = Awaited<ReturnType<Model["doStream"]>>;
export type StreamPart = Streamed["stream"] extends ReadableStream<infer Part> ? Part : never;

/** The raw request is left out, since it would store the whole conversation again with each turn. */
export function recordGenerated({ content, finishReason, usage, providerMetadata, warnings, response }: Generated) {
  const metadata = response && { id: response.id, timestamp: response.timestamp, modelId: response.modelId };
  const parts = content.map(withFileAsText);
  return asPlainJson({ content: parts, finishReason, usage, providerMetadata, warnings, response: metadata });
}

export function restoreGenerated(record: Json): Generated {
  return { ...record, response: record.response && withDate(record.response) };
}

/** Deltas that follow each other are joined, so that a stream takes little more room than its text. */
export function recordStream(parts: StreamPart[]): Json {
  const joined: StreamPart[] = [];
  for (const part of parts) {
    const previous = joined.at(-1);
    if (isPlainDelta(part) && isPlainDelta(previous) && previous.type === part.type && previous.id === part.id) {
      previous.delta += part.delta;
    } else if (part.type !== "raw") {
      joined.push({ ...withFileAsText(part) });
    }
  }
  return asPlainJson(joined);
}

export function restoreStream(record: Json[]): StreamPart[] {
  return record.map((part) => (part.type === "response-metadata" ? withDate(part) : part));
}

function isPlainDelta(part: StreamPart | undefined): part is Extract<StreamPart, { delta: string }> {
  return part !== undefined && "delta" in part && !part.providerMetadata;
}

/** A file's data may be bytes or base64. */
function withFileAsText<Part extends { type: string }>(part: Part): Part {
  if (!("data" in part) || !(part.data instanceof Uint8Array)) return part;
  return { ...part, data: Buffer.from(part.data).toString("base64") };
}

function withDate(metadata: Json): Json {
  return { ...metadata, timestamp: metadata.timestamp ? new Date(metadata.timestamp) : undefined };
}

/** A step refuses `NaN`, which some providers give for a count of tokens that they do not know. */
function asPlainJson(value: unknown): Json {
  return JSON.parse(JSON.stringify(value));
}
