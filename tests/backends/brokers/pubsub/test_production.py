"""Pub/Sub with narrow rights, passing errors and other owners."""

import asyncio
from datetime import timedelta

import pytest
from google.pubsub_v1 import PublishRequest, Subscription, UpdateSubscriptionRequest
from grpc import StatusCode

from hack.waiting import eventually
from oxherd import NewJob, RetryLater, Unrecoverable
from oxherd_backends.brokers.pubsub import receiver, sending
from oxherd_backends.contract.errors import (
    BackendError,
    InvalidJob,
    PublishingBlocked,
    QueueConflict,
    QueueDenied,
    QueueMissing,
    Unsupported,
)
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import opened
from tests.support.servers.owners import PubSubOwner
from tests.support.servers.pubsub import PROJECT, MonitoringStub, subscriptions_in

pytestmark = pytest.mark.on("pubsub")

# What each method needs, by Google's page on access control.
NEEDS = {
    **dict.fromkeys(["Pull", "Acknowledge", "ModifyAckDeadline"], frozenset({"subscriptions.consume"})),
    **dict.fromkeys(["GetTopic", "ListTopicSubscriptions"], frozenset({"topics.get"})),
    "Publish": {"topics.publish"},
    "CreateTopic": {"topics.create"},
    "DeleteTopic": {"topics.delete"},
    "GetSubscription": {"subscriptions.get"},
    "ListSubscriptions": {"subscriptions.list"},
    "CreateSubscription": {"subscriptions.create", "topics.attachSubscription"},
    "UpdateSubscription": {"subscriptions.update"},
    "DeleteSubscription": {"subscriptions.delete"},
}
# As docs/backends/pubsub.md lists them.
CONSUME = {"subscriptions.consume", "topics.publish"}
LOOK = {"subscriptions.get", "topics.get"}
PROVISION = LOOK | {"topics.create", "subscriptions.update"} | NEEDS["CreateSubscription"]
DELETE = LOOK | {"subscriptions.list", "subscriptions.delete", "topics.delete"}
DENIAL = StatusCode.PERMISSION_DENIED, "User not authorized to perform this action."


@pytest.fixture
def refuse(server, monkeypatch):
    return lambda refusal: monkeypatch.setattr(server.proxy, "refusal", refusal)


@pytest.fixture
def grant(refuse):
    return lambda rights: refuse(lambda method, request: not NEEDS[method] <= rights and DENIAL)


def subscribe(server, name, topic, dead_letters=None):
    request = {"name": server.path("subscriptions", name), "topic": topic}
    if dead_letters:
        request["dead_letter_policy"] = {"dead_letter_topic": dead_letters, "max_delivery_attempts": 9}
    return server.subscriber.create_subscription(request)


def new_topic(server, name):
    return server.publisher.create_topic(name=server.path("topics", name)).name


def existing(server, prefix):
    """The endings of the topics' names, and of the subscriptions'."""
    project = f"projects/{PROJECT}"
    found = (
        server.publisher.list_topics(project=project),
        server.subscriber.list_subscriptions(project=project),
    )
    return [{each.name.partition(prefix)[2] for each in kind if prefix in each.name} for kind in found]


async def pull(server, name):
    """It waits for a message."""
    request = {"subscription": server.path("subscriptions", name), "max_messages": 9}
    answer = await asyncio.to_thread(server.subscriber.pull, request, timeout=30)
    return [each.message for each in answer.received_messages]


async def delete(backend, queue):
    async for _ in backend.provisioner.delete_queue(queue):
        pass


async def fail(job):
    raise ValueError("no")


async def test_the_documented_rights_are_enough(server, set_up, queue, grant, refuse):
    grant(PROVISION)
    await set_up()
    line = await set_up(retryLimit=1, visibilityTimeout="20s")
    grant(CONSUME)
    await line.add({})
    await line.work(fail)
    assert (await line.dead_letters(1))[0].failed_reason == "ValueError: no"
    grant(set())
    assert (await line.counts()).dead_lettered == 1
    grant(DELETE)
    await delete(line.backend, queue)
    refuse(lambda method, request: None)
    assert existing(server, queue) == [set(), set()]


