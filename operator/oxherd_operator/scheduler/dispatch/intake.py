"""Taking a Worker's next job whenever it has room for another pod."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping

from oxherd_backends.helpers.tasks import until_first_ends, wait_at_most
from oxherd_operator.scheduler.dispatch.claims import ClaimedJobs
from oxherd_operator.scheduler.dispatch.room import Room

_LOOK_AGAIN_SECONDS = 1


async def take_jobs(
    claims: ClaimedJobs, weights: Mapping[str, int], room: Callable[[], Room | None], changed: asyncio.Event
) -> None:
    """Of the queues that may have work, the one with the fewest pods for its weight is next."""
    consumers = {queue: claims.consumer(queue) for queue in weights}

    def has_room() -> bool:
        return (found := room()) is not None and found.may_take()

    async def take() -> None:
        while True:
            await asyncio.wait(waits.values(), return_when=asyncio.FIRST_COMPLETED)
            if not has_room():
                for queue in filter(lambda queue: waits[queue].done(), consumers):
                    await consumers[queue].decline()
            while not has_room():
                changed.clear()
                await wait_at_most(_LOOK_AGAIN_SECONDS, changed)
            pods = Counter(claim.queue for claim in claims.by_name.values())
            # Among equals, the first is the one that was served longest ago.
            queue = min(
                (each for each in waits if waits[each].done()), key=lambda each: pods[each] / weights[each]
            )
            waits.pop(queue).result()
            # A job that has been taken must not be dropped by an edit of the Worker.
            await asyncio.shield(take_from(queue))
            waits[queue] = asyncio.create_task(consumers[queue].wait())
            await asyncio.sleep(0)

    async def take_from(queue: str) -> None:
        if delivery := await consumers[queue].poll():
            found = room()
            await claims.add(delivery, is_admitted=found is None or found.admits(delivery.name))

    waits = {queue: asyncio.create_task(consumer.wait()) for queue, consumer in consumers.items()}
    try:
        await until_first_ends(take(), *(each.maintain() for each in consumers.values()))
    finally:
        for wait in waits.values():
            wait.cancel()
