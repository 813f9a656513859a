/** The ids by which entries are found again. docs/agent-protocol.md gives their form. */
import { createHash } from "node:crypto";
import { canonicalJson } from "../json.js";
import type * as v1 from "../protos.js";

const HASH_DIGITS = 32;

/** Numbers the entries that are directly inside one step, or outside all steps. */
export class EntryIds {
  /** The names of the steps here that the handler still waits for. */
  readonly unfinishedSteps = new Set<string>();
  readonly #countsByStem = new Map<string, number>();

  /** `stepId` is empty outside all steps. */
  constructor(readonly stepId: string) {}

  /** `stem` is the text before the `#`. */
  next(stem: string): { id: string; occurrence: number } {
    const occurrence = this.#countsByStem.get(stem) ?? 0;
    this.#countsByStem.set(stem, occurrence + 1);
    const prefix = this.stepId ? `${this.stepId}/` : "";
    return { id: `${prefix}${stem}#${occurrence}`, occurrence };
  }
}

export function stepStem(name: string): string {
  return `step:${name.replace(/[%/#]/g, encodeURIComponent)}`;
}

/** The same for equal JSON values. Payloads must be compared as the hub compares them, or two calls would share a key. */
export function hashOf(...values: unknown[]): string {
  return digest(canonicalJson(values));
}

/** The ids of the steps around an entry, outermost first. */
export function enclosingStepIds(entryId: string): string[] {
  const slashes = [...entryId.matchAll(/\//g)];
  return slashes.map(({ index }) => entryId.slice(0, index));
}

/** The key that a step can give to an outside service. */
export function stepKey({ lineage }: v1.Attempt, stepId: string): string {
  return `step-${digest(`${lineage}\n${stepId}`)}`;
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, HASH_DIGITS);
}
