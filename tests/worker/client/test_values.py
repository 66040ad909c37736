"""A value arrives in its JSON form or is refused, by every way in and on both stores."""

import asyncio
import json

import pytest
from aiohttp import web
from hypothesis import example, given, settings

import oxherd
from oxherd import Flow, InvalidJob, JobFailed, NewJob
from oxherd.handlers.batching import Batching
from oxherd.handlers.http import HttpHandler
from oxherd_backends.contract.jobs import Schedule, ScheduleState
from tests.support.queues import counts_are
from tests.support.values import VALUES, NoForm, json_form, typed
from tests.support.web import application
from tests.support.workers import oxherd as command

REFUSED = "refused"


async def test_a_value_arrives_in_its_json_form_or_is_refused(server, client, queue, work):
    held, sent, runs = f"{queue}-held", {}, []

    async def stored(adding):
        try:
            return typed((await client.job(held, await adding())).data)
        except InvalidJob as refusal:
            assert "data" in str(refusal).split()[0]  # noqa: PT017
            return REFUSED

    async def first(adding):
        return (await adding)[0]

    async def handle(job):
        value = sent["value"]

        async def checkpoint():
            await job.update_data(value)
            return await client.add(held, (await client.job(queue, job.id)).data)

        runs.append([await stored(lambda: job.producer.add(held, value)), await stored(checkpoint)])
        await job.progress(value)
        return value

    def expected(value, **options):
        try:
            return typed(json_form(value, has_nul=server.backend == "redis", **options))
        except NoForm:
            return REFUSED

    async def check(value):
        sent["value"], data, report = value, expected(value), expected(value, is_report=True)
        runs.clear()
        assert await stored(lambda: client.add(held, value)) == data
        assert await stored(lambda: first(client.add_bulk(held, [NewJob(data=value), NewJob()]))) == data
        flow = Flow(held, NewJob(data=value), [Flow(held, NewJob())])
        assert await stored(lambda: client.add_flow(flow)) == data
        job_id = await client.add(queue, None, attempts=3)
        try:
            assert typed(await client.result(queue, job_id, 20)) == report
        except JobFailed as failure:
            assert (report, failure.reason[:20]) == (REFUSED, "the handler's result")  # noqa: PT017
        progress = (await client.job(queue, job_id)).progress
        assert not progress if report == REFUSED else typed(progress) == report
        assert runs == [[data, data]]

    loop = asyncio.get_running_loop()

    @settings(max_examples=60)
    @given(VALUES)
    @example({"a": [1e16, 6.02214076e23, 2**70, 1e-7], "1e+16,": '"1e+16]\\'})
    @example(1e16)
    @example({"a": "\0"})
    def holds(value):
        asyncio.run_coroutine_threadsafe(check(value), loop).result()

    await work(handle)
    await asyncio.to_thread(holds)


async def test_a_schedules_large_float_reaches_the_handler_as_a_float(backend, queue, work):
    seen = asyncio.Queue()
    schedule = Schedule("s", NewJob(data=[1e21]), every_ms=3_600_000)
    await backend.scheduler.keep_schedule(queue, schedule, ScheduleState())
    await work(lambda job: seen.put(job.data))
    assert typed(await seen.get()) == typed([1e21])


async def test_a_result_that_cannot_be_stored_runs_no_job_of_its_http_batch_again(
    backend, client, queue, work
):
    calls = []

    async def respond(request):
        calls.append(await request.json())
        return web.Response(body=rb'[{"body": "\ud800"}, {"body": {"a": 1, "a": 2}}, {"body": 1e16}]')

    ids = [await client.add(queue, n, attempts=3) for n in range(3)]
    async with application(respond) as url:
        await work(Batching(HttpHandler(url), 3, 30), concurrency=3)
        await counts_are(backend, queue, failed=2, completed=1)
    assert [len(jobs) for jobs in calls] == [3]
    assert typed(await client.result(queue, ids[2])) == typed(1e16)


async def test_the_longest_name_and_id_are_stored(client, queue):
    text = "".join(chr(0x4E00 + n * 7919 % 20_000) for n in range(1024))
    assert (await client.job(queue, await client.add(queue, 1, name=text))).name == text
    with pytest.raises(oxherd.InvalidJob, match="the queue's name has 1,025 characters"):
        await client.add("q" * 1025, 1)


def test_a_file_counts_only_the_jobs_that_were_new(server, sync_client, queue):
    sync_client.add(queue, 0, job_id="old")
    repeated = {"deduplication": {"id": "d"}}
    options = [{"jobId": "a"}, {"jobId": "a"}, {"jobId": "old"}, {}, repeated, repeated]
    text = "\n".join(json.dumps({"options": each}) for each in options)
    assert command("add", queue, "--file=-", "--url", server.url, stdin=text).stdout == (
        "added 3 jobs, and skipped 3 whose jobId or deduplication id was taken: lines 2, 3, 6\n"
    )
    assert sync_client.counts(queue).waiting == 4
