/** Reports a model's text as chunks, and its tokens as usage. It is used inside the step, so a replay adds neither. */
import type { Context } from "../../context.js";
import type { Generated, StreamPart } from "./records.js";

/** JSON takes at most 6 bytes for a character, so a piece of this length is always small enough for a chunk. */
const TEXT_PIECES = /.{1,65536}/gsu;

export function reportGenerated(context: Context, { content, usage }: Generated): void {
  for (const part of content) {
    if (part.type === "text") emitText(context, part.text);
  }
  reportUsage(context, usage);
}

export function reportStreamPart(context: Context, part: StreamPart): void {
  if (part.type === "text-delta") emitText(context, part.delta);
  if (part.type === "finish") reportUsage(context, part.usage);
}

function emitText(context: Context, text: string): void {
  for (const piece of text.match(TEXT_PIECES) ?? []) context.emit(piece);
}

/** Providers give `undefined` or `NaN` for a count that they do not know. */
function reportUsage(context: Context, { inputTokens, outputTokens }: Generated["usage"]): void {
  if (!inputTokens.total && !outputTokens.total) return;
  context.usage({ input_tokens: inputTokens.total || 0, output_tokens: outputTokens.total || 0 });
}
