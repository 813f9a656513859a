/** A queue that gives the item with the lowest order first, and equal ones as they were added. It is a binary heap. */

interface Place<T> {
  item: T;
  order: number;
  sequence: number;
}

export class OrderQueue<T> {
  readonly #heap: Place<T>[] = [];
  #addedCount = 0;

  get isEmpty(): boolean {
    return this.#heap.length === 0;
  }

  add(item: T, order: number): void {
    const added = { item, order, sequence: this.#addedCount };
    this.#addedCount += 1;
    let index = this.#heap.length;
    while (index > 0) {
      const parentIndex = (index - 1) >> 1;
      const parent = this.#heap[parentIndex]!;
      if (!precedes(added, parent)) break;
      this.#heap[index] = parent;
      index = parentIndex;
    }
    this.#heap[index] = added;
  }

  take(): T | undefined {
    const first = this.#heap[0];
    const last = this.#heap.pop();
    if (last && last !== first) this.#sinkFromTop(last);
    return first?.item;
  }

  clear(): void {
    this.#heap.length = 0;
  }

  #sinkFromTop(sinking: Place<T>): void {
    let index = 0;
    for (;;) {
      const childIndex = this.#earlierChildOf(index);
      const child = this.#heap[childIndex];
      if (!child || !precedes(child, sinking)) break;
      this.#heap[index] = child;
      index = childIndex;
    }
    this.#heap[index] = sinking;
  }

  #earlierChildOf(index: number): number {
    const leftIndex = 2 * index + 1;
    const right = this.#heap[leftIndex + 1];
    return right && precedes(right, this.#heap[leftIndex]!) ? leftIndex + 1 : leftIndex;
  }
}

function precedes<T>(one: Place<T>, other: Place<T>): boolean {
  return one.order === other.order ? one.sequence < other.sequence : one.order < other.order;
}
