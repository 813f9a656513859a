/** Requests as users see them. */
import type { Keyed } from "./idempotency-key.js";
import type * as v1 from "./protos.js";

/** The states of a request. */
export const RequestStatus = {
  PENDING: "pending",
  APPROVED: "approved",
  REJECTED: "rejected",
  EXPIRED: "expired",
  CANCELLED: "cancelled",
} as const satisfies Record<Uppercase<v1.RequestStatus>, v1.RequestStatus>;
export type RequestStatus = v1.RequestStatus;

/** A question to one member, and its answer. */
export interface Request extends Omit<v1.Request, "type" | "from" | "to"> {
  /** The protocol, such as `shutdown` or `plan`. */
  reqType: string;
  /** Who asks. */
  fromAgent: string;
  /** Who may answer. */
  toAgent: string;
  /** Whether `status` is `approved`. */
  approved: boolean;
}

export type RequestOptions = Partial<
  Pick<v1.CreateRequestRequest, "expiresInMs" | "bound" | "revises" | "traceId" | "answerSchema">
> &
  Keyed;

export function asRequest({ type, from, to, ...rest }: v1.Request): Request {
  return { ...rest, reqType: type, fromAgent: from, toAgent: to, approved: rest.status === "approved" };
}
