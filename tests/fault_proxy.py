"""A proxy on loopback, in front of an S3 server, that records requests and makes chosen ones fail."""

import http.client
import socket
import struct
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    reply_bytes: int = 0


class FaultProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream, tls=None):
        super().__init__(("127.0.0.1", 0), _Exchange)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.upstream = urlsplit(upstream).netloc
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.faults_made = 0
        self._rules = []
        self._lock = threading.Lock()

    @property
    def bytes_fetched(self):
        return sum(request.reply_bytes for request in self.requests)

    def fail(self, fault, *, when=lambda request: True, times=1):
        """Answer the next `times` requests that `when` accepts with `fault`."""
        self._rules.append({"fault": fault, "when": when, "times": times})

    def heal(self):
        self._rules.clear()

    def record(self, request):
        """Notes the request, and gives the fault that it is to meet, if any."""
        with self._lock:
            self.requests.append(request)
            for rule in self._rules:
                if rule["times"] > 0 and rule["when"](request):
                    rule["times"] -= 1
                    self.faults_made += 1
                    return rule["fault"]
        return None

    def handle_error(self, request, client_address):
        """Clients hang up on faults, as they should."""


@contextmanager
def running_proxy(upstream, tls=None):
    with FaultProxy(upstream, tls) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


def error(status, code, detail=""):
    """S3's reply for an error. Like the real one, it can repeat what the request held."""

    def fault(exchange):
        exchange.read_body()
        echo = (
            f"<Token-0>{exchange.headers['x-amz-security-token']}</Token-0><A>{exchange.headers['authorization']}</A>"
        )
        body = f"<Error><Code>{code}</Code><Message>As arranged.</Message>{detail}{echo}</Error>".encode()
        exchange.reply(status, [("Content-Length", len(body))], body)

    return fault


def reset_in_request(exchange):
    exchange.rfile.read(exchange.body_size // 2)
    exchange.reset()


def reset_in_reply(exchange):
    status, headers, body = exchange.forward()
    exchange.reply(status, headers, body[: len(body) // 2])
    exchange.reset()


def lose_reply(exchange):
    exchange.forward()
    exchange.reset()


def stall(exchange):
    """Say nothing until the client gives up."""
    exchange.rfile.read()
    exchange.close_connection = True


class Hold:
    """Keeps a request on its way, as a congested network does. It reaches the server when it is released."""

    def __init__(self):
        self.has_come, self._is_released, self._has_landed = (threading.Event() for _ in range(3))

    def __call__(self, exchange):
        body = exchange.read_body()
        self.has_come.set()
        if self._is_released.wait(120):
            reply = exchange.forward(body)
            self.status = reply[0]
            self._has_landed.set()
            exchange.reply(*reply)

    def release(self):
        """The server's status."""
        self._is_released.set()
        assert self._has_landed.wait(30)
        return self.status


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.noted = Request(self.command, self.path, {name.lower(): value for name, value in self.headers.items()})
        if fault := self.server.record(self.noted):
            fault(self)
        else:
            self.reply(*self.forward())

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    @property
    def body_size(self):
        return int(self.headers.get("Content-Length", 0))

    def read_body(self):
        body = self.rfile.read(self.body_size)
        if len(body) < self.body_size:
            raise ConnectionResetError
        return body

    def forward(self, body=None):
        body = self.read_body() if body is None else body
        if self._completes_over_another_version():
            refusal = b"<Error><Code>PreconditionFailed</Code></Error>"
            return 412, [("Content-Length", len(refusal))], refusal
        with closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            body = reply.read()
        hop_by_hop = ("connection", "transfer-encoding", "content-length")
        headers = [(name, value) for name, value in reply.getheaders() if name.lower() not in hop_by_hop]
        size = reply.getheader("Content-Length", 0) if self.command == "HEAD" else len(body)
        return reply.status, [*headers, ("Content-Length", size)], body

    def _completes_over_another_version(self):
        """S3 checks If-Match on the last request of a multipart upload, and moto does not."""
        if not (self.command == "POST" and "If-Match" in self.headers):
            return False
        with closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            signed = {name: self.headers[name] for name in ("Host", "Authorization")}
            upstream.request("HEAD", self.path.partition("?")[0], headers=signed)
            return upstream.getresponse().getheader("ETag") != self.headers["If-Match"]

    def reply(self, status, headers, body):
        body = b"" if self.command == "HEAD" else body
        self.noted.reply_bytes = len(body)
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def reset(self):
        self.close_connection = True
        with suppress(OSError):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.close(self.connection.detach())

    def log_message(self, *_):
        pass
