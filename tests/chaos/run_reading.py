"""Two RPCs that the SDK has no methods for. They go over its clients, and so have its transports and its resending."""

import contextlib

from agent_reach import ReachError, Run
from agent_reach import _proto as pb
from agent_reach._hub_connection import ResendPolicy
from agent_reach._messages.to_python import to_dict


async def list_runs(client, **filters):
    pages = await client._all_pages(pb.LIST_RUNS, filters)
    return [Run(run, nodes=()) for page in pages for run in page.runs]


async def events_of_run(client, run_id):
    """Returns once the run has ended. Each event is a dict of the fields that are set."""
    policy = ResendPolicy(client._hub)
    request = pb.WatchRunRequest(run_id=run_id)
    while True:
        try:
            async with contextlib.aclosing(client._hub.stream(pb.WATCH_RUN, request)) as events:
                return [to_dict(event) async for event in events]
        except ReachError as error:
            await policy.wait_or_raise(error)
