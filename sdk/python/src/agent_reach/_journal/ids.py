"""The ids of entries, by which a later attempt finds them again. docs/agent-protocol.md has their forms."""

import decimal
import functools
import hashlib
import json
import reprlib
from collections.abc import Iterator

from .. import _json
from .. import _proto as pb
from ..errors import InvalidArgumentError

MAX_ID_BYTES = 4096
_MAX_NAME_BYTES = 256
_HASH_DIGITS = 32

# A stem is the part of an id that comes before the `#`.
SLEEP_STEM = "sleep"
RECEIVE_STEM = "receive"


@functools.lru_cache(maxsize=1024)
def step_stem(name: str) -> str:
    size_bytes = len(_json.utf8(name))
    if not 0 < size_bytes <= _MAX_NAME_BYTES:
        raise InvalidArgumentError(
            f"a step's name has 1 to {_MAX_NAME_BYTES} bytes, and {reprlib.repr(name)} has {size_bytes}"
        )
    if _json.utf8(name).decode() != name:
        raise InvalidArgumentError(f"a step's name must be valid Unicode, not {reprlib.repr(name)}")
    return "step:" + name.replace("%", "%25").replace("/", "%2F").replace("#", "%23")


def ask_stem(ask: pb.CreateRequestRequest) -> str:
    return "ask:" + _hash(ask.type, ask.to, _canonical_payload(ask.payload))


def call_stem(call: pb.CallRequest) -> str:
    return "call:" + _hash(call.intent, _canonical_payload(call.payload))


def call_suffix(call: pb.CallRequest) -> str:
    """What follows the number in a nested call's id."""
    if not call.to and not call.idempotency_key:
        return ""
    return ":" + _hash(call.to, call.idempotency_key)


def step_key(delivery: pb.Attempt, step_id: str) -> str:
    """The idempotency key that a step's code sees."""
    return "step-" + hashlib.sha256(f"{delivery.lineage}\n{step_id}".encode()).hexdigest()[:_HASH_DIGITS]


def enclosing_ids(entry_id: str) -> Iterator[str]:
    """Yields the ids of the steps around an entry, from the innermost outward."""
    while "/" in entry_id:
        entry_id = entry_id.rpartition("/")[0]
        yield entry_id


def _hash(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(_json.utf8(text)).hexdigest()[:_HASH_DIGITS]


def _canonical_payload(payload: pb.Json) -> object:
    """Payloads must be equal here just when the hub finds them so. Otherwise two calls would share a key or an id."""
    return json.loads(payload.text or "{}", parse_float=_canonical_number)


def _canonical_number(text: str) -> int | float:
    """`1.0` is the same number as `1`."""
    number = float(text)
    return int(decimal.Decimal(text)) if number.is_integer() else number
