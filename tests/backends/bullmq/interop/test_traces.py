"""Spans as a collector receives them over OTLP."""

import asyncio
import json

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from hack.commands import run
from hack.tools import tool
from hack.waiting import eventually
from tests.support.peer import CLIENTS, NODE_FOLDER
from tests.support.web import application
from tests.support.workers import WorkerProcess

FORWARDS = """
    async def handle(job):
        await job.producer.add(job.queue + "-next", {})
"""


async def test_a_trace_goes_from_node_through_a_python_handler_to_a_web_application(
    server, client, queue, tmp_path, monkeypatch
):
    spans, parents = {}, []

    async def respond(request):
        if request.path == "/jobs":
            parents.append(request.headers["traceparent"])
            return web.Response(status=400)
        for each in ExportTraceServiceRequest.FromString(await request.read()).resource_spans:
            spans.update((span.name, span) for span in each.scope_spans[0].spans)
        return web.Response()

    add = [tool("node"), NODE_FOLDER / "traced-add.mjs", json.dumps(server.peer_config()), queue]
    trace_id, producer = (await asyncio.to_thread(run, *add, CLIENTS[client])).split()
    async with application(respond) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
        with (
            WorkerProcess(tmp_path, server.settings(), queue, FORWARDS),
            WorkerProcess(tmp_path, server.settings(), f"{queue}-next", None, f"--http={url}"),
        ):
            await eventually(lambda: len(spans) == 2, timeout=60)
    first, second = spans[f"process {queue}"], spans[f"process {queue}-next"]
    assert (first.trace_id.hex(), first.parent_span_id.hex()) == (trace_id, producer)
    assert (second.parent_span_id, second.status.message) == (first.span_id, "HTTP 400")
    assert parents[0].startswith(f"00-{trace_id}-{second.span_id.hex()}-")
