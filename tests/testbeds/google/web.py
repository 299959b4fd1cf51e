"""A small HTTP server on a thread, which can also pose as a proxy to Google's hosts."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl

_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND"}


@dataclass
class Request:
    method: str
    origin: str
    target: str
    headers: Message
    body: bytes = b""

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2]))

    @property
    def token(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ")


@dataclass
class Reply:
    """A body that is neither text nor bytes is sent as JSON."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)

    def __post_init__(self):
        if not isinstance(self.body, str | bytes):
            self.body = json.dumps(self.body)
            self.headers = {"Content-Type": "application/json"} | self.headers
        if isinstance(self.body, str):
            self.body = self.body.encode()


def error(status, message):
    name = _STATUSES.get(status, HTTPStatus(status).name)
    return Reply({"error": {"code": status, "message": message, "status": name}}, status)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    _tunnel = None

    def handle(self):
        with suppress(OSError):  # Clients hang up as they please.
            super().handle()

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        host = self.path.rpartition(":")[0]
        if not (self.server.tls and host.endswith(".googleapis.com")):
            self.send_error(403, f"The testbed has no {host}")
            return
        self.send_response(200)
        self.end_headers()
        super().finish()
        self._tunnel, self.close_connection = f"https://{host}", False
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.setup()

    def finish(self):
        super().finish()
        if self._tunnel:
            self.request.close()

    def _answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        origin = self._tunnel or f"http://{self.headers['Host']}"
        reply = self.server.respond(Request(self.command, origin, self.path, self.headers, body))
        self.send_response(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply.body)

    do_DELETE = do_GET = do_PATCH = do_POST = do_PUT = _answer


class Server(ThreadingTCPServer):
    """Not an HTTPServer, which would ask DNS for its own name."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, address, respond, tls=None):
        super().__init__((address, 0), _Handler)
        self.respond, self.tls = respond, tls
        self.host = f"{address}:{self.server_address[1]}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()
