// A model for the AI SDK that follows a script, and never says the same twice.
import { randomUUID } from "node:crypto";
import { MockLanguageModelV3 } from "ai/test";

const USAGE = { inputTokens: { total: 3 }, outputTokens: { total: 2 } };

/**
 * `turns` has a list of tool names for each turn. After those, the model says all that it has been told. `onCall` gets
 * the number of the turn, and may throw. `afterFirstToken` gets it too, and may hold up the rest of a stream.
 */
export function scriptedModel(turns, onCall = () => {}, afterFirstToken = () => {}) {
  const answer = async ({ prompt }) => {
    const turn = prompt.filter(({ role }) => role === "assistant").length;
    await onCall(turn);
    const calls = (turns[turn] ?? []).map((toolName) => {
      return { type: "tool-call", toolCallId: randomUUID(), toolName, input: JSON.stringify({ id: randomUUID() }) };
    });
    const told = prompt.filter(({ role }) => role === "tool").flatMap(({ content }) => content);
    const text = JSON.stringify({ nonce: randomUUID(), told: told.map(({ output }) => output.value) });
    return { turn, text, calls, finishReason: { unified: calls.length > 0 ? "tool-calls" : "stop" } };
  };
  return new MockLanguageModelV3({
    async doGenerate(options) {
      const { text, calls, finishReason } = await answer(options);
      const content = [{ type: "text", text }, ...calls];
      return { content, finishReason, usage: USAGE, warnings: [], response: { timestamp: new Date() } };
    },
    async doStream(options) {
      const { turn, text, calls, finishReason } = await answer(options);
      const parts = [
        { type: "stream-start", warnings: [] },
        { type: "response-metadata", timestamp: new Date() },
        { type: "text-start", id: "t" },
        ...text.match(/.{1,9}/gs).map((delta) => ({ type: "text-delta", id: "t", delta })),
        { type: "text-end", id: "t" },
        ...calls,
        { type: "finish", finishReason, usage: USAGE },
      ];
      const firstToken = parts.find(({ type }) => type === "text-delta");
      async function* play() {
        for (const part of parts) {
          yield part;
          if (part === firstToken) await afterFirstToken(turn);
        }
      }
      return { stream: ReadableStream.from(play()) };
    },
  });
}
