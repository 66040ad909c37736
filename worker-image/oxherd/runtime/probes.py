"""Probes and metrics. They are served from a thread, so they answer while a handler blocks the loop."""

import socket
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from oxherd_backends.helpers import pod_report
from oxherd_backends.helpers.pod_report import PodReport


def serve_probes(
    port: int,
    checks: Mapping[str, Callable[[], bool]],
    metrics: Callable[[], bytes],
    report: Callable[[], PodReport] | None = None,
) -> None:
    """Serve until the process ends."""

    class Probe(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            if self.path == "/metrics":
                self._answer("text/plain; version=0.0.4; charset=utf-8", metrics())
            elif self.path == pod_report.PATH and report:
                self._answer("application/json", report().model_dump_json().encode())
            else:
                check = checks.get(self.path)
                failure = HTTPStatus.SERVICE_UNAVAILABLE if check else HTTPStatus.NOT_FOUND
                self.send_response(HTTPStatus.OK if check and check() else failure)
                self.end_headers()

        def _answer(self, content_type: str, body: bytes) -> None:
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    # The server's own way to bind would look up the host's name, which can take seconds.
    server = ThreadingHTTPServer(("", port), Probe, bind_and_activate=False)
    server.socket.close()
    family = socket.AF_INET6 if (has_both := socket.has_dualstack_ipv6()) else socket.AF_INET
    server.socket = socket.create_server(("", port), family=family, dualstack_ipv6=has_both)
    threading.Thread(target=server.serve_forever, args=(3600,), name="oxherd-probes", daemon=True).start()
