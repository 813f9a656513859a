"""Checks each chunk and each report of usage as it is made.

A fault is a `PermanentError`, because another attempt would do the same work and make the same mistake.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .. import _json
from .._amounts import write_amounts
from ..errors import InvalidArgumentError, PermanentError

MAX_CHUNK_BYTES = 1 << 20
MAX_CHUNKS = 1_000_000
MAX_STREAM_BYTES = 256 << 20


class OutputItem(NamedTuple):
    """One `emit` or `usage`."""

    step_id: str
    """The innermost step around it. It is empty outside steps."""
    is_chunk: bool
    text: bytes
    """The JSON of the chunk or of the amounts."""


def chunk_text(data: Any) -> bytes:
    try:
        text = _json.dump(data, "the chunk")
    except InvalidArgumentError as error:
        raise PermanentError(error.message) from None
    if len(text) > MAX_CHUNK_BYTES:
        raise PermanentError(f"the chunk has {len(text)} bytes of JSON, and the limit is {MAX_CHUNK_BYTES}")
    return text


def usage_text(mapping: object, keywords: Mapping[str, object]) -> bytes:
    """The amounts may be in a mapping, in keywords, or in both."""
    amounts: object = keywords if mapping is None else mapping
    if isinstance(mapping, Mapping) and keywords:
        repeated = keywords.keys() & mapping.keys()
        if repeated:
            raise PermanentError(f"the usage has {min(repeated)!r} both in its mapping and as a keyword")
        amounts = {**mapping, **keywords}
    try:
        return write_amounts(amounts, "the usage")
    except InvalidArgumentError as error:
        raise PermanentError(error.message) from None


class ChunkCounter:
    """Keeps one attempt's chunks within their limits."""

    def __init__(self) -> None:
        self._chunks = 0
        self._bytes = 0

    def count(self, text: bytes) -> None:
        """It takes no lock. Threads that race at a limit may pass it, and then the hub fails the call."""
        if self._chunks >= MAX_CHUNKS:
            raise PermanentError(f"a call may emit at most {MAX_CHUNKS} chunks; put more into each")
        if self._bytes + len(text) > MAX_STREAM_BYTES:
            raise PermanentError(f"a call's chunks may have at most {MAX_STREAM_BYTES} bytes together")
        self._chunks += 1
        self._bytes += len(text)
