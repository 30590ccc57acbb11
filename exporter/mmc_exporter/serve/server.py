"""The HTTP server. It knows TLS, logins and compression, and nothing of what it serves."""

import gzip
import logging
import re
import socket
import socketserver
import ssl
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from urllib3 import HTTPHeaderDict

from mmc_exporter.errors import ExporterError
from mmc_exporter.serve.web_config import WebConfig, load_web_config

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30.0
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "Vary": "Accept-Encoding",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "deny",
}
_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": 'Basic realm="mmc-exporter", charset="UTF-8"'},
    405: {"Allow": "GET, HEAD"},
}
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f.]*:[\w:.%-]+)\]|([\w.-]*)):(\d{1,5})", re.ASCII)
_GZIP = re.compile(r"\s*gzip\s*(;\s*q=(1|0\.0*[1-9])[\d.]*\s*)?", re.IGNORECASE)


@dataclass(frozen=True)
class HttpRequest:
    path: str  # decoded, without the query
    query: Mapping[str, str]
    headers: Mapping[str, str]  # found in any letter case; never Authorization


@dataclass(frozen=True)
class HttpResponse:
    status: int
    content_type: str
    body: bytes


class Server(socketserver.ThreadingTCPServer):
    """Serves each connection on a thread of its own.

    A connection carries one request, so that a reload applies to all later requests.
    """

    daemon_threads = True

    def __init__(self, address: str, handle: Callable[[HttpRequest], HttpResponse], web_config: Path | None) -> None:
        self.respond = handle
        self._web_config = web_config
        self.config = self._read_config()
        self.socket = _listen(address)
        # TCPServer's own constructor would make a second socket.
        socketserver.BaseServer.__init__(self, self.socket.getsockname(), _RequestHandler)

    @property
    def url(self) -> str:
        """Where a browser on this machine finds the server, with no slash at the end."""
        host, port = str(self.server_address[0]), self.server_address[1]
        host = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        return f"{'https' if self.config.tls else 'http'}://{host}:{port}"

    def reload(self) -> None:
        """Rereads the web configuration and its certificates. After an ExporterError the old ones still apply."""
        config = self._read_config()
        if (config.tls is None) != (self.config.tls is None):
            raise ExporterError(f"{self._web_config}: a reload cannot turn TLS on or off. Restart the exporter.")
        self.config = config

    def close(self) -> None:
        """Frees the port, without waiting for clients."""
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        # This runs in the connection's own thread, so a stalled handshake holds up nobody else.
        config = self.config
        request.settimeout(TIMEOUT_SECONDS)
        if config.tls is None:
            _RequestHandler(request, client_address, self)
            return
        with config.tls.wrap_socket(request, server_side=True) as secured:
            if not config.admits_certificate(secured.getpeercert() or {}):
                logger.warning("Refused %s: its certificate has no name in client_allowed_sans", client_address[0])
                return
            _RequestHandler(secured, client_address, self)

    def handle_error(self, request: Any, client_address: Any) -> None:
        error = sys.exception()
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
            logger.warning("TLS with %s failed: %s", client_address[0], error.reason)
        else:
            level = logging.DEBUG if isinstance(error, OSError) else logging.ERROR
            logger.log(level, "The connection from %s ended with %s", client_address[0], type(error).__name__)

    def _read_config(self) -> WebConfig:
        return load_web_config(self._web_config) if self._web_config else WebConfig()


def start_server(address: str, handle: Callable[[HttpRequest], HttpResponse], web_config: Path | None) -> Server:
    """Serves `handle` in the background, at `host:port`, `[IPv6]:port`, or `:port` for every interface."""
    server = Server(address, handle, web_config)
    threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
    return server


def parse_address(address: str) -> tuple[str, int]:
    """The host, which is empty for every interface, and the port."""
    match = _ADDRESS.fullmatch(address)
    if not match or int(match[3]) > 65535:
        raise ExporterError(
            "--web.listen-address is not an address. Write it as 127.0.0.1:10049, [::1]:10049 or :10049."
        )
    return match[1] or match[2], int(match[3])


def _listen(address: str) -> socket.socket:
    host, port = parse_address(address)
    both = host in ("", "::") and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=both)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ExporterError(f"Cannot listen on {address}: {cause}. Give another --web.listen-address.") from None


def _status_response(status: int) -> HttpResponse:
    return HttpResponse(status, "text/plain; charset=utf-8", f"{HTTPStatus(status).phrase}\n".encode())


class _RequestHandler(BaseHTTPRequestHandler):
    """Handles one request."""

    server: Server
    default_request_version = "HTTP/1.0"  # or a garbled request would get a body with no status line
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        accepted = self.headers.get("Accept-Encoding", "").split(",")
        self._send(self._answer(), compress=any(map(_GZIP.fullmatch, accepted)))

    do_HEAD = do_GET

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self._send(_status_response(405 if code == HTTPStatus.NOT_IMPLEMENTED else int(code)))

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: the standard log quotes the request line, and so whatever a person typed in the address."""

    def version_string(self) -> str:
        return "mmc-exporter"

    def _answer(self) -> HttpResponse:
        headers = HTTPHeaderDict(self.headers.items())
        if not self.server.config.logins.admit(headers.pop("Authorization", "")):
            return _status_response(401)
        path, _, query = self.path.partition("?")
        try:
            return self.server.respond(
                HttpRequest(unquote(path), dict(parse_qsl(query, keep_blank_values=True)), headers)
            )
        except Exception as error:
            # Its text and traceback could hold a patient's identifier.
            logger.error("A request failed with %s", type(error).__name__)
            return _status_response(500)

    def _send(self, response: HttpResponse, compress: bool = False) -> None:
        body = gzip.compress(response.body, compresslevel=1, mtime=0) if compress else response.body
        headers = {
            **_HEADERS,
            **self.server.config.headers,
            **_HEADERS_BY_STATUS.get(response.status, {}),
            **({"Content-Encoding": "gzip"} if compress else {}),
            "Content-Type": response.content_type,
            "Content-Length": str(len(body)),
        }
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        logger.debug("Answered %s with status %d", self.client_address[0], response.status)
