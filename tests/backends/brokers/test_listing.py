"""Dead letters are read a few at a time, and their bodies are dropped as they are listed."""

import pytest

from oxherd import NewJob, Unrecoverable
from tests.support.queues import listed_jobs
from tests.support.servers.catalog import BROKERS

pytestmark = pytest.mark.on(*BROKERS)


async def test_pages_of_dead_letters_are_full_and_listing_leaves_their_data_whole(set_up):
    async def handle(job):
        raise Unrecoverable("no")

    line = await set_up()
    await line.backend.publish(line.queue, [NewJob(data=n) for n in range(9)])
    await line.work(handle, concurrency=9)
    await line.dead_letters(9)
    assert len(await listed_jobs(line.backend, line.queue, "failed", 2, 4)) == 4
    assert sorted(letter.data for letter in await line.dead_letters(9)) == list(range(9))
