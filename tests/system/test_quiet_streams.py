"""Streams with nothing to say still carry bytes, so that proxies keep them open."""

import pytest

from system.support import approval, at_once, hold


@pytest.mark.slow
def test_every_quiet_stream_carries_a_keepalive(lead, join):
    join("w", {"hold": hold})
    run_id = lead.submit([approval("ok")])

    def first_comment(path):
        method, body = ("POST", {"intent": "hold"}) if path == "/v1/calls" else ("GET", None)
        with lead.http.stream(method, path, json=body, headers={"accept": "text/event-stream"}, timeout=20) as stream:
            return next(line[0] for line in stream.iter_lines() if line.startswith(":"))

    assert at_once(first_comment, ["/v1/agents", "/v1/requests", f"/v1/runs/{run_id}/events", "/v1/calls"]) == [":"] * 4
