"""A real web application on loopback as the handler."""

import asyncio
from datetime import timedelta
from urllib.parse import unquote

import aiohttp
import pytest
from aiohttp import web

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd.handlers.batching import Batching
from oxherd.handlers.http import HttpHandler
from oxherd_backends.contract.jobs import JobRef
from tests.support.queues import counts_are, job_in
from tests.support.servers.process import free_port
from tests.support.web import application

on_redis = pytest.mark.on("redis")


async def as_told(request):
    told = await request.json()
    await asyncio.sleep(told.pop("sleep", 0))
    return web.Response(**told)


@on_redis
@pytest.mark.parametrize(
    ("answer", "state", "attempts", "recorded"),
    [
        ({"text": '{"a": 1}'}, "completed", 1, {"a": 1}),
        ({"text": "done", "status": 202}, "completed", 1, "done"),
        ({"status": 204}, "completed", 1, None),
        ({"status": 503, "text": "later"}, "failed", 2, "HTTP 503: later"),
        ({"status": 408}, "failed", 2, "HTTP 408"),
        ({"status": 429}, "failed", 2, "HTTP 429"),
        ({"sleep": 30}, "failed", 2, "timed out after 500ms"),
        ({"status": 422, "text": "no"}, "failed", 1, "HTTP 422: no"),
        ({"status": 302, "headers": {"Location": "/other"}}, "failed", 1, "HTTP 302"),
    ],
)
async def test_the_status_decides_the_outcome(node, queue, work, answer, state, attempts, recorded):
    async with application(as_told) as url:
        await work(HttpHandler(url), timeout=timedelta(seconds=0.5) if "sleep" in answer else None)
        job = await job_in(node, queue, node.add(queue, answer, attempts=2), state)
    assert (job["attemptsMade"], job["returnvalue" if state == "completed" else "failedReason"]) == (
        attempts,
        recorded,
    )


async def test_retry_after_spends_neither_an_attempt_nor_a_start(node, queue, work):
    seen = []

    async def respond(request):
        seen.append({name: unquote(request.headers[f"Oxherd-Job-{name}"]) for name in ("Name", "Attempt")})
        return web.Response(status=429 if len(seen) < 3 else 200, headers={"Retry-After": "0"})

    async with application(respond) as url:
        await work(HttpHandler(url))
        job = await job_in(node, queue, node.add(queue, name="🐂\r\nX: y"), "completed")
    assert seen == [{"Name": "🐂\r\nX: y", "Attempt": "1"}] * 3
    assert job["attemptsStarted"] == 1


@on_redis
async def test_nothing_is_taken_while_the_application_accepts_no_connections(node, queue, work, caplog):
    caplog.set_level("INFO")
    port, first = free_port(), node.add(queue)
    worker = await work(HttpHandler(f"http://127.0.0.1:{port}"))
    await eventually(lambda: "waiting for the application" in caplog.text)
    assert (node.job(queue, first)["attemptsStarted"], worker.is_ready()) == (0, False)
    async with application(as_told, port):
        await job_in(node, queue, first, "completed")
    await eventually(lambda: not worker._handler._session.connector._conns)
    second = node.add(queue)
    await eventually(lambda: not worker.is_ready())
    async with application(as_told, port):
        assert (await job_in(node, queue, second, "completed"))["attemptsMade"] == 1


async def test_an_application_that_answered_202_settles_the_job_later(node, backend, queue, work):
    acks = asyncio.Queue()

    async def respond(request):
        assert "oxherd:" not in str(request.headers)  # a lock's token
        acks.put_nowait(request.headers["Oxherd-Ack-Url"])
        return web.Response(status=202)

    async with application(respond) as url, aiohttp.ClientSession() as session:

        async def post(address, body=""):
            async with session.post(address, data=body) as response:
                return response.status

        await work(HttpHandler(url, manual_ack=True))
        job_id = node.add(queue, attempts=2)
        first = await acks.get()
        assert first.startswith("http://127.0.0.1:")
        assert [await post(f"{first}/{action}") for action in ("delay?for=soon", "delay?for=1ms")] == [
            400,
            204,
        ]
        assert await post(f"{await acks.get()}/fail", "not yet") == 204
        last = await acks.get()
        assert [await post(f"{last}/progress", "50"), await post(f"{last}/complete", "[1]")] == [204, 204]
        job = await job_in(node, queue, job_id, "completed")
        assert (job["returnvalue"], job["progress"], job["attemptsMade"]) == ([1], 50, 2)

        job_id = node.add(queue)
        cancelled = await acks.get()
        await backend.job_admin.cancel(JobRef(queue, job_id))
        await job_in(node, queue, job_id, "failed")
        assert [await post(f"{each}/complete") for each in (first, last, cancelled)] == [404] * 3


@on_redis
async def test_an_ack_counts_although_the_request_then_fails(node, queue, work):
    async def respond(request):
        async with session.post(f"{request.headers['Oxherd-Ack-Url']}/complete", data="1"):
            return web.Response(status=500)

    async with application(respond) as url, aiohttp.ClientSession() as session:
        await work(HttpHandler(url, manual_ack=True))
        assert (await job_in(node, queue, node.add(queue), "completed"))["returnvalue"] == 1


async def test_each_job_of_a_batch_has_its_own_answer(node, backend, queue, work):
    sizes = []

    async def respond(request):
        sizes.append(len(jobs := await request.json()))
        return web.json_response([job["data"] for job in jobs])

    answers = [{"body": {"n": 1}}, {"status": 400, "body": "bad"}, {"status": 429, "retryAfter": 3600}]
    ids = await backend.publish(
        queue, [NewJob(data=each, options=JobOptions(attempts=2)) for each in answers]
    )
    async with application(respond) as url:
        await work(Batching(HttpHandler(url), 3, 30), concurrency=3)
        await counts_are(backend, queue, completed=1, failed=1, delayed=1)
    assert sizes == [3]
    assert (node.job(queue, ids[0])["returnvalue"], node.job(queue, ids[1])["failedReason"]) == (
        {"n": 1},
        "HTTP 400: bad",
    )
