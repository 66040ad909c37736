"""A worker that takes one message must leave the others untouched."""

import asyncio

import pytest

from oxherd.handlers.loading import Function
from oxherd.handlers.python import PythonHandler
from oxherd.runtime.one_job import OneJobWorker
from oxherd.runtime.worker import WorkerOptions
from oxherd_backends.contract.errors import InvalidSettings
from tests.support.queues import opened, recorder


@pytest.mark.on("rabbitmq", "nats", "sqs")
async def test_each_message_is_delivered_once_to_workers_that_take_one(set_up):
    line, seen = await set_up(), []

    async def run_one():
        async with opened(line.settings) as backend:
            handler = PythonHandler(Function.of(handle))
            worker = OneJobWorker(backend, handler, WorkerOptions({line.queue: 1}, "pod"))
            await worker.run()

    async def handle(job):
        seen.append((job.data, job._delivery.received.deliveries, job.attempt))

    await line.add(*range(6))
    for _ in range(3):
        await run_one()
    assert seen == [(n, 1, 1) for n in range(3)]  # a copy of a message would have gone to the back
    await asyncio.gather(*(run_one() for _ in range(3)))
    assert sorted(seen) == [(n, 1, 1) for n in range(6)]


@pytest.mark.on("nats")
async def test_several_queues_are_refused(set_up):
    line, handler = await set_up(), PythonHandler(Function.of(recorder()[1]))
    with pytest.raises(InvalidSettings, match="nats cannot give a worker one job from several queues"):
        OneJobWorker(line.backend, handler, WorkerOptions({"a": 1, "b": 1}, "pod"))
