"""A gRPC proxy on loopback that can hold back the answers of some RPCs, and lets all others through."""

import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import grpc


class Tap(grpc.GenericRpcHandler):
    """Passes RPCs made at `url` on to `target`. The answers of each method in `held` wait for its `release`."""

    def __init__(self, target, held):
        # The methods of which the target has given an answer that was held back.
        self.holding = set()
        self._released = {method: threading.Event() for method in held}
        self._channel = grpc.insecure_channel(urlsplit(target).netloc, [("grpc.enable_http_proxy", 0)])
        self._server = grpc.server(ThreadPoolExecutor(32), [self])
        self.url = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def release(self, method):
        self._released[method].set()

    def service(self, details):
        method = details.method.rpartition("/")[2]

        def relay(requests, context):
            metadata = [pair for pair in details.invocation_metadata if pair[0] != "user-agent"]
            answers = self._channel.stream_stream(details.method)(requests, metadata=metadata)
            context.add_callback(answers.cancel)
            try:
                for answer in answers:
                    if method in self._released:
                        self.holding.add(method)
                        self._released[method].wait()
                    yield answer
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.stream_stream_rpc_method_handler(relay)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for method in self._released:
            self.release(method)
        self._server.stop(None).wait()
        self._channel.close()
