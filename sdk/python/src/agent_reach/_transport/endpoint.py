"""The hub's address, and the identity under which it is called."""

import functools
import os
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import SplitResult, quote, urlsplit

from ..errors import (
    InvalidArgumentError,
    LimitExceededError,
    NotFoundError,
    PermissionDeniedError,
    ReachError,
    UnauthenticatedError,
    UnavailableError,
)
from .base import ConnectionLostError
from .tokens import TokenSource, is_reach_token, token_source, unverified_claims

TransportName = Literal["grpc", "http+ws"]

_DEFAULT_URL = "http://127.0.0.1:8080"
_ERROR_BY_HTTP_STATUS = {401: UnauthenticatedError, 403: PermissionDeniedError, 413: LimitExceededError}


@dataclass(frozen=True)
class Endpoint:
    """Where the hub is, and who is calling it."""

    url: SplitResult
    transport: TransportName
    name: str
    team: str
    tokens: TokenSource = field(repr=False)

    @classmethod
    def from_arguments(
        cls,
        url: str | None,
        name: str | None,
        team: str | None,
        token: str | None,
        token_file: str | os.PathLike[str] | None,
        transport: TransportName,
    ) -> "Endpoint":
        """Takes what is not given from `REACH_URL`, `REACH_TEAM`, `REACH_TOKEN_FILE` and `REACH_TOKEN`."""
        if transport not in ("grpc", "http+ws"):
            raise InvalidArgumentError(f"transport must be grpc or http+ws, not {transport!r}")
        url = url or os.environ.get("REACH_URL") or _DEFAULT_URL
        team = team or os.environ.get("REACH_TEAM", "")
        return cls(_parse_url(url), transport, name or "", team, token_source(token, token_file))

    def __str__(self) -> str:
        return self.url.geturl()

    @property
    def uses_tls(self) -> bool:
        return self.url.scheme == "https"

    @property
    def port(self) -> int:
        return self.url.port or (443 if self.uses_tls else 80)

    @functools.cached_property
    def team_key(self) -> tuple[str, ...]:
        """This is equal for endpoints that reach the same team of the same hub, as far as their settings show."""
        host = self.url.hostname
        if host in ("127.0.0.1", "::1"):
            host = "localhost"
        claims = unverified_claims(self.tokens.current())
        team = claims["team"] if is_reach_token(claims) else self.team or "default"
        return f"{host}:{self.port}{self.url.path}", str(team)

    @functools.cached_property
    def member_key(self) -> tuple[str, ...]:
        """This is equal for endpoints that have the same inbox."""
        claims = unverified_claims(self.tokens.current())
        if is_reach_token(claims) or not claims:
            return *self.team_key, self.name or str(claims.get("sub") or "lead")
        # A provider's subject need not be the name, but it does tell one bearer from another.
        return *self.team_key, self.name, str(claims.get("iss")), str(claims.get("sub"))

    def headers(self, token: str) -> dict[str, str]:
        """The headers that say who is calling."""
        headers = {}
        if self.name:
            headers["reach-as"] = quote(self.name)
        elif not token:
            headers["reach-as"] = "lead"
        if self.team:
            headers["reach-team"] = quote(self.team)
        if token:
            headers["authorization"] = f"Bearer {token}"
        return headers

    def allow_for_new_token(self, error: ReachError, sent_token: str) -> ReachError:
        """Turns the refusal of a token that has since been replaced into an error after which a request is resent."""
        if isinstance(error, UnauthenticatedError) and self.tokens.reread() != sent_token:
            return ConnectionLostError(f"the token has been replaced, and the old one was refused: {error.message}")
        return error

    def no_hub_error(self, cause: ReachError) -> UnavailableError:
        """The error for an address at which no hub has ever answered."""
        return UnavailableError(
            f"no hub answers at {self} ({cause.message}); start one with `reach dev`, or set REACH_URL to its address"
        )

    def error_for_http_status(self, status: int, message: str = "") -> ReachError:
        """The error for an answer that has none of Reach's error codes, such as a proxy's."""
        if status == 404:
            return NotFoundError(
                f"{self} does not serve this request; `registry_url` must be the hub's one address, which is the "
                "gateway's (or that of `reach dev`), not the registry's or another service's"
            )
        error_class = _ERROR_BY_HTTP_STATUS.get(status, ConnectionLostError)
        return error_class(message or f"the answer has the HTTP status {status}")


def _parse_url(text: str) -> SplitResult:
    with_scheme = text if "://" in text else f"http://{text}"
    try:
        url = urlsplit(with_scheme.strip().rstrip("/"))
        has_credentials = "@" in url.netloc
        # Reading `port` raises `ValueError` if it is not a valid number.
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and not has_credentials:
            return url
    except ValueError:
        pass
    without_credentials = text.rpartition("@")[2]
    raise InvalidArgumentError(f"the hub's address must look like {_DEFAULT_URL}, not {without_credentials!r}")
