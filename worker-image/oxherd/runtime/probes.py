"""Probes and metrics. They are served from a thread, so they answer while a handler blocks the loop."""

import socket
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def serve_probes(port: int, checks: Mapping[str, Callable[[], bool]], metrics: Callable[[], bytes]) -> None:
    """Serve until the process ends."""

    class Probe(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            if self.path == "/metrics":
                self.send_response(HTTPStatus.OK)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.end_headers()
                self.wfile.write(metrics())
                return
            if check := checks.get(self.path):
                self.send_response(HTTPStatus.OK if check() else HTTPStatus.SERVICE_UNAVAILABLE)
            else:
                self.send_response(HTTPStatus.NOT_FOUND)
            self.end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        def server_bind(self) -> None:
            # HTTPServer would look up the host's name here, which can take seconds.
            self.socket.close()
            self.socket = socket.create_server(("", port), **_both_families())

    server = Server(("", port), Probe)
    threading.Thread(target=server.serve_forever, args=(3600,), name="oxherd-probes", daemon=True).start()


def _both_families() -> dict[str, Any]:
    return {"family": socket.AF_INET6, "dualstack_ipv6": True} if socket.has_dualstack_ipv6() else {}
