"""What is particular to Pub/Sub."""

from datetime import UTC, datetime, timedelta

import pytest

from oxherd import NewJob
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    InvalidJob,
    InvalidSettings,
    QueueConflict,
    QueueDenied,
    SecretMissing,
    Unreachable,
)
from oxherd_backends.contract.settings import ServerSettings
from tests.support.queues import opened
from tests.support.servers.process import free_port
from tests.support.servers.pubsub import MonitoringStub, subscriptions_in, time_series

pytestmark = pytest.mark.on("pubsub")


async def test_rules_are_clamped_and_updated_and_a_subscription_never_expires(server, set_up, queue):
    def rules():
        found = server.subscriber.get_subscription(subscription=server.path("subscriptions", queue))
        assert "expiration_policy" in found
        assert "ttl" not in found.expiration_policy
        assert found.dead_letter_policy.dead_letter_topic == server.path("topics", f"{queue}-dlq")
        return found.ack_deadline_seconds, found.dead_letter_policy.max_delivery_attempts

    await set_up(retryLimit=0, visibilityTimeout="1s")
    assert rules() == (10, 5)
    letters = server.subscriber.get_subscription(subscription=server.path("subscriptions", f"{queue}-dlq"))
    assert letters.ack_deadline_seconds == 10  # how long an abandoned pull can hide them
    await set_up(retryLimit=99, visibilityTimeout="10m")
    assert rules() == (600, 100)
    with pytest.raises(InvalidSettings, match="10m"):
        await set_up(visibilityTimeout="11m")


async def test_a_subscription_of_another_topic_is_a_conflict(server, set_up, queue):
    topic = server.publisher.create_topic(name=server.path("topics", f"{queue}-other")).name
    server.subscriber.create_subscription(name=server.path("subscriptions", queue), topic=topic)
    with pytest.raises(QueueConflict, match="provision: false"):
        await set_up()


async def test_one_paged_query_counts_all_queues_and_a_missing_sample_is_not_zero(server, set_up, queue):
    names, queries = [queue, f"{queue}-empty", f"{queue}-new"], []
    for name in names:
        await set_up(name)
    at = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=2)

    def answer(query):
        queries.append(query)
        if "pageToken" in query:
            return 200, {"timeSeries": [time_series(names[1], (at, 0)), time_series(f"{queue}-dlq", (at, 2))]}
        first = time_series(queue, (at, 7), (at - timedelta(minutes=1), 9))
        return 200, {"timeSeries": [first], "nextPageToken": "more"}

    with MonitoringStub(answer) as stub:
        async with opened(server.settings(options={"monitoringUrl": stub.url})) as backend:
            for _ in range(2):
                counts = await backend.observe(names)
    assert [(each.waiting, each.dead_lettered) for each in counts.values()] == [
        (7, 2),
        (0, None),
        (None, None),
    ]
    assert counts[queue].sampled_at == at.timestamp() * 1000
    assert [query.get("pageToken") for query in queries] == [None, "more"]
    assert set(subscriptions_in(queries[0])) == {name + suffix for name in names for suffix in ("", "-dlq")}


async def test_a_denial_by_monitoring_names_the_right(server, set_up, queue):
    await set_up()
    with MonitoringStub(lambda query: (403, {"error": {"message": "billing is off"}})) as stub:
        async with opened(server.settings(options={"monitoringUrl": stub.url})) as backend:
            with pytest.raises(QueueDenied, match=r"monitoring\.timeSeries\.list.*billing is off"):
                await backend.observe([queue])


async def test_publishing_stays_within_the_limits(set_up, queue):
    line = await set_up()
    assert len(set(await line.add(*range(1001)))) == 1001
    for headers in ({"long": "x" * 1025}, {"goog": "x"}, {f"h{number}": "x" for number in range(100)}):
        with pytest.raises(InvalidJob, match="pubsub cannot take"):
            await line.backend.publish(queue, [NewJob(headers=headers)])


async def test_a_bad_key_is_not_shown_and_is_read_again(tmp_path):
    (key := tmp_path / "key").write_text('{"private_key": "hunter2"}')
    settings = ServerSettings(backend="pubsub", url="pubsub://project", secrets={"password": {"path": key}})
    async with opened(settings) as backend:
        with pytest.raises(AuthenticationFailed, match=r"^the password is not a service account's JSON key$"):
            await backend.describe()
        key.unlink()
        with pytest.raises(SecretMissing):
            await backend.describe()


async def test_a_dead_server_is_unreachable():
    options = {"emulatorHost": f"127.0.0.1:{free_port()}"}
    settings = ServerSettings(backend="pubsub", url="pubsub://project", options=options)
    async with opened(settings) as backend:
        with pytest.raises(Unreachable):
            await backend.describe()
