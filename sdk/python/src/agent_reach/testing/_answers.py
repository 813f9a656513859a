"""Answers a handler's requests with the test's hooks."""

import json
from collections.abc import Callable
from typing import Any

from .. import _json
from .. import _proto as pb
from .._hook_results import Decision, answer_from_value
from .._keys import new_key
from .._messages.to_python import json_value, to_model
from .._runner import UserCodeRunner
from .._short_schema import as_json_schema
from ..errors import InvalidPayloadError, Reject
from ..models import Request
from ._schemas import fault_in

_STATUS_NUMBERS = {name: number for number, name in pb.CHOICES["RequestStatus"].items()}


def pending_request(ask: pb.CreateRequestRequest, skill_name: str) -> pb.Request:
    request = pb.Request(req_id=f"{ask.type}_{new_key()}", type=ask.type, to=ask.to, status=_STATUS_NUMBERS["pending"])
    setattr(request, "from", f"call:{skill_name}")
    request.payload.text = ask.payload.text or "{}"
    if ask.HasField("answer_schema"):
        request.answer_schema.CopyFrom(ask.answer_schema)
    request.created_at.GetCurrentTime()
    return request


def expired(request: pb.Request) -> pb.Request:
    request.status = _STATUS_NUMBERS["expired"]
    request.reason = "nobody answered in time"
    request.response_payload.text = "{}"
    return request


async def answered(request: pb.Request, hook: Callable[..., Any], runner: UserCodeRunner) -> pb.Request:
    """A hook that fails is a fault of the test, and so its error is raised."""
    value, error = await runner.run_hook(hook, to_model(Request, request))
    if error is not None and not isinstance(error, Reject):
        raise error
    answer = answer_from_value(error or value)
    text = _json.dump({} if answer.payload is None else answer.payload, "the answer")
    fields = json.loads(text)
    reason = fields.pop("reason", "")
    if answer.decision is Decision.APPROVE:
        fault = fault_in(fields, as_json_schema(json_value(request.answer_schema)))
        if fault is not None:
            raise InvalidPayloadError(f"the approval of `{request.type}` does not fit its `answer_schema`: {fault}")

    request.status = _STATUS_NUMBERS["approved" if answer.decision is Decision.APPROVE else "rejected"]
    request.response_payload.text = text.decode()
    request.reason = str(reason)
    request.decided_by = request.to
    request.decided_at.GetCurrentTime()
    return request
