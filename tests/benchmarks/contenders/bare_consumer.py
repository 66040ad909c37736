"""`bare_consumer.py BACKEND URL QUEUE PREFETCH`: a plain consume-and-ack loop on the driver's own client."""

import asyncio
import sys

import uvloop
from handler import count


async def rabbitmq(url, queue, prefetch):
    import aiormq

    async def consume(message):
        await count(None)
        await message.channel.basic_ack(message.delivery_tag)

    channel = await (await aiormq.connect(url)).channel()
    await channel.basic_qos(prefetch_count=prefetch)
    await channel.basic_consume(queue, consume)
    await asyncio.Event().wait()


async def nats(url, queue, prefetch):
    import nats

    subscription = await (await nats.connect(url)).jetstream().pull_subscribe_bind(queue, queue)
    while True:
        for message in await subscription.fetch(prefetch):
            await count(None)
            await message.ack()


async def kafka(url, queue, prefetch):
    from aiokafka import AIOKafkaConsumer

    options = {"group_id": "bare", "enable_auto_commit": False, "auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(queue, bootstrap_servers=url.removeprefix("kafka://"), **options) as consumer:
        while True:
            for records in (await consumer.getmany(timeout_ms=1000, max_records=prefetch)).values():
                for _ in records:
                    await count(None)
            await consumer.commit()


backend, url, queue, prefetch = sys.argv[1:]
uvloop.run(globals()[backend](url, queue, int(prefetch)))
