"""Holds every JSON answer that `lead` gets in this suite to the hub's own OpenAPI document."""

import pytest
import schemathesis


@pytest.fixture(scope="session")
def openapi(hub):
    return schemathesis.openapi.from_dict(hub.client().get("/openapi.json"))


@pytest.fixture
def lead(lead, openapi):
    def check(response):
        operation = openapi.find_operation_by_path(response.request.method, response.request.url.path)
        if operation and response.headers.get("content-type") == "application/json":
            response.read()
            operation.validate_response(response)

    lead.http.event_hooks["response"].append(check)
    return lead
