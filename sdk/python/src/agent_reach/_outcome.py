"""The outcome of a handler, as traces and metrics show it."""

import enum

from . import _proto as pb


class Outcome(enum.Enum):
    SUCCEEDED = "succeeded"
    DECLINED = "declined"
    SUSPENDED = "suspended"
    CANCELLED = "cancelled"
    FAILED = "failed"


def outcome_of(result: pb.AttemptResult, was_cancelled: bool) -> Outcome:
    match result.WhichOneof("outcome"):
        case "result":
            return Outcome.SUCCEEDED
        case "declined":
            return Outcome.DECLINED
        case "suspended":
            return Outcome.SUSPENDED
        case _:
            return Outcome.CANCELLED if was_cancelled else Outcome.FAILED