async def test_a_denial_names_the_right_and_is_no_outage(set_up, queue, grant):
    for number, right in enumerate(sorted(PROVISION - {"subscriptions.update"})):
        grant(PROVISION - {right})
        with pytest.raises(QueueDenied, match=f"pubsub.{right}.*User not authorized"):
            await set_up(f"{queue}-{number}")
    grant(PROVISION | CONSUME)
    line, done = await set_up(), []
    await line.add("bad", "bad", "sound")
    grant({"subscriptions.consume"})
    with pytest.raises(QueueDenied, match=r"pubsub\.topics\.publish"):
        await line.add({})

    async def handle(job):
        if job.data == "bad":
            raise Unrecoverable("never")
        done.append(job.data)

    await line.work(handle, concurrency=2)
    await eventually(lambda: done)


async def test_publishing_retries_what_googles_client_does_and_reports_the_rest(set_up, refuse, monkeypatch):
    monkeypatch.setattr(sending, "PAUSES_SECONDS", (0, 0))
    line, codes = await set_up(), []
    refuse(lambda method, request: codes and (codes.pop(), "the server's reason"))
    for name in [
        "ABORTED",
        "CANCELLED",
        "DEADLINE_EXCEEDED",
        "INTERNAL",
        "RESOURCE_EXHAUSTED",
        "UNAVAILABLE",
        "UNKNOWN",
    ]:
        codes += [StatusCode[name]] * 2
        await line.add({})
    for refusals, kind in [
        ([StatusCode.RESOURCE_EXHAUSTED] * 3, PublishingBlocked),
        ([StatusCode.INVALID_ARGUMENT], InvalidJob),
        ([StatusCode.FAILED_PRECONDITION], BackendError),
    ]:
        codes += refusals
        with pytest.raises(kind, match="the server's reason"):
            await line.add({})
    assert (await line.counts()).waiting == 7


async def test_many_queues_are_counted_in_short_filters_and_each_series_is_read_once(server, refuse):
    names, queries = [f"queue-{number:03}-{'x' * 100}" for number in range(25)], []
    refuse(lambda method, request: DENIAL)  # so that they need not exist
    with MonitoringStub(lambda query: queries.append(query) or (200, {})) as stub:
        options = {"monitoringUrl": stub.url, "provision": False}
        async with opened(server.settings(options=options)) as backend:
            await backend.observe(names)
    assert [name for query in queries for name in subscriptions_in(query)] == names
    assert max(len(query["filter"]) for query in queries) < 2048


async def test_a_queue_that_others_dead_letter_to_is_not_deleted(server, set_up, queue):
    line = await set_up()
    subscribe(server, f"{queue}-theirs", new_topic(server, f"{queue}-theirs"), server.path("topics", queue))
    with pytest.raises(QueueConflict, match="holds the dead letters"):
        await delete(line.backend, queue)
    assert existing(server, queue) == [{"", "-dlq", "-theirs"}] * 2


@pytest.mark.usefixtures("updates_labels")
async def test_the_longest_retention_is_asked_for_new_and_released_subscriptions(
    server, set_up, queue, refuse
):
    """Both emulators refuse more than seven days, so the requests are checked."""
    asked = set()

    def note(method, request):
        if method == "CreateSubscription":
            found = Subscription.deserialize(request)
        elif method == "UpdateSubscription":
            found = UpdateSubscriptionRequest.deserialize(request).subscription
        else:
            return
        if found.message_retention_duration == timedelta(days=31):
            asked.add(found.name.partition(queue)[2])

    await PubSubOwner(server).make_as_released(f"{queue}-old")
    refuse(note)
    line = await set_up()
    await line.backend.queue_creator.mark_released_queue(f"{queue}-old")
    assert asked == {"", "-dlq", "-old", "-old-dlq"}


