/** A handler lends its slot while it waits, and must have it back before it works again. */
import type { Activity } from "./activity.js";
import type { JournalHost } from "./host.js";

export class SlotLoan {
  #isLent = false;
  /** Set while the handler is in line to get its slot back. */
  #wait?: Promise<void>;

  constructor(
    private readonly host: JournalHost,
    private readonly activity: Activity,
    private readonly onReturned: () => void,
  ) {}

  lendIfWaiting(): void {
    if (!this.activity.waits) return;
    this.#isLent = true;
    this.#wait = undefined;
    this.host.lendSlot(this.activity.isStepWorking);
  }

  /** Asks for the slot back if the handler's wait is over. Gives nothing if the handler may run now. */
  reclaim(): Promise<void> | undefined {
    if (!this.#isLent || this.activity.waits) return this.#wait;
    this.#isLent = false;
    const wait = this.host.takeSlotBack().then(() => {
      if (this.#wait === wait) this.#wait = undefined;
      this.onReturned();
    });
    this.#wait = wait;
    return wait;
  }
}
