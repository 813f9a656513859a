/** Whether a handler works, waits or only waits, as docs/agent-protocol.md defines those. It follows from its entries. */
import { type Entry, EntryPhase } from "./entry.js";

export class Activity {
  /** The open entries that are not steps. */
  readonly openWaits = new Set<Entry>();
  /** Those of them for which the hub has not said `only_waits`. */
  readonly #busyWaits = new Set<Entry>();
  readonly #openCalls = new Set<Entry>();
  readonly #workingSteps = new Set<Entry>();

  /** A step whose ending is not yet stored counts too. */
  get isStepWorking(): boolean {
    return this.#workingSteps.size > 0;
  }

  get waits(): boolean {
    return this.#openCalls.size > 0 || (this.openWaits.size > 0 && !this.isStepWorking);
  }

  get onlyWaits(): boolean {
    return this.openWaits.size > 0 && this.#busyWaits.size === 0 && !this.isStepWorking;
  }

  /** Every change of an entry's phase goes through here. */
  move(entry: Entry, phase: EntryPhase): void {
    const change = Number(isUnderWay(phase)) - Number(isUnderWay(entry.phase));
    entry.phase = phase;
    if (entry.kind === "step") {
      this.#noteStep(entry);
    } else {
      const isOpen = phase === EntryPhase.Open;
      setMember(this.openWaits, entry, isOpen);
      setMember(this.#busyWaits, entry, isOpen);
      setMember(this.#openCalls, entry, isOpen && entry.kind === "call");
    }
    if (!entry.parent) return;
    entry.parent.openChildren += change;
    this.#noteStep(entry.parent);
  }

  noteWait(entry: Entry, onlyWaits: boolean): void {
    setMember(this.#busyWaits, entry, !onlyWaits);
  }

  #noteStep(step: Entry): void {
    const runsOwnCode = step.phase === EntryPhase.Open && step.openChildren === 0;
    setMember(this.#workingSteps, step, runsOwnCode || step.phase === EntryPhase.Storing);
  }
}

function isUnderWay(phase: EntryPhase): boolean {
  return phase === EntryPhase.Open || phase === EntryPhase.Storing || phase === EntryPhase.Held;
}

function setMember(set: Set<Entry>, entry: Entry, isMember: boolean): void {
  if (isMember) set.add(entry);
  else set.delete(entry);
}
