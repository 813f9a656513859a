/** Progress reports: making one, and the bound on those that wait. */
import { LimitExceededError } from "./errors.js";
import { stringifyJson } from "./json.js";

/** While more than this of one call's reports waits, to be sent to the hub or to be read, reports are dropped. */
export const MAX_WAITING_REPORT_CHARS = 4 << 20;
/** What a report counts for besides its text, so that a flood of empty ones is bounded too. */
const REPORT_OVERHEAD_CHARS = 100;

/** A handler's report, fit to send. */
export interface Report {
  attemptId: string;
  note: string;
  data?: { text: string };
}

/** Throws if the report is larger than the hub takes, or if JSON cannot hold its data. */
export function makeReport(attemptId: string, note: string, data: unknown, maxBytes: number): Report {
  const report = {
    attemptId,
    note: String(note ?? "").toWellFormed(),
    data: data === undefined ? undefined : { text: stringifyJson(data) },
  };
  const bytes = Buffer.byteLength(report.note) + Buffer.byteLength(report.data?.text ?? "");
  if (bytes > maxBytes) {
    const message = `a progress report is larger than ${maxBytes} bytes (max_payload_bytes)`;
    throw new LimitExceededError(message, { limit: "max_payload_bytes", max: maxBytes });
  }
  return report;
}

/** What a report counts for against `MAX_WAITING_REPORT_CHARS`. */
export function reportChars(note: string, dataText = ""): number {
  return note.length + dataText.length + REPORT_OVERHEAD_CHARS;
}
