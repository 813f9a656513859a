/** One attempt's open requests to the hub. It matches answers to them, and resends after a passing refusal. */
import { isTemporary, ResendSchedule } from "../backoff.js";
import { ReachError } from "../errors.js";
import type * as v1 from "../protos.js";
import type { EntryAction, JournalHost } from "./host.js";

/** Hears every answer to a request, except a refusal after which the request is sent again. */
type AnswerListener = (answer: v1.EntryAnswer) => void;

/** A request with this id gets no answer. */
const UNANSWERED = 0;

export interface OpenRequest {
  readonly entryId: string;
  readonly action: EntryAction;
  readonly listener?: AnswerListener;
  /** Each resend has a new one. */
  id: number;
  resends?: ResendSchedule;
  resendTimer?: NodeJS.Timeout;
}

export class EntryRequests {
  readonly #openById = new Map<number, OpenRequest>();
  #lastId = 0;

  constructor(private readonly host: JournalHost) {}

  send(entryId: string, action: EntryAction, listener?: AnswerListener, replaces?: OpenRequest): OpenRequest {
    const request = { entryId, action, listener, id: UNANSWERED };
    if (replaces) this.#forget(replaces);
    this.#transmit(request, replaces?.id);
    return request;
  }

  /** Sends what may be lost. */
  notify(entryId: string, action: EntryAction): void {
    this.host.send({ requestId: UNANSWERED, entryId, action });
  }

  handleAnswer(answer: v1.EntryAnswer): void {
    const request = this.#openById.get(answer.requestId);
    if (!request) return;
    if (answer.refusal && this.#resendLater(request, ReachError.from(answer.refusal))) return;
    if (!answer.wait) this.#forget(request);
    request.listener?.(answer);
  }

  forgetAll(): void {
    for (const request of this.#openById.values()) this.#forget(request);
  }

  #transmit(request: OpenRequest, replacesId?: number): void {
    this.#lastId += 1;
    request.id = this.#lastId;
    this.#openById.set(request.id, request);
    this.host.send({ requestId: request.id, entryId: request.entryId, action: request.action, replacesId });
  }

  /** Returns false if the refusal stands. */
  #resendLater(request: OpenRequest, refusal: ReachError): boolean {
    if (!isTemporary(refusal)) return false;
    request.resends ??= new ResendSchedule();
    const waitMs = request.resends.nextWaitMs(refusal, false);
    if (waitMs === undefined) return false;
    const resend = () => {
      this.#forget(request);
      this.#transmit(request);
    };
    clearTimeout(request.resendTimer);
    request.resendTimer = setTimeout(resend, waitMs);
    return true;
  }

  #forget(request: OpenRequest): void {
    clearTimeout(request.resendTimer);
    this.#openById.delete(request.id);
  }
}
