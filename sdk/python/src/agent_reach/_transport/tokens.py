"""Where a caller's token comes from: a text that never changes, or a file that something else keeps fresh."""

import base64
import json
import logging
import os
import time
from pathlib import Path
from typing import Any

from ..errors import InvalidArgumentError

log = logging.getLogger("agent_reach")

_CACHE_S = 1
# The hub signs its own tokens with this, and never accepts it from a provider.
_REACH_ALGORITHM = "HS256"


class FixedToken:
    """A token that was given as text. It is empty if the caller has none."""

    def __init__(self, text: str) -> None:
        self._token = text.strip()
        if not _could_be_token(self._token):
            raise InvalidArgumentError("the token has characters that no token has; copy it again")

    def current(self) -> str:
        return self._token

    def reread(self) -> str:
        return self._token


class TokenFile:
    """It is safe to use from any thread."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        # Links are not resolved, since Kubernetes replaces a token by pointing a link at another folder.
        self._path = Path(path).absolute()
        self._token = self._read()
        self._read_at = time.monotonic()
        self._has_warned = False

    def current(self) -> str:
        is_fresh = time.monotonic() - self._read_at < _CACHE_S
        return self._token if is_fresh else self.reread()

    def reread(self) -> str:
        """A file may be caught while it is being replaced, so the last token stands in for one that cannot be read."""
        self._read_at = time.monotonic()
        try:
            self._token = self._read()
        except InvalidArgumentError as error:
            if not self._has_warned:
                log.warning("%s; its last token stays in use", error.message)
            self._has_warned = True
        else:
            self._has_warned = False
        return self._token

    def _read(self) -> str:
        try:
            token = self._path.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise InvalidArgumentError(f"cannot read the token file {self._path}: {error.strerror}") from None
        if not token:
            raise InvalidArgumentError(f"the token file {self._path} is empty")
        if not _could_be_token(token):
            raise InvalidArgumentError(f"the token file {self._path} has characters that no token has")
        return token


TokenSource = FixedToken | TokenFile


def token_source(token: str | None, token_file: str | os.PathLike[str] | None) -> TokenSource:
    """The first that is set and not empty counts: `token`, `token_file`, `REACH_TOKEN_FILE`, `REACH_TOKEN`."""
    if token:
        return FixedToken(token)
    path = token_file or os.environ.get("REACH_TOKEN_FILE")
    if path:
        return TokenFile(path)
    return FixedToken(os.environ.get("REACH_TOKEN", ""))


def unverified_claims(token: str) -> dict[str, Any]:
    """Reads a token's claims without checking its signature, which only the hub does.

    Of a provider's token it gives only the issuer and the subject, since the hub's settings say what the rest means.
    """
    claims = _decode_part(token, 1)
    if _decode_part(token, 0).get("alg") == _REACH_ALGORITHM:
        return claims
    return {name: claims[name] for name in ("iss", "sub") if name in claims}


def is_reach_token(claims: dict[str, Any]) -> bool:
    """Takes what `unverified_claims` gives, which has a role and a team only for one of the hub's own tokens."""
    return "role" in claims and "team" in claims


def _decode_part(token: str, index: int) -> dict[str, Any]:
    try:
        part = json.loads(base64.urlsafe_b64decode(token.split(".")[index] + "=="))
    except (LookupError, ValueError):
        return {}
    return part if isinstance(part, dict) else {}


def _could_be_token(text: str) -> bool:
    return text.isascii() and text.isprintable()
