"""Spreads the fields of an RPC's request over the path, the query and the body of an HTTP request."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from google.protobuf.message import Message

from .. import _proto as pb
from .._messages.fields import fields_of
from .._messages.wire_json import field_texts, join_fields
from ..errors import InvalidArgumentError

# A route names a field in braces, as in `/v1/runs/{run_id}`.
_PATH_PARAMETER = re.compile(r"\{(\w+)\}")


class HttpRequest(NamedTuple):
    path: str
    query: str
    body: str | None


def to_http_request(rpc: "pb.Rpc[Any, Any]", request: Message) -> HttpRequest:
    """Each field goes in one place: the path if the route names it, else the body if it can, else the query."""
    unplaced = field_texts(request)

    def take_field(name: str) -> str:
        return _without_json_quotes(getattr(request, name), unplaced.pop(name))

    def path_segment(parameter: re.Match[str]) -> str:
        name = parameter[1]
        if name not in unplaced:
            raise InvalidArgumentError(f"`{name}` is empty")
        return quote(take_field(name), safe="")

    path = _PATH_PARAMETER.sub(path_segment, rpc.route)

    body = None
    if rpc.document_field:
        # This one field is the whole body, as a graph is for `CreateRun`.
        body = take_field(rpc.document_field) if rpc.document_field in unplaced else ""
    elif rpc.verb == "POST":
        body = join_fields(unplaced)
        unplaced.clear()

    query_fields: list[tuple[str, str]] = []
    for name in list(unplaced):
        # A list in a query is one parameter for each of its items, all of which are strings.
        is_list = fields_of(request.DESCRIPTOR)[name].is_repeated
        texts = getattr(request, name) if is_list else [take_field(name)]
        query_fields.extend((name, text) for text in texts)
    return HttpRequest(path, urlencode(query_fields, quote_via=quote), body)


def _without_json_quotes(value: Any, json_text: str) -> str:
    """A field's text for a place outside a JSON object, where strings and enum names have no quotes."""
    if isinstance(value, str):
        return value
    if isinstance(value, Message):
        return json_text
    return json_text.strip('"')
