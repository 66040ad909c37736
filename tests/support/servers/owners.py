"""Queues made with each broker's own client: by another application, or as the releases made them.

`make_theirs` has a visibility timeout of `seconds`, and moves a message to `<queue>-failed` after
`deliveries`. `take_over` does to such a queue what the releases did to one that they were pointed at.
"""

import asyncio
import contextlib
import json
from datetime import timedelta

import aiormq
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from google.api_core.exceptions import NotFound

from hack.waiting import eventually
from tests.support.servers.kafka import administering


class Owner:
    DEAD_LETTERS = "-dlq"

    def __init__(self, server):
        self.server = server


class SqsOwner(Owner):
    def _attributes(self, name):
        url = self.server.queue_url(name)
        return self.server.client.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]

    def _redrive(self, target, receives, **attributes):
        self.server.client.create_queue(QueueName=target, Attributes=attributes)
        policy = {"deadLetterTargetArn": self._attributes(target)["QueueArn"], "maxReceiveCount": receives}
        return {"RedrivePolicy": json.dumps(policy)}

    def _as_released(self, queue):
        return {"VisibilityTimeout": "30"} | self._redrive(
            f"{queue}-dlq", 5, MessageRetentionPeriod="1209600"
        )

    async def make_theirs(self, queue, seconds=3600, deliveries=None):
        redrive = self._redrive(f"{queue}-failed", deliveries) if deliveries else {}
        self.server.client.create_queue(
            QueueName=queue, Attributes={"VisibilityTimeout": str(seconds)} | redrive
        )

    async def make_as_released(self, queue):
        attributes = self._as_released(queue) | {"MessageRetentionPeriod": "1209600"}
        self.server.client.create_queue(QueueName=queue, Attributes=attributes)

    async def take_over(self, queue):
        url = self.server.queue_url(queue)
        self.server.client.set_queue_attributes(QueueUrl=url, Attributes=self._as_released(queue))

    async def settings(self, queue):
        with contextlib.suppress(self.server.client.exceptions.QueueDoesNotExist):
            found = self._attributes(queue)
            tags = self.server.client.list_queue_tags(QueueUrl=self.server.queue_url(queue)).get("Tags")
            changing = ("Approximate", "LastModified")
            return {name: each for name, each in found.items() if not name.startswith(changing)} | {
                "tags": tags
            }

    async def has_failed_jobs(self, queue):
        return int(self._attributes(f"{queue}-failed")["ApproximateNumberOfMessages"])


class PubSubOwner(Owner):
    def _pair(self, name, **fields):
        topic = self.server.publisher.create_topic(name=self.server.path("topics", name)).name
        path = self.server.path("subscriptions", name)
        self.server.subscriber.create_subscription({"name": path, "topic": topic, **fields})
        return topic

    def _policy(self, target, deliveries):
        topic = self._pair(target, ack_deadline_seconds=10)
        return {"dead_letter_policy": {"dead_letter_topic": topic, "max_delivery_attempts": deliveries}}

    async def make_theirs(self, queue, seconds=600, deliveries=None):
        policy = self._policy(f"{queue}-failed", deliveries) if deliveries else {}
        self._pair(
            queue, ack_deadline_seconds=seconds, message_retention_duration=timedelta(days=1), **policy
        )

    async def make_as_released(self, queue):
        self._pair(queue, ack_deadline_seconds=30, expiration_policy={}, **self._policy(f"{queue}-dlq", 5))

    async def take_over(self, queue):
        fields = {"ack_deadline_seconds": 30, **self._policy(f"{queue}-dlq", 5)}
        changed = {"name": self.server.path("subscriptions", queue), **fields}
        self.server.subscriber.update_subscription(
            {"subscription": changed, "update_mask": {"paths": [*fields]}}
        )

    async def settings(self, queue):
        with contextlib.suppress(NotFound):
            found = self.server.subscriber.get_subscription(
                subscription=self.server.path("subscriptions", queue)
            )
            return type(found).to_dict(found)

    async def has_failed_jobs(self, queue):
        return self.server.proxy.depths().get(f"{queue}-failed")


