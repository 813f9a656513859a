"""A call's options, and its envelope: the `CallRequest` that carries its intent, payload and options."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from . import _json
from . import _proto as pb
from ._amounts import Amounts, budget_field
from ._messages.reader import did_you_mean, read_message
from .errors import InvalidArgumentError


class RetryPolicy(TypedDict, total=False):
    """How often a call is tried again. The default is 3 times, after 0.5, 1 and 2 s."""

    max_retries: int
    backoff: Literal["exponential", "fixed"]
    backoff_base_ms: int
    backoff_multiplier: float


class Routing(TypedDict, total=False):
    """How a free-text intent is scored. The defaults are 0.7, 0.3 and 0.6."""

    semantic_weight: float
    constraint_weight: float
    min_score: float


class CallOptions(TypedDict, total=False):
    """The keywords that a call takes. `None` is the same as leaving one out."""

    idempotency_key: str | None
    to: str | None
    priority: Literal["review", "high", "normal", "batch"] | None
    strategy: Literal["best", "pool"] | None
    routing: Routing | None
    timeout_ms: int | None
    max_duration_ms: int | None
    queue_timeout_ms: int | None
    retry_policy: RetryPolicy | None
    max_hops: int | None
    trace_id: str | None
    span_id: str | None
    parent_span_id: str | None
    labels: Mapping[str, str] | None
    budget: Amounts | None


# These options go in the envelope's header, which is its field `reach`. The others are fields of the envelope itself.
_HEADER_OPTIONS = {field.name for field in pb.CallHeader.DESCRIPTOR.fields}


def build_envelope(intent: str, payload: Any, options: Mapping[str, Any], defaults: pb.CallRequest) -> pb.CallRequest:
    """Returns a call's envelope. Each of the call's own options wins over `defaults`, field by field."""
    if not isinstance(intent, str):
        raise InvalidArgumentError(f"the intent must be a string, not {intent!r:.40}")
    request = pb.CallRequest(intent=_json.utf8(intent), payload=_json.to_field(payload, "the payload"))
    request.MergeFrom(defaults)
    if not options:
        return request
    if _is_only_a_plain_key(options):
        # This is the usual case, so it skips the slower general reader.
        request.idempotency_key = options["idempotency_key"]
    else:
        request.MergeFrom(envelope_from_options(options))
    return request


def envelope_from_options(options: Mapping[str, Any]) -> pb.CallRequest:
    """Checks the options, and returns an envelope that has nothing else."""
    header_fields: dict[str, Any] = {}
    envelope_fields: dict[str, Any] = {}
    for name, value in options.items():
        if name not in CallOptions.__annotations__:
            suggestion = did_you_mean(name, CallOptions.__annotations__)
            raise InvalidArgumentError(f"a call has no option `{name}`{suggestion}")
        if name in _HEADER_OPTIONS:
            header_fields[name] = value
        else:
            envelope_fields[name] = value
    # The general reader would write a `Decimal` as a string.
    budget = budget_field(envelope_fields.pop("budget", None))
    envelope = read_message(pb.CallRequest, "the call", reach=header_fields or None, **envelope_fields)
    if budget is not None:
        envelope.budget.CopyFrom(budget)
    return envelope


def _is_only_a_plain_key(options: Mapping[str, Any]) -> bool:
    key = options.get("idempotency_key")
    return len(options) == 1 and isinstance(key, str) and key.isascii()
