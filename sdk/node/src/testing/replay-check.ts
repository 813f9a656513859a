/** Finds what a handler failed to replay after a crash. */
import type { StoredEntries } from "../journal/host.js";
import { enclosingStepIds } from "../journal/ids.js";
import { divergenceText, type MemoryJournal, type Row } from "./memory-journal.js";

/** Says what is wrong, if anything. `unrequested` is what the last attempt had stored, and never asked for. */
export function findReplayFault(journal: MemoryJournal, unrequested: StoredEntries): string | undefined {
  const newRows = [...journal.rows.values()].filter(({ entry }) => entry.attempt === journal.attempt);
  for (const { id, kind, state } of unrequested.values()) {
    const isWork = kind === "step" || kind === "call" || kind === "ask";
    // A failure after which the handler went on with nothing would be tried afresh anyway.
    const mayBeTriedAfresh = state === "failed" && !unrequested.get(id)?.replayed;
    if (isWork && !mayBeTriedAfresh && wasWithinReach(journal, id)) return describe(journal.rows.get(id)!, newRows);
  }
  return undefined;
}

/** An entry inside a step is asked for only if that step runs again to its end, and is not replayed or cancelled. */
function wasWithinReach(journal: MemoryJournal, entryId: string): boolean {
  const stepId = enclosingStepIds(entryId).at(-1);
  return stepId === undefined || journal.rows.get(stepId)?.entry.attempt === journal.attempt;
}

function describe(missed: Row, newRows: Row[]): string {
  const { kind, name } = missed.entry;
  const ofSameKind = newRows.filter(({ entry }) => entry.kind === kind);
  const namesakes = ofSameKind.filter(({ entry }) => entry.name === name);
  const twin = namesakes.find(({ payloadText }) => payloadText === missed.payloadText);
  if (twin && kind === "ask") {
    return `the ask \`${name}\` is made again with another addressee or payload; put what decides those in a step`;
  }
  if (twin) {
    const ids = `it was recorded as \`${missed.entry.id}\`, and is now \`${twin.entry.id}\``;
    return `the ${kind} \`${name}\` runs again: ${ids}; its key, and the step around it, must be the same each time`;
  }
  if (namesakes[0]) return divergenceText(name, missed.payloadText, namesakes[0].payloadText);
  const stepId = enclosingStepIds(missed.entry.id).at(-1);
  const sibling = ofSameKind.find(({ entry }) => enclosingStepIds(entry.id).at(-1) === stepId);
  const instead = sibling ? `, and \`${sibling.entry.name}\` runs instead` : "";
  return `the ${kind} \`${name}\` is never replayed${instead}; put what decides its name, or whether it runs, in a step`;
}
