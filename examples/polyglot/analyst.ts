// The daily report's analyst, on the Node SDK.
import { readFileSync } from "node:fs";
import { AgentNode } from "agent-reach-sdk";
import { z } from "zod";

const lexicon: Record<"positive" | "negative" | "common", string[]> = JSON.parse(
  readFileSync(new URL("../daily-report/lexicon.json", import.meta.url), "utf8"),
);
const Mood = z.enum(["positive", "negative", "neutral"]);

function mood(words: string[]): z.infer<typeof Mood> {
  const count = (list: string[]) => words.filter((word) => list.includes(word)).length;
  const score = count(lexicon.positive) - count(lexicon.negative);
  return score > 0 ? "positive" : score < 0 ? "negative" : "neutral";
}

/** The five words that occur in the most texts, and in two at least. */
function keywords(texts: string[][]): string[] {
  const counts = new Map<string, number>();
  for (const word of texts.flatMap((words) => [...new Set(words)])) {
    if (word.length > 3 && !lexicon.common.includes(word)) counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  const shared = [...counts].filter(([, count]) => count > 1);
  return shared
    .sort(([a, ofA], [b, ofB]) => ofB - ofA || (a < b ? -1 : 1))
    .slice(0, 5)
    .map(([word]) => word);
}

const node = new AgentNode({ agentId: "analyst", role: "analyst" });
node.skill(
  {
    name: "analyze_mood",
    description: "Rates each text as positive, negative or neutral, and finds the words that they share.",
    inputSchema: z.object({ texts: z.array(z.string()) }),
    outputSchema: z.object({ moods: z.array(Mood), keywords: z.array(z.string()) }),
    delivery: "idempotent",
  },
  ({ texts }) => {
    const split = texts.map((text) => text.toLowerCase().match(/[a-z]+/g) ?? []);
    return { moods: split.map(mood), keywords: keywords(split) };
  },
);
await node.serve();
