"""`bare_consumer.py LOOP URL QUEUE PREFETCH`: a plain consume-and-ack loop on the driver's own client."""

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


async def kafka(url, queue, prefetch, on_a_timer=False):
    from aiokafka import AIOKafkaConsumer

    options = {"group_id": queue, "enable_auto_commit": on_a_timer, "auto_commit_interval_ms": 250}
    options |= {"auto_offset_reset": "earliest"}
    async with AIOKafkaConsumer(queue, bootstrap_servers=url.removeprefix("kafka://"), **options) as consumer:
        while True:
            for records in (await consumer.getmany(timeout_ms=1000, max_records=prefetch)).values():
                for _ in records:
                    await count(None)
            if not on_a_timer:
                await consumer.commit()


async def kafka_on_a_timer(url, queue, prefetch):
    await kafka(url, queue, prefetch, on_a_timer=True)


loop, url, queue, prefetch = sys.argv[1:]
uvloop.run(globals()[loop](url, queue, int(prefetch)))
