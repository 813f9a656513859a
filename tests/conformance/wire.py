"""The harness's proxy, taught enough HTTP/2 and WebSocket to repeat a frame or to end a stream as a server would."""

import contextlib
import json
import re
import socket

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived
from hpack import Encoder, NeverIndexedHeaderTuple
from hyperframe.frame import DataFrame, Frame, GoAwayFrame, HeadersFrame, RstStreamFrame

from harness import Proxy, wait_for

HTTP2_INTERNAL_ERROR = 2
GRPC_UNAUTHENTICATED = "16"


class Wire(Proxy):
    """Stands between one agent and the hub. What it writes falls between frames, as long as the stream is quiet."""

    def __init__(self, target, *, grpc):
        self.grpc = grpc
        # Unless None, a new connection's first request gets this HTTP status, and does not reach the hub.
        self.status = None
        # The `authorization` header of each request that was refused so.
        self.refused = []
        # Unless None, a connection goes dead once the agent sends these bytes, or once the hub does.
        self.lose_from_agent = None
        self.lose_from_hub = None
        # How many connections have gone dead so.
        self.losses = 0
        # All that the hub has sent to the agent, and that was neither dropped nor lost.
        self.passed = bytearray()
        super().__init__(target)

    def wait_until_passed(self, marker):
        wait_for(lambda: marker in self.passed)

    def catch(self, marker):
        """Waits until a stalled connection has dropped `marker`. Returns that connection and what it dropped."""
        [link] = wait_for(lambda: [link for link in self._open_links() if marker in link.swallowed])
        return link, link.swallowed

    def repeat(self, marker):
        """Passes on what was dropped on its way to the agent, then its messages a second time.

        Returns a function that sends them once more.
        """
        link, dropped = self.catch(marker)
        messages = b"".join(frame.serialize() for frame in data_frames(dropped)) if self.grpc else dropped
        link.client.sendall(dropped + messages)
        self.stall(up=False, down=False)
        return lambda: link.client.sendall(messages)

    def keep(self, marker):
        """The messages that a stalled connection has dropped on their way to the agent, once `marker` is among them."""
        _, dropped = self.catch(marker)
        return b"".join(frame.serialize() for frame in data_frames(dropped)) if self.grpc else dropped

    def send_to_agent(self, messages):
        """Writes what `keep` gave on the one open connection. Over gRPC, its stream has the id that the last had."""
        [link] = wait_for(self._open_links, lambda links: len(links) == 1)
        link.client.sendall(messages)

    def end(self, ending, marker):
        """Ends the stream on which the agent has sent `marker` into a stall, in the protocol's own words."""
        if not self.grpc:
            # An agent's frames are masked, so the marker cannot be seen. The stream is the one that sent anything.
            [link] = wait_for(lambda: [link for link in self._open_links() if link.swallowed])
            code = {"finished": 1000, "going away": 1001, "aborted": 1011}[ending]
            link.client.sendall(b"\x88\x02" + code.to_bytes(2, "big"))
            link.end(reset=False)
            return
        link, dropped = self.catch(marker)
        stream = next(frame.stream_id for frame in data_frames(dropped) if marker in frame.data)
        # Never indexed, so that the client's table of headers stays the same as the hub's.
        trailers = Encoder().encode([NeverIndexedHeaderTuple("grpc-status", "0")])
        frame = {
            "finished": HeadersFrame(stream, trailers, flags=["END_HEADERS", "END_STREAM"]),
            "going away": GoAwayFrame(last_stream_id=0),
            "aborted": RstStreamFrame(stream, HTTP2_INTERNAL_ERROR),
        }[ending]
        link.client.sendall(frame.serialize())
        # The connection outlives its stream, and a client may open the next one on it.
        with contextlib.suppress(OSError):
            link.server.sendall(RstStreamFrame(stream).serialize())
        self.stall(up=False, down=False)

    def _serve(self, client):
        if (status := self.status) is None:
            return super()._serve(LossySocket(self, client))
        with client:
            return (self._refuse_http2 if self.grpc else self._refuse_http1)(client, status)

    def _refuse_http1(self, client, status):
        token = re.search(rb"(?i)authorization: (.*)\r", client.recv(1 << 16))
        self.refused.append(token and token[1].decode())
        error = {"error": {"code": "UNAUTHENTICATED", "message": "the token has expired", "details": {}}}
        body = json.dumps(error) if status == 401 else "<html>Bad Gateway</html>"
        client.sendall(f"HTTP/1.1 {status} No\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())

    def _refuse_http2(self, client, status):
        server = H2Connection(H2Configuration(client_side=False, header_encoding="ascii"))
        server.initiate_connection()
        headers = {":status": str(status), "content-type": "text/html"}
        if status == 401:
            headers = {":status": "200", "content-type": "application/grpc", "grpc-status": GRPC_UNAUTHENTICATED}
            headers["grpc-message"] = "the token has expired"
        while self.status == status and (data := client.recv(1 << 16)):
            for event in server.receive_data(data):
                if isinstance(event, RequestReceived):
                    self.refused.append(dict(event.headers).get("authorization"))
                    server.send_headers(event.stream_id, list(headers.items()), end_stream=True)
            client.sendall(server.data_to_send())


class LossySocket(socket.socket):
    """The agent's end of a connection. From the bytes that its wire is to lose, nothing passes in either direction."""

    def __init__(self, wire, accepted):
        super().__init__(fileno=accepted.detach())
        self._wire = wire
        self._is_dead = False

    def recv(self, size):
        data = super().recv(size)
        while data and self._loses(data, self._wire.lose_from_agent):
            data = super().recv(size)
        return data

    def sendall(self, data):
        if not self._loses(data, self._wire.lose_from_hub):
            super().sendall(data)
            self._wire.passed += data

    def _loses(self, data, marker):
        if not self._is_dead and marker is not None and marker in data:
            self._is_dead = True
            self._wire.losses += 1
        return self._is_dead


def data_frames(data):
    """The DATA frames among whole HTTP/2 frames."""
    view = memoryview(data)
    while view:
        frame, length = Frame.parse_frame_header(view[:9])
        frame.parse_body(view[9 : 9 + length])
        view = view[9 + length :]
        if isinstance(frame, DataFrame):
            yield frame
