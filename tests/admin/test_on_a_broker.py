import contextlib
import pkgutil

import pytest

from hack.waiting import eventually
from oxherd import NewJob, Unavailable, Unrecoverable, Unsupported, connect
from oxherd_admin.service import Admin
from tests.support.queues import counts_are
from tests.support.servers.catalog import BROKERS
from tests.support.workers import working


@pytest.fixture
def server(shared):
    return shared(BROKERS["nats"], pkgutil.resolve_name(BROKERS["nats"]))


async def test_a_binary_job_is_added_listed_as_a_dead_letter_and_replayed(server, backend, proxy, queue):
    async def refuse(job):
        bodies.append(job.data)
        raise Unrecoverable("no")

    async def dead_letters(admin):
        async with contextlib.aclosing(admin.jobs(queue, "failed", 0, 5)) as listing:
            return [job async for job in listing]

    bodies = []
    await proxy.prepare([queue], False, False)
    await proxy.add(queue, [NewJob(data=b"\xff\x00")])
    async with working(server.settings(), queue, refuse):
        await counts_are(backend, queue, dead_lettered=1)
    [letter] = await eventually(lambda: dead_letters(proxy))
    assert (bodies, letter.data) == ([b"\xff\x00"], {"base64": "/wA="})
    assert await eventually(lambda: dead_letters(Admin(backend))) == [letter]
    assert sum([count async for count in proxy.replay(queue)]) == 1
    with pytest.raises(Unsupported, match="nats cannot list jobs by state"):
        await proxy.job(queue, "1")


async def test_a_batch_that_the_user_may_not_add_is_not_in_doubt(pod, queue):
    pod.grant("forward", "jobs-mend-keys")
    async with connect(server="jobs") as client:
        with pytest.raises(Unavailable, match="No job was added"):
            await client.add_bulk(queue, [NewJob(), NewJob()])
