"""The brokers that live in Redis, under its ACLs and its memory limit."""

import asyncio
import contextlib
import re

import pytest

from oxherd import JobOptions, NewJob
from oxherd_backends.brokers.engine.broker import Queue
from oxherd_backends.brokers.engine.driver import SHORTEST_VISIBILITY_MS
from oxherd_backends.brokers.engine.history import History
from oxherd_backends.brokers.imqueue.driver import Imqueue
from oxherd_backends.brokers.imqueue.settings import ImqueueSettings
from oxherd_backends.brokers.rqueue.driver import Rqueue
from oxherd_backends.brokers.rqueue.settings import RqueueSettings
from oxherd_backends.contract.errors import PublishingBlocked, QueueDenied
from oxherd_backends.contract.policies import QueuePolicy
from tests.support.queues import counts_are, opened
from tests.support.workers import working

pytestmark = pytest.mark.on("rqueue", "imqueue")
DRIVERS = {"rqueue": (Rqueue, RqueueSettings), "imqueue": (Imqueue, ImqueueSettings)}


@contextlib.asynccontextmanager
async def receiver_of(settings, queue, visibility_ms):
    driver, options = DRIVERS[settings.backend]
    broker = driver(settings, settings.backend_options(options))
    receiver = broker.receiver(Queue(queue, 4, 0, visibility_ms, True), 1)
    try:
        yield receiver
    finally:
        await receiver.close()
        await broker.close()


async def test_each_task_works_with_only_its_own_commands_and_its_queues_keys(server, queue, caplog):
    def user(*tasks):
        return server.settings(
            url=server.new_user(queue, *tasks), queues={queue: {"retryLimit": 1, "retryDelay": "10ms"}}
        )

    async def handle(job):
        assert job.data != "bad"

    server.call("SCRIPT", "FLUSH")
    async with opened(user()) as backend:
        await backend.provision(queue, QueuePolicy())
    async with opened(user("Publish")) as backend:
        await backend.publish(queue, [NewJob(data="bad"), NewJob(options=JobOptions(delay="10ms"))])
    async with opened(user("Count")) as counter:
        assert not (await counter.describe()).hazards
        async with working(user("Consume"), queue, handle):
            await counts_are(counter, queue, waiting=0, active=0, delayed=0, dead_lettered=1)
        async with opened(user("List", "Count", "Publish")) as backend:
            assert sum([count async for count in backend.dead_letters.retry_failed(queue)]) == 1
        async with opened(user("Delete")) as backend:
            await anext(backend.provisioner.delete_queue(queue))
        await counts_are(counter, queue, waiting=0)
    assert "denied" not in caplog.text


async def test_a_denied_queue_names_the_keys_that_would_open_it_and_disturbs_no_other(server, queue):
    other, tasks = f"{queue}-other", ("Consume", "Count", "Publish", "Delete")
    settings = server.settings(url=server.new_user(queue, *tasks))
    async with opened(settings) as backend, receiver_of(settings, other, 30_000) as receiver:
        denied = backend.observe([other]), backend.publish(other, [NewJob()]), receiver.receive(1)
        *errors, _ = await asyncio.gather(*denied, backend.publish(queue, [NewJob()]), return_exceptions=True)
        await counts_are(backend, queue, waiting=1)
    assert [type(error) for error in errors] == [QueueDenied] * 3
    keys = re.fullmatch(f"queue '{other}' is denied by .*: the user needs (.+)", str(errors[0]))[1].split()
    settings = server.settings(url=server.new_user(queue, *tasks, change=keys))
    async with opened(settings) as backend, receiver_of(settings, other, 30_000) as receiver:
        await backend.publish(other, [NewJob()])
        await receiver.dead_letter(*await receiver.receive(1), "no")
        await counts_are(backend, other, dead_lettered=1)


async def test_any_one_denied_command_is_named_and_neither_loses_nor_doubles_a_job(server, set_up, queue):
    async def take(receiver):
        while not (found := await receiver.receive(1)):
            pass
        return found[0]

    async def go_through_every_state(receiver):
        await take(receiver)  # and let its claim run out
        held = await take(receiver)
        await receiver.extend([held])
        await receiver.excuse([held])
        await receiver.requeue(await take(receiver), History(1), 1)
        await receiver.release(await take(receiver))
        await receiver.dead_letter(await take(receiver), "no")

    async def without(command):
        line = await set_up(f"{queue}-{command}")
        await line.add("only")
        url = server.new_user(line.queue, "Consume", change=[f"-{command}"])
        async with receiver_of(server.settings(url=url), line.queue, SHORTEST_VISIBILITY_MS) as receiver:
            with pytest.raises(QueueDenied, match=f"no permissions to run the '{command}' command$"):
                await go_through_every_state(receiver)
        counts = await line.counts()
        assert counts.waiting + counts.active + counts.delayed == 1, command
        async with receiver_of(line.settings, line.queue, 30_000) as receiver:
            assert (await asyncio.wait_for(take(receiver), 30)).message.body == b'"only"'

    # EVAL is used only once for each script, and PING only at maxclients.
    commands = [rule[1:] for rule in server.commands["Consume"] if rule not in ("+eval", "+ping")]
    await asyncio.gather(*map(without, commands))


async def test_a_user_without_info_is_told_so_and_still_counts(server, queue):
    async with opened(server.settings(url=server.new_user(queue, "Count", change=["-info"]))) as backend:
        (hazard,) = (await backend.describe()).hazards
        await counts_are(backend, queue, waiting=0)
    assert "'info' command" in hazard.message


async def test_a_full_redis_says_that_it_takes_no_jobs(server, set_up):
    line = await set_up()
    server.call("CONFIG", "SET", "maxmemory", 1)
    try:
        assert "maxmemory" in (await line.backend.describe()).blocked
        with pytest.raises(PublishingBlocked, match="maxmemory"):
            await line.add("refused")
        await counts_are(line.backend, line.queue, waiting=0)
    finally:
        server.call("CONFIG", "SET", "maxmemory", 0)
    assert (await line.backend.describe()).blocked is None
