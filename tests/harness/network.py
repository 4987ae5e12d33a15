"""What stands between an agent and its collector, on loopback: a proxy that can misbehave."""

import http.client
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import tally_pb2 as pb

from harness.batches import decode
from harness.servers import Reply

HANG_UP = object()


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    at: float

    @property
    def is_upload(self):
        return self.path == "/v1/batches"

    @property
    def batches(self):
        return decode(self.body)


class Proxy:
    """
    Passes each request to `collector`, unless `rule(request)` gives a Reply or HANG_UP. With
    `drop_replies` the collector gets each request and the agent never hears. `acknowledged` maps
    (run, sequence) to each batch that the collector said it has, a whole one before its stub.
    """

    def __init__(self, collector):
        self.collector = collector
        self.rule = lambda request: None
        self.drop_replies = False
        self.requests, self.acknowledged = [], {}
        self.lock = threading.Lock()
        self.server = _Server(("127.0.0.1", 0), _Handler)
        self.server.proxy = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.server.shutdown()
        self.server.server_close()

    @property
    def uploads(self):
        return [request for request in self.requests if request.is_upload]

    def partition(self):
        self.rule = lambda request: HANG_UP

    def heal(self):
        self.rule, self.drop_replies = (lambda request: None), False

    def answer(self, request):
        self.requests.append(request)
        reply = self.rule(request) or self.forward(request)
        return HANG_UP if self.drop_replies else reply

    def forward(self, request):
        connection = http.client.HTTPConnection(urlsplit(self.collector.url).netloc, timeout=120)
        try:
            connection.request(request.method, request.path, request.body, dict(request.headers))
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        except (OSError, http.client.HTTPException):
            return HANG_UP
        finally:
            connection.close()
        if request.is_upload and reply.status == 200:
            self.note(request.batches, pb.UploadReply.FromString(reply.body).receipts)
        return reply

    def note(self, batches, receipts):
        with self.lock:
            for batch, receipt in zip(batches, receipts, strict=True):
                key = (batch.run_id, batch.sequence)
                held = receipt.outcome in (pb.OUTCOME_STORED, pb.OUTCOME_DUPLICATE)
                if held and (key not in self.acknowledged or not batch.stub):
                    self.acknowledged[key] = batch


class _Server(ThreadingHTTPServer):
    daemon_threads = True

    def handle_error(self, request, address):
        """An agent that is killed resets its connections."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        request = Request(self.command, self.path, self.headers, body, time.monotonic())
        reply = self.server.proxy.answer(request) if len(body) == length else HANG_UP
        if reply is HANG_UP:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            if name.lower() not in ("content-length", "connection", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(reply.body))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = relay

    def log_message(self, *arguments):
        pass