class ServiceBusOwner(Owner):
    async def _make(self, queue, seconds, deliveries, **fields):
        async with self.server.manager() as manager:
            await manager.create_queue(
                queue,
                requires_duplicate_detection=True,
                duplicate_detection_history_time_window=timedelta(minutes=10),
                lock_duration=timedelta(seconds=seconds),
                max_delivery_count=deliveries,
                **fields,
            )

    async def make_theirs(self, queue, seconds=300, deliveries=None):
        await self._make(queue, seconds, deliveries, default_message_time_to_live=timedelta(days=14))

    async def make_as_released(self, queue):
        await self._make(queue, 30, 5)

    async def take_over(self, queue):
        self.server.entity(queue).description |= {"LockDuration": "PT30S", "MaxDeliveryCount": "5"}

    async def settings(self, queue):
        return (entity := self.server.entity(queue)) and dict(entity.description)

    async def has_failed_jobs(self, queue):
        return self.server.entity(queue).dead_letters.messages


class NatsOwner(Owner):
    DEAD_LETTERS = "_dlq"
    RELEASED = {"ack_wait": 30 * 10**9, "max_deliver": -1, "max_ack_pending": -1}  # noqa: RUF012

    async def _make(self, stream, subject, queue, **consumer):
        await self.server.add_stream(stream, subject, discard="new")
        await self.server.add_consumer(stream, queue, **consumer)

    async def make_theirs(self, queue, seconds=3600, deliveries=None):
        await self._make(queue, queue, queue, ack_wait=int(seconds * 10**9), max_deliver=deliveries or -1)

    async def make_as_released(self, queue):
        await self._make(f"{queue}_dlq", f"{queue}.dlq", queue, **self.RELEASED)
        await self._make(queue, queue, queue, **self.RELEASED)

    async def take_over(self, queue):
        await self._make(f"{queue}_dlq", f"{queue}.dlq", queue, **self.RELEASED)
        await self.server.add_consumer(queue, queue, **self.RELEASED)

    async def settings(self, queue):
        stream = await self.server.api(f"STREAM.INFO.{queue}")
        consumer = await self.server.api(f"CONSUMER.INFO.{queue}.{queue}")
        return "config" in stream and {"stream": stream["config"], **consumer.get("config", {})}

    async def has_failed_jobs(self, queue):
        return (await self.server.api(f"STREAM.INFO.{queue}_dlq"))["state"]["messages"]


class KafkaOwner(Owner):
    DEAD_LETTERS = ".dlq"
    PLAIN = {"cleanup.policy": "delete"}  # noqa: RUF012

    async def make_topic(self, name, partitions, config):
        async with administering(self.server) as admin:
            await admin.create_topics([NewTopic(name, partitions, 1, topic_configs=config)])
        await eventually(lambda: self.settings(name))

    async def make_theirs(self, queue):
        await self.make_topic(queue, 2, self.PLAIN)

    async def make_as_released(self, queue):
        await asyncio.gather(self.take_over(queue), self.make_topic(queue, 6, self.PLAIN))

    async def take_over(self, queue):
        await self.make_topic(f"{queue}.dlq", 1, self.PLAIN | {"max.message.bytes": "33554432"})

    async def settings(self, queue):
        async with administering(self.server) as admin:
            (answer,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, queue)])
        return {name: value for name, value, *_ in answer.resources[0][4]}


class RabbitMqOwner(Owner):
    """Its queue has the same arguments as a release's, since any other is a conflict."""

    DEAD_LETTERS = ".dlq"

    async def _declare(self, name, arguments):
        async with aiormq.Connection(self.server.url) as link:
            arguments = {"x-queue-type": "quorum", **arguments}
            await (await link.channel()).queue_declare(name, durable=True, arguments=arguments)

    async def make_theirs(self, queue):
        target = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": f"{queue}.dlq"}
        safely = {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
        await self._declare(queue, target | safely | {"x-delivery-limit": 4})

    async def make_as_released(self, queue):
        await self._declare(f"{queue}.dlq", {"x-delivery-limit": -1})
        await self.make_theirs(queue)

    async def settings(self, queue):
        listed = self.server.api("GET", "queues?disable_stats=true&columns=name,arguments")
        return next((each["arguments"] for each in listed if each["name"] == queue), None)


OWNERS = {
    "sqs": SqsOwner,
    "pubsub": PubSubOwner,
    "servicebus": ServiceBusOwner,
    "nats": NatsOwner,
    "kafka": KafkaOwner,
    "rabbitmq": RabbitMqOwner,
}
