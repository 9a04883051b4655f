"""A small read-only HTTP server on its own threads, for the metrics and the live page."""

import ipaddress
import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from stream_detector.errors import SettingsError

log = logging.getLogger("stream_detector")

LOOPBACK = "127.0.0.1"


class Response(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: int = HTTPStatus.OK
    headers: Mapping[str, str] = {}


# Takes the query's parameters. It runs on a request's thread, so it must not touch a detector.
Route = Callable[[Mapping[str, str]], Response]


def split_address(address: str) -> tuple[str, int]:
    """
    >>> split_address("0.0.0.0:8000"), split_address("[::1]:8000"), split_address("8000")
    (('0.0.0.0', 8000), ('::1', 8000), ('127.0.0.1', 8000))
    """
    host, _, port = address.rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or "/" in host:
        raise SettingsError(f"can't listen on {address!r}: write HOST:PORT, as in {LOOPBACK}:8000")
    return host.strip("[]") or LOOPBACK, int(port)


class Server(socketserver.ThreadingTCPServer):
    """Answers GET on `routes` (exact paths) from creation until `close`. Port 0 picks a free one.

    A `private` server on loopback answers only requests addressed to loopback, so that a web
    site can't read it through a browser by pointing its own name at this machine.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, address: str, routes: Mapping[str, Route], private: bool = False) -> None:
        host, port = split_address(address)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise SettingsError(f"can't listen on {address}: {error.strerror}") from None
        self.routes = routes
        self.private = private and _is_loopback(self.socket.getsockname()[0])
        self.port: int = self.socket.getsockname()[1]
        self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.1,), name="http", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that hung up is no news
            log.exception("a request to %s failed", self.url)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10  # an idle connection must not hold its thread for ever

    def do_GET(self) -> None:
        response = self._answer()
        self.send_response(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        defaults = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        for name, value in {**defaults, **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    do_HEAD = do_GET

    def _answer(self) -> Response:
        if self.server.private and not _is_loopback(self._host()):
            return Response(b"Open this page as localhost.\n", status=HTTPStatus.FORBIDDEN)
        path, _, query = self.path.partition("?")
        if path not in self.server.routes:
            paths = " ".join(self.server.routes)
            return Response(f"Not found. Try: {paths}\n".encode(), status=HTTPStatus.NOT_FOUND)
        return self.server.routes[path](dict(parse_qsl(query, keep_blank_values=True)))

    def _host(self) -> str:
        try:
            return urlsplit("//" + self.headers.get("Host", "")).hostname or ""
        except ValueError:
            return ""

    def log_message(self, format: str, *args: Any) -> None:
        """Log no requests: a query can hold a key."""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
