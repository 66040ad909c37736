"""What is particular to Azure Service Bus: the real SDK, against a local stand-in."""

import asyncio
from datetime import timedelta

import pytest
from azure.servicebus.amqp import AmqpAnnotatedMessage

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    InvalidSettings,
    QueueConflict,
    QueueMissing,
    Unreachable,
    Unsupported,
)
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, opened, recorder
from tests.support.servers.process import free_port
from tests.support.workers import working

pytestmark = pytest.mark.on("servicebus")


async def test_a_subscription_retries_without_troubling_the_others_of_its_topic(set_up, queue):
    mine, other = (
        await set_up(f"{queue}/mine", retryLimit=1, retryDelay="500ms"),
        await set_up(f"{queue}/other"),
    )
    runs = []

    async def handle(job):
        runs.append((job.attempt, now_ms()))
        raise ValueError("no")

    await mine.add("transition_event")
    await mine.work(handle)
    assert (await mine.dead_letters(1))[0].data == "transition_event"
    (first, began), (second, retried) = runs
    assert (first, second) == (1, 2)
    assert retried - began >= 500
    with pytest.raises(Unsupported, match="other subscriptions"):
        await anext(mine.backend.dead_letters.retry_failed(mine.queue))
    async for _ in mine.backend.provisioner.delete_queue(mine.queue):
        pass
    await counts_are(other.backend, other.queue, waiting=1, dead_lettered=0, delayed=None)


@pytest.mark.parametrize("suffix", ["", "/subscription"])
async def test_settings_are_written_only_when_they_differ(server, set_up, queue, suffix):
    await set_up(queue + suffix)
    server.api.calls.clear()
    await set_up(queue + suffix)
    assert [method for method, _ in server.api.calls] == ["GET"]
    await set_up(queue + suffix, retryLimit=7, visibilityTimeout="1s")
    async with server.manager() as manager:
        found = await (manager.get_subscription(queue, suffix[1:]) if suffix else manager.get_queue(queue))
    assert (found.max_delivery_count, found.lock_duration) == (8, timedelta(seconds=5))
    with pytest.raises(InvalidSettings, match="over 5m"):
        await set_up(queue + suffix, visibilityTimeout="6m")


@pytest.mark.parametrize(
    ("create", "options", "complaint"),
    [
        ("create_queue", {"requires_session": True}, "requires sessions"),
        ("create_queue", {}, "without duplicate detection"),
        ("create_queue", {"forward_to": "elsewhere"}, "forwards its messages"),
        ("create_topic", {}, "another kind of entity"),
    ],
)
async def test_a_clash_is_reported_and_nothing_is_written(server, set_up, queue, create, options, complaint):
    async with server.manager() as manager:
        await getattr(manager, create)(queue, **options)
    server.api.calls.clear()
    with pytest.raises(QueueConflict, match=complaint):
        await set_up()
    async with opened(server.settings()) as backend:
        with pytest.raises(QueueConflict):
            await anext(backend.provisioner.delete_queue(queue))
    assert {method for method, _ in server.api.calls} == {"GET"}


async def test_a_guest_needs_no_right_to_manage(server, set_up, queue):
    await set_up()
    server.api.calls.clear()
    settings = server.settings(url=server.url("guest"), queues={queue: {"provision": False}})
    seen, handle = recorder()
    async with opened(settings) as backend, working(settings, queue, handle):
        await backend.publish(queue, [NewJob(data="hello")])
        await eventually(lambda: seen)
        assert not server.api.calls
        assert (await backend.observe([queue]))[queue].waiting is None


async def test_large_jobs_are_sent_in_several_batches_and_a_long_id_deduplicates(set_up):
    line, bodies = await set_up(), [bytes([255, index]) * 100_000 for index in range(3)]
    await line.add(*bodies)
    await line.add("once", "twice", job_id="i" * 200)
    await line.add("tomorrow", delay="24h")
    await counts_are(line.backend, line.queue, waiting=4, delayed=1)
    seen, handle = recorder()
    await line.work(handle)
    await eventually(lambda: len(seen) == 4)
    assert [job.data for job in seen] == [*bodies, "once"]


async def test_an_amqp_value_arrives_as_json(server, set_up):
    line = await set_up()
    await server.send_message(line.queue, AmqpAnnotatedMessage(value_body={"to": ["a", 1]}))
    seen, handle = recorder()
    await line.work(handle)
    assert (await eventually(lambda: seen))[0].data == {"to": ["a", 1]}


async def test_an_emulator_is_reached_without_tls_by_a_connection_string(server, set_up, queue, tmp_path):
    line = await set_up()
    (password := tmp_path / "password").write_text(server.connection_string(server.plain_port))
    settings = server.settings(
        url=f"servicebus://127.0.0.1:{server.plain_port}",
        secrets={"password": {"path": password}},
        options={"emulator": True, "provision": False},
    )
    async with opened(settings) as backend:
        await backend.describe()
        await backend.publish(queue, [NewJob()])
        with pytest.raises(QueueMissing):
            await backend.publish("absent", [NewJob()])
    assert (await line.counts()).waiting == 1


@pytest.mark.parametrize("fault", ["key", "ca", "port"])
async def test_a_failure_is_named_without_the_key(server, queue, fault, monkeypatch):
    monkeypatch.setattr("oxherd_backends.brokers.servicebus.outbox.PAUSES", (0,))
    port = free_port() if fault == "port" else server.port
    fields = {
        "key": {},
        "ca": {"secrets": {}},
        "port": {"options": {"managementEndpoint": f"127.0.0.1:{port}"}},
    }[fault]
    async with opened(
        server.settings(url=f"servicebus://owner:hunter2@127.0.0.1:{port}", **fields)
    ) as backend:
        for call in (
            lambda: backend.provision(queue, QueuePolicy()),
            lambda: backend.publish(queue, [NewJob()]),
        ):
            with pytest.raises(AuthenticationFailed if fault == "key" else Unreachable) as caught:
                await call()
            assert "hunter2" not in str(caught.value)


async def test_a_silent_server_fails_all_who_wait_for_it_at_once(server, queue, monkeypatch):
    monkeypatch.setattr("oxherd_backends.brokers.servicebus.link.ANSWER_SECONDS", 0.5)
    callers = []
    async with await asyncio.start_server(lambda _, writer: callers.append(writer), "127.0.0.1", 0) as silent:
        url = server.url(port=silent.sockets[0].getsockname()[1])
        async with opened(server.settings(url=url, options={"emulator": True})) as backend:
            sends = [backend.publish(queue, [NewJob()]) for _ in range(5)]
            errors = await asyncio.gather(*sends, return_exceptions=True)
        for writer in callers:
            writer.close()
    assert all(isinstance(error, Unreachable) for error in errors)
    assert len(callers) == 1
