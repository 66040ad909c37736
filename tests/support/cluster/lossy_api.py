"""An API server as a bad network shows it: a proxy that loses replies, and answers a stray 401."""

import http.client
import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.cluster.api import api_proxy


class LossyApi(ThreadingHTTPServer):
    """Each kind of write to each object takes effect the first time, and its reply is lost.

    Each kind of read, such as a watch or a list of metadata, is refused once to each client with a 401.
    """

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.lost, self.refused = upstream, set(), set()

    def handle_error(self, request, client_address):
        pass  # a client that hangs up on a watch


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        read = self.headers["User-Agent"], self.headers["Accept"], "watch=" in query, "leases" in path
        if self.command == "GET" and _is_first(self.server.refused, read):
            return self.send_error(401)
        headers = {name: self.headers[name] for name in ("Accept", "Content-Type") if name in self.headers}
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.upstream)) as connection:
            connection.request(self.command, self.path, body, headers)
            response = connection.getresponse()
            if self.command != "GET" and response.status < 300:
                fields = sorted(json.loads(body).get("metadata", {}).keys() & {"finalizers", "annotations"})
                if _is_first(self.server.lost, (self.command, path, "dryRun" in query, *fields)):
                    return None
            self.send_response(response.status)
            self.send_header("Content-Type", response.headers["Content-Type"])
            self.end_headers()
            while chunk := response.read1():
                self.wfile.write(chunk)
        return None

    do_GET = do_POST = do_PATCH = do_DELETE = relay  # noqa: N815

    def log_message(self, *arguments):
        pass


def _is_first(seen, item):
    is_new = item not in seen
    seen.add(item)
    return is_new


@contextmanager
def lossy_api(kubectl):
    with api_proxy(kubectl) as port, LossyApi(port) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