async def test_what_others_have_come_to_share_keeps_working_and_is_not_deleted(server, set_up, queue):
    await set_up()
    subscribe(server, f"{queue}-audit", server.path("topics", queue), server.path("topics", f"{queue}-dlq"))
    await delete((await set_up()).backend, queue)
    with pytest.raises(QueueConflict, match=f"also read by .*{queue}-audit"):
        await set_up()
    assert existing(server, queue) == [{"", "-dlq"}, {"-audit", "-dlq"}]


async def test_a_topic_of_another_project_gets_no_copies_and_is_never_deleted(server, set_up, queue):
    topic = f"projects/elsewhere/topics/{queue}-events"
    options = {"topics": {queue: topic}}
    with pytest.raises(QueueMissing, match=topic):
        await set_up(options=options)
    server.publisher.create_topic(name=topic)
    subscribe(server, f"{queue}-audit", topic)
    line, attempts = await set_up(options=options, retryLimit=1), []

    async def handle(job):
        attempts.append(job.attempt)
        raise ValueError("no")

    await line.add({})
    await line.work(handle)
    await line.dead_letters(1)
    assert attempts == [1, 2]
    with pytest.raises(Unsupported, match=f"{queue}-audit"):
        await anext(line.backend.dead_letters.retry_failed(queue))
    await delete(line.backend, queue)
    assert len(await pull(server, f"{queue}-audit")) == 1
    assert server.publisher.get_topic(topic=topic)
    assert existing(server, queue) == [set(), {"-audit"}]


async def test_a_replay_keeps_ordering_keys_apart_and_leaves_the_letters_of_others(
    server, set_up, queue, refuse
):
    line, keys = await set_up(), []
    for key, source in [("a", queue), ("b", queue), ("c", "theirs")]:
        letter = {"data": b"{}", "ordering_key": key, "attributes": {receiver.SOURCE_ATTRIBUTE: source}}
        server.publisher.publish(topic=server.path("topics", f"{queue}-dlq"), messages=[letter])

    def note(method, request):
        if method == "Publish":
            keys.append([each.ordering_key for each in PublishRequest.deserialize(request).messages])

    refuse(note)
    assert sum([count async for count in line.backend.dead_letters.retry_failed(queue)]) == 2
    assert sorted(keys) == [["a"], ["b"]]
    assert [each.ordering_key for each in await pull(server, f"{queue}-dlq")] == ["c"]


async def test_the_ordering_key_and_attributes_outlive_a_retry_and_reach_the_dead_letter(
    server, set_up, queue
):
    line, attributes = await set_up(retryLimit=1), {"Content-Type": "application/json", "tenant": "north"}
    message = {"data": b"{}", "ordering_key": "key", "attributes": attributes}
    server.publisher.publish(topic=server.path("topics", queue), messages=[message])
    await line.work(fail)
    (letter,) = await pull(server, f"{queue}-dlq")
    assert letter.ordering_key == "key"
    assert attributes.items() <= dict(letter.attributes).items()


async def test_a_delay_of_many_deadlines_is_kept_and_spends_no_attempt(set_up, monkeypatch):
    line, runs = await set_up(), []
    set_deadline = receiver.PubSubReceiver._set_deadline
    # Each release ends at once, as if its ten minutes had passed.
    monkeypatch.setattr(
        receiver.PubSubReceiver, "_set_deadline", lambda self, held, _: set_deadline(self, held, 0)
    )

    async def handle(job):
        runs.append((job, now_ms()))
        if len(runs) == 1:
            raise RetryLater("2s")

    await line.add({})
    await line.work(handle)
    job, started_at = (await eventually(lambda: runs[1:]))[0]
    assert started_at >= int(job.headers["oxherd-due-at"])
    assert job.attempt == 1


async def test_a_delay_that_pubsub_cuts_short_is_logged(set_up, queue, caplog):
    async def handle(job):
        raise RetryLater("1h")

    await set_up()
    line = await set_up(provision=False)
    await line.backend.publish(queue, [NewJob()])
    await line.work(handle)
    await eventually(lambda: "comes back 3000 s early" in caplog.text)
