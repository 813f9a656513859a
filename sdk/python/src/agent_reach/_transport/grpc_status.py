"""Turns the headers and trailers of a failed gRPC stream into a `ReachError`."""

import base64
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from ..errors import ReachError, from_code
from .endpoint import Endpoint

_HTTP_STATUS_BY_GRPC_STATUS = {
    "7": 403,  # PERMISSION_DENIED
    "11": 413,  # OUT_OF_RANGE
    "12": 404,  # UNIMPLEMENTED
    "16": 401,  # UNAUTHENTICATED
}


def error_from_headers(headers: Mapping[str, str], whole_error: bytes | None, endpoint: Endpoint) -> ReachError:
    """`whole_error` is the status that came in the body, if the one in the headers is shortened."""
    # gRPC leaves out the padding of base64, and Python accepts more padding than is needed.
    status = whole_error or base64.b64decode(headers.get("grpc-status-details-bin", "") + "==")
    hub_error = _hub_error(status)
    if hub_error is not None:
        return hub_error
    # A proxy or the server's gRPC library made this status, so it has none of Reach's codes.
    grpc_status = headers.get("grpc-status", "")
    http_status = _HTTP_STATUS_BY_GRPC_STATUS.get(grpc_status, int(headers[":status"]))
    message = unquote(headers.get("grpc-message", ""))
    return endpoint.error_for_http_status(http_status, message)


def _hub_error(encoded_status: bytes) -> ReachError | None:
    """Reads the error that a hub puts in a status's details, if there is one."""
    # The import is here so that a program that meets no error does not pay for it.
    from google.rpc import error_details_pb2, status_pb2  # type: ignore[import-untyped,unused-ignore]

    status = status_pb2.Status.FromString(encoded_status)
    info = error_details_pb2.ErrorInfo()
    for detail in status.details:
        is_error_info = detail.Unpack(info)
        if is_error_info and info.domain == "reach":
            return from_code(info.reason, status.message, _details_from_metadata(info.metadata))
    return None


def _details_from_metadata(metadata: Mapping[str, str]) -> dict[str, Any]:
    """Metadata holds only strings, so the hub writes other values as JSON and lists their keys in `json_keys`."""
    details = dict(metadata)
    json_keys = details.pop("json_keys", "")
    for key in json_keys.split(","):
        if key:
            details[key] = json.loads(details[key])
    return details
