"""Google's Pub/Sub emulator, and a stub of Cloud Monitoring's timeSeries.list that counts what passes."""

import asyncio
import json
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import grpc
from google.pubsub_v1 import AcknowledgeRequest, PublisherClient, PublishRequest, SubscriberClient
from google.pubsub_v1.services.publisher.transports import PublisherGrpcTransport
from google.pubsub_v1.services.subscriber.transports import SubscriberGrpcTransport

from oxherd_backends.settings import ServerSettings
from tests.support.commands import SetupError
from tests.support.servers.process import ServerProcess
from tests.support.tools import tool

PROJECT = "oxherd-tests"
UNLIMITED = [("grpc.max_receive_message_length", -1)]


def emulator_jar():
    if gcloud := shutil.which("gcloud"):
        for jar in Path(gcloud).resolve().parents[1].glob("platform/pubsub-emulator/lib/*.jar"):
            return jar
    raise SetupError(
        "The Pub/Sub tests need gcloud on PATH, and Google's package google-cloud-cli-pubsub-emulator."
    )


def time_series(subscription, *points):
    """Each point is a datetime and a count."""
    return {
        "resource": {"labels": {"subscription_id": subscription}},
        "points": [
            {"interval": {"endTime": f"{at:%Y-%m-%dT%H:%M:%S.%fZ}"}, "value": {"int64Value": str(count)}}
            for at, count in points
        ],
    }


class MonitoringStub(HTTPServer):
    """`answer(query)` gives a status and a page."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _MonitoringHandler)
        self.answer, self.url = answer, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _MonitoringHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, status, page = urlsplit(self.path), 404, {}
        if url.path == f"/v3/projects/{PROJECT}/timeSeries":
            status, page = self.server.answer(dict(parse_qsl(url.query)))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *_):
        pass


class CountingProxy(grpc.GenericRpcHandler):
    """The emulator tells no depth. This counts by name, as a queue's topic and subscription share theirs."""

    def __init__(self, upstream):
        self._upstream, self._lock, self._depths = upstream, threading.Lock(), Counter()
        self._server = grpc.server(ThreadPoolExecutor(64), [self], options=UNLIMITED)
        self.host = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def service(self, details):
        def forward(request, context):
            call = self._upstream.unary_unary(details.method).future(request)
            if not context.add_callback(call.cancel):
                call.cancel()
            try:
                answer = call.result()
            except grpc.FutureCancelledError:
                return b""
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())
            self._count(details.method.rpartition("/")[2], request)
            return answer

        return grpc.unary_unary_rpc_method_handler(forward)

    def _count(self, method, request):
        with self._lock:
            if method == "Publish":
                sent = PublishRequest.deserialize(request)
                self._depths[sent.topic.rpartition("/")[2]] += len(sent.messages)
            elif method == "Acknowledge":
                done = AcknowledgeRequest.deserialize(request)
                self._depths[done.subscription.rpartition("/")[2]] -= len(done.ack_ids)

    def depths(self):
        with self._lock:
            return {name: max(0, depth) for name, depth in self._depths.items()}

    def close(self):
        self._server.stop(None).wait()


class PubSubServer(ServerProcess):
    shortest_visibility = 10

    def __init__(self):
        self._jar = emulator_jar()
        super().__init__()
        self._upstream = grpc.insecure_channel(f"127.0.0.1:{self.port}", UNLIMITED)
        self._proxy = CountingProxy(self._upstream)
        self._channel = grpc.insecure_channel(self._proxy.host)
        self.publisher = PublisherClient(transport=PublisherGrpcTransport(channel=self._channel))
        self.subscriber = SubscriberClient(transport=SubscriberGrpcTransport(channel=self._channel))
        self._monitoring = MonitoringStub(self._list_series)

    def command(self):
        lean = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"]
        return [tool("java"), *lean, "-jar", self._jar, "--host=127.0.0.1", f"--port={self.port}"]

    def answers(self):
        return self.listens() and self.publisher.list_topics(project=f"projects/{PROJECT}") is not None

    def settings(self, **fields):
        options = {
            "emulatorHost": self._proxy.host,
            "monitoringUrl": self._monitoring.url,
            **fields.pop("options", {}),
        }
        return ServerSettings(
            **{"backend": "pubsub", "url": f"pubsub://{PROJECT}", "options": options, **fields}
        )

    def path(self, kind, name):
        return f"projects/{PROJECT}/{kind}/{name}"

    async def send_natively(self, queue, body, headers):
        request = {"topic": self.path("topics", queue), "messages": [{"data": body, "attributes": headers}]}
        await asyncio.to_thread(self.publisher.publish, request)

    def _list_series(self, query):
        now = datetime.now(UTC)
        return 200, {"timeSeries": [time_series(name, (now, n)) for name, n in self._proxy.depths().items()]}

    def __exit__(self, *_):
        self._monitoring.__exit__()
        self._channel.close()
        self._proxy.close()
        self._upstream.close()
        super().__exit__()
