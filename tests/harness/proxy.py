"""A TCP proxy on loopback that can cut, stall or refuse what passes through it."""

import contextlib
import socket
import struct
import threading
from urllib.parse import urlsplit

from harness.waiting import background


class Proxy:
    """Passes connections made to `url` on to `target`."""

    def __init__(self, target):
        self._target = urlsplit(target)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        # How many connections have come in.
        self.accepted = 0
        # Unless None, a new connection gets these bytes and is closed: `b""`, or an HTTP 502.
        self.refusal = None
        self._links = set()
        self._lock = threading.Lock()
        background(self._accept)

    def cut(self, reset=False):
        """Ends the open connections, by a clean close or by a reset."""
        for link in self._open_links():
            link.end(reset)

    def stall(self, up=True, down=True):
        """Drops the bytes of the open connections from now on, and closes nothing. `up` is toward the target."""
        for link in self._open_links():
            link.stalled = {link.client: up, link.server: down}

    def swallowed(self):
        """What the open connections have dropped."""
        return b"".join(link.swallowed for link in self._open_links())

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _open_links(self):
        with self._lock:
            return list(self._links)

    def _accept(self):
        while True:
            background(self._serve, self._listener.accept()[0])
            self.accepted += 1

    def _serve(self, client):
        with client:
            if (refusal := self.refusal) is not None:
                client.recv(1 << 16)
                client.sendall(refusal)
                return
            with socket.create_connection((self._target.hostname, self._target.port)) as server:
                link = Link(client, server)
                with self._lock:
                    self._links.add(link)
                link.run()
                with self._lock:
                    self._links.remove(link)


class Link:
    """One connection and its twin."""

    def __init__(self, client, server):
        self.client, self.server = client, server
        self.stalled = {client: False, server: False}
        self.swallowed = b""
        self._ended = False

    def run(self):
        down = background(self._pump, self.server, self.client)
        self._pump(self.client, self.server)
        down.result()

    def end(self, reset):
        self._ended = True
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                if reset:
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                # Shutting only the reading half wakes the pump and sends no FIN, so the close is what resets.
                end.shutdown(socket.SHUT_RD if reset else socket.SHUT_RDWR)

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(1 << 16)) and not self._ended:
                if self.stalled[source]:
                    self.swallowed += data
                else:
                    sink.sendall(data)
        if not self._ended and not self.stalled[source]:
            self.end(reset=False)
