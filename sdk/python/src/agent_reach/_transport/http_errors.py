"""Turns what goes wrong over HTTP/1.1 or a WebSocket into a `ReachError`."""

import asyncio
import contextlib
import json
from collections.abc import Iterator

import aiohttp

from ..errors import ReachError, UnauthenticatedError, from_code
from .base import ConnectionLostError, NoAnswerError
from .endpoint import Endpoint


def parse_error_body(body: bytes | str) -> ReachError | None:
    """Reads a hub's `{"error": ...}`. Returns `None` for any other text, such as a proxy's error page."""
    try:
        error = json.loads(body)["error"]
        return from_code(error["code"], error["message"], error.get("details"))
    except (ValueError, LookupError, TypeError):
        return None


@contextlib.contextmanager
def as_reach_errors(endpoint: Endpoint, sent_token: str) -> Iterator[None]:
    """Translates the exceptions of aiohttp, and the `ValueError` of an answer that cannot be parsed."""
    try:
        yield
    except UnauthenticatedError as error:
        raise endpoint.allow_for_new_token(error, sent_token) from None
    except (aiohttp.ClientConnectorError, asyncio.TimeoutError) as error:
        raise NoAnswerError(str(error) or "no answer came in time") from error
    except (aiohttp.ClientError, OSError) as error:
        raise ConnectionLostError(f"the connection was lost: {error}") from error
    except ValueError as error:
        raise ConnectionLostError(f"the answer is not a hub's: {error}") from error
