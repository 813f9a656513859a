"""A TCP proxy and balancer. Unlike the harness's, it holds bytes back in a stall, and can let them go on later."""

import asyncio
import contextlib
import functools
import threading


@functools.cache
def loop():
    """The one thread that carries every relay's connections."""
    shared = asyncio.new_event_loop()
    threading.Thread(target=shared.run_forever, daemon=True).start()
    return shared


def on_loop(method):
    return lambda *args: asyncio.run_coroutine_threadsafe(method(*args), loop()).result()


class Relay:
    """Passes each connection made to `address` on to the first address of `targets()` that takes it."""

    def __init__(self, address, targets):
        self.address, self._targets = address, targets
        self._flowing = {"up": asyncio.Event(), "down": asyncio.Event()}
        self._connections = set()
        self.stall(())
        self.listen()

    @on_loop
    async def listen(self):
        self._server = await asyncio.start_server(self._accept, *self.address.split(":"))

    @on_loop
    async def refuse(self):
        """Refuses new connections until `listen`, as the port of a dead process does."""
        self._server.close()

    @on_loop
    async def cut(self):
        """Ends the open connections, and drops what they hold."""
        for connection in self._connections:
            connection.cancel()

    @on_loop
    async def stall(self, directions):
        """Holds back what goes in these directions, on new connections too. `up` is toward the target."""
        for direction, flowing in self._flowing.items():
            flowing.clear() if direction in directions else flowing.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.refuse()
        self.cut()

    def _accept(self, reader, writer):
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve(self, from_client, to_client):
        for target in self._targets():
            try:
                from_server, to_server = await asyncio.open_connection(*target.split(":"))
            except OSError:
                continue
            ways = [("up", from_client, to_server), ("down", from_server, to_client)]
            pumps = [asyncio.create_task(self._pump(*way)) for way in ways]
            try:
                await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for pump in pumps:
                    pump.cancel()
                to_server.close()
            return

    async def _pump(self, direction, source, sink):
        flowing = self._flowing[direction]
        with contextlib.suppress(OSError):
            while data := await source.read(1 << 16):
                await flowing.wait()
                sink.write(data)
                await sink.drain()
        # A stall hides the other side's close too.
        await flowing.wait()
