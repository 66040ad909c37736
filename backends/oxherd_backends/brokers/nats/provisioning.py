"""Creating, changing and deleting streams and consumers."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from oxherd_backends.brokers.engine import notes, ownership
from oxherd_backends.brokers.engine.broker import Broker, Queue
from oxherd_backends.brokers.engine.ownership import Setting
from oxherd_backends.brokers.nats.connection import Link
from oxherd_backends.brokers.nats.places import (
    Config,
    Place,
    consumer_info,
    filters_of,
    is_marked,
    mark_of,
    places_of,
    reads_others,
    takes,
)
from oxherd_backends.brokers.nats.refusals import MAX_BYTES_REQUIRED, Refused
from oxherd_backends.brokers.nats.settings import NatsSettings
from oxherd_backends.contract.errors import QueueConflict, QueueMissing

_FIXED = {"retention": "workqueue", "storage": "file"}
_STREAM = _FIXED | {"discard": "new"}
# Past max_deliver a message would stay in the stream unseen, so workers count deliveries themselves.
_CONSUMER: Config = {"ack_policy": "explicit", "max_deliver": -1, "max_ack_pending": -1}
_STREAM_AS_RELEASED = _STREAM | {"description": None, "max_age": 0, "max_msgs": -1, "sources": None}
_CONSUMER_AS_RELEASED = _CONSUMER | {"description": None, "backoff": None}


def _is_our_consumer(consumer: Config, place: Place) -> bool:
    return is_marked(consumer, place) and filters_of(consumer) in ([], [place.subject])


def _created_at(info: Config) -> float:
    return datetime.fromisoformat(info["created"]).timestamp() * 1000


class NatsProvisioning(Broker):
    def __init__(self, link: Link, options: NatsSettings) -> None:
        self._link = link
        self._options = options
        self._is_shared = "{queue}" not in options.stream
        # Queues that share a stream each rewrite its list of subjects.
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def provision(self, queue: Queue) -> None:
        for place in reversed(places_of(queue, self._options)):
            try:
                async with self._locks[place.stream]:
                    await self._provision_consumer(place, await self._provision_stream(place), queue)
            except Refused as error:
                advice = ": set nats.maxBytes" if error.code == MAX_BYTES_REQUIRED else ""
                raise QueueConflict(f"cannot set up stream {place.stream}: {error}{advice}") from None

    async def _stream(self, place: Place, verb: str, body: Config | None = None) -> Config:
        return await self._link.api(place.queue, f"STREAM.{verb}.{place.stream}", body)

    async def _consumer(self, place: Place) -> Config | None:
        with contextlib.suppress(QueueMissing):
            return dict((await consumer_info(self._link, place))["config"])
        return None

    async def _provision_stream(self, place: Place) -> Config:
        try:
            info = await self._stream(place, "INFO")
        except QueueMissing:
            new = {"name": place.stream, "description": mark_of(place), "subjects": [place.subject]}
            created = await self._stream(place, "CREATE", new | _STREAM | self._sizes(is_new=True))
            return dict(created["config"])
        found: Config = info["config"]
        for name, value in _FIXED.items():
            if found[name] != value:
                advice = "set provision: false to use it as it is"
                raise QueueConflict(f"stream {place.stream} has {name} {found[name]}, not {value}: {advice}")
        wanted = found
        if not takes(found, place.subject):
            if not (self._is_shared and is_marked(found, place)):
                raise QueueConflict(
                    f"stream {place.stream} exists, and does not take the subject {place.subject}"
                )
            wanted = found | {"subjects": [*found["subjects"], place.subject]}
        if is_marked(found, place):
            wanted = wanted | self._sizes(is_new=False)
        held = info["state"]["bytes"]
        if wanted["max_bytes"] != found["max_bytes"] and held > wanted["max_bytes"]:
            raise QueueConflict(
                f"stream {place.stream} holds {held:,} bytes, and a lower nats.maxBytes would drop messages"
            )
        if wanted != found:
            await self._stream(place, "UPDATE", wanted)
        return wanted

    def _sizes(self, *, is_new: bool) -> Config:
        options = self._options
        sizes = {"max_bytes": options.max_bytes} if options.max_bytes else {}
        # A stored manifest may say 1 only because that is the default. It must not undo scaling by hand.
        if options.replicas > 1 or is_new:
            sizes["num_replicas"] = options.replicas
        return sizes

    async def _provision_consumer(self, place: Place, stream: Config, queue: Queue) -> None:
        found, subjects = await self._consumer(place), stream.get("subjects", [])
        is_ours = found is None or _is_our_consumer(found, place)
        if found and not is_ours and (reads := filters_of(found) or subjects) != [place.subject]:
            raise reads_others(place, reads)
        config = found or {"durable_name": place.consumer, "description": mark_of(place)}
        wanted = {name: Setting(value) for name, value in _CONSUMER.items()}
        wanted["ack_wait"] = Setting(
            queue.visibility_ms * 10**6, None if place.has_dead_letters else "visibility_timeout"
        )
        # Other queues may join a stream of dead letters that has no queue's name in its own.
        is_alone = subjects == [place.subject] and not (place.has_dead_letters and self._is_shared)
        if not filters_of(config) and not (is_alone and (found or stream.get("subject_transform"))):
            wanted["filter_subject"] = Setting(place.subject)
        if changes := ownership.changes(queue, config, wanted, is_marked=is_ours):
            await self._write_consumer(place, config | changes)

    async def _write_consumer(self, place: Place, config: Config) -> None:
        subject = f"CONSUMER.DURABLE.CREATE.{place.stream}.{place.consumer}"
        await self._link.api(place.queue, subject, {"stream_name": place.stream, "config": config})

    async def mark_released(self, queue: Queue, since: int) -> None:
        """The first release set up the dead letters first, so anything older is not its own."""
        not_before: float = since
        for place in reversed(places_of(queue, self._options)):
            with contextlib.suppress(QueueMissing):
                async with self._locks[place.stream]:
                    stream = await self._stream(place, "INFO")
                    consumer = await consumer_info(self._link, place)
                    await self._mark_stream(place, stream, not_before)
                    await self._mark_consumer(place, consumer, max(not_before, _created_at(stream)))
                not_before = max(not_before, _created_at(stream))

    async def _mark_stream(self, place: Place, info: Config, not_before: float) -> None:
        found, as_released = info["config"], _STREAM_AS_RELEASED | {"subjects": [place.subject]}
        if ownership.was_made_by_release(found, as_released, _created_at(info), not_before):
            await self._stream(place, "UPDATE", found | {"description": mark_of(place)})

    async def _mark_consumer(self, place: Place, info: Config, not_before: float) -> None:
        found = info["config"]
        if filters_of(found) in ([], [place.subject]) and ownership.was_made_by_release(
            found, _CONSUMER_AS_RELEASED, _created_at(info), not_before
        ):
            await self._write_consumer(place, found | {"description": mark_of(place)})

    async def _holder_of_notes(self, queue: Queue) -> tuple[Place, Config] | None:
        """A consumer of Oxherd's. That of the dead letters comes first, as no worker pulls from it."""
        for place in reversed(places_of(queue, self._options)):
            if (found := await self._consumer(place)) and _is_our_consumer(found, place):
                return place, found
        return None

    async def notes(self, queue: Queue) -> dict[str, str]:
        holder = await self._holder_of_notes(queue)
        return notes.unpack(holder[1]["description"].partition("\n")[2]) if holder else {}

    async def write_notes(self, queue: Queue, changes: Mapping[str, str | None]) -> None:
        if holder := await self._holder_of_notes(queue):
            place, found = holder
            packed = notes.repack(found["description"].partition("\n")[2], changes)
            await self._write_consumer(place, found | {"description": f"{mark_of(place)}\n{packed}".strip()})

    async def delete(self, queue: Queue) -> bool:
        is_gone, _ = [await self._delete_if_there(place) for place in places_of(queue, self._options)]
        return is_gone

    async def _delete_if_there(self, place: Place) -> bool:
        """False if someone else's consumer, or their stream of this subject alone, stays."""
        async with self._locks[place.stream]:
            with contextlib.suppress(QueueMissing):
                return await self._delete(place)
        return True

    async def _delete(self, place: Place) -> bool:
        info = await self._stream(place, "INFO")
        stream, consumer = info["config"], await self._consumer(place)
        if not takes(stream, place.subject):
            return True
        what = f"consumer {place.consumer} of stream {place.stream}"
        if consumer and not ownership.may_delete(what, is_marked=_is_our_consumer(consumer, place)):
            return False
        is_ours = ownership.may_delete(f"stream {place.stream}", is_marked=is_marked(stream, place))
        others = set(stream["subjects"]) - {place.subject}
        if is_ours and not others and info["state"]["consumer_count"] == (1 if consumer else 0):
            await self._stream(place, "DELETE")
        elif consumer:
            if is_ours and others:
                await self._stream(place, "PURGE", {"filter": place.subject})
            await self._link.api(place.queue, f"CONSUMER.DELETE.{place.stream}.{place.consumer}")
            if is_ours and others:
                await self._stream(place, "UPDATE", stream | {"subjects": sorted(others)})
        return is_ours or bool(others)
