/** Checks on what an ask or a nested call sends to the hub, and on what comes back. */
import { CancelledError, LimitExceededError, ReachError } from "../errors.js";
import type * as v1 from "../protos.js";

/** The hub's own limits on the other fields are all lower. */
const MAX_CHARS_BESIDE_PAYLOAD = 2 << 20;

/** The hub would refuse such a request too, but one that overfills a frame would end the stream of the whole agent. */
export function checkRequestSize(subject: string, request: { payload?: { text: string } }, maxBytes: number): void {
  const { payload, ...otherFields } = request;
  if (Buffer.byteLength(payload?.text ?? "") > maxBytes) {
    const message = `the payload of ${subject} is larger than ${maxBytes} bytes (max_payload_bytes)`;
    throw new LimitExceededError(message, { limit: "max_payload_bytes", max: maxBytes });
  }
  if (JSON.stringify(otherFields).length > MAX_CHARS_BESIDE_PAYLOAD) {
    const message = `${subject} has more than ${MAX_CHARS_BESIDE_PAYLOAD} characters besides its payload`;
    throw new LimitExceededError(message, { max: MAX_CHARS_BESIDE_PAYLOAD });
  }
}

export function throwUnlessSucceeded(ending: v1.JournalEntry): v1.JournalEntry {
  if (ending.state === "succeeded") return ending;
  if (ending.error) throw ReachError.from(ending.error);
  throw new CancelledError(`the journal has \`${ending.id}\` as cancelled`);
}
