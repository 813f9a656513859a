"""A model's API on loopback, whose every answer the test chooses."""

import http.server
import json
import queue

from harness import background


class ScriptedModel(http.server.ThreadingHTTPServer):
    """Puts each request's body in `requests`, and streams the next list of events in `answers` as its answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Turn)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = queue.Queue()
        self.answers = queue.Queue()
        background(self.serve_forever)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Turn(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path.partition("?")[0] not in {"/v1/messages", "/v1/responses"}:
            self.send_error(404)
            return
        self.server.requests.put(json.loads(body))
        events = self.server.answers.get()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass
