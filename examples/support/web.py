"""Serves the customer's page. It starts a call for each message, and the page reads the answer from the hub."""

import argparse
import asyncio
import contextlib
from pathlib import Path

from aiohttp import web

from agent_reach import Orchestrator, ReachError

PAGE = Path(__file__).with_name("page")
FIELDS = ("id", "conversation", "text")
# Finance may take long, and the page reads the stream until then.
LINK_LIFE_MS = 7 * 24 * 3600 * 1000

hub = Orchestrator()


async def show_page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(PAGE / "index.html")


async def take_message(request: web.Request) -> web.Response:
    """A real shop would check here who the customer is. The link then needs no token."""
    message = await read_message(request)
    key = f"message-{message['id']}"
    payload = {"conversation": message["conversation"], "text": message["text"]}
    try:
        await hub.start_call("support", payload, idempotency_key=key, labels={"conversation": message["conversation"]})
        url = await hub.watch_url(key, expires_in_ms=LINK_LIFE_MS)
    except ReachError as error:
        raise web.HTTPBadGateway(text=str(error)) from None
    return web.json_response({"url": url})


async def read_message(request: web.Request) -> dict[str, str]:
    # A page of another origin cannot send this type without the server's leave.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="a message must be sent as application/json")
    try:
        message = await request.json()
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"the message is not JSON: {error}") from None
    for field in FIELDS:
        if not isinstance(message, dict) or not isinstance(message.get(field), str):
            raise web.HTTPBadRequest(text=f"the message needs the text field `{field}`")
    return {field: message[field] for field in FIELDS}


async def serve(port: int) -> None:
    app = web.Application()
    app.add_routes([web.get("/", show_page), web.static("/page", PAGE), web.post("/messages", take_message)])
    runner = web.AppRunner(app)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        print(f"The page is at http://127.0.0.1:{runner.addresses[0][1]}/", flush=True)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()
        await hub.close()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--port", type=int, default=8000, help="0 takes a free one")
with contextlib.suppress(KeyboardInterrupt):
    asyncio.run(serve(parser.parse_args().port))
