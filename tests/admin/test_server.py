"""What the scheduler pod itself allows, logs and limits, whatever the client checks."""

import asyncio
import contextlib
import logging

import aiohttp
import pytest

from hack.waiting import eventually
from oxherd import NewJob
from oxherd_admin import server as serving
from oxherd_admin.calls import CALLS, Level
from oxherd_admin.routes import forwarded_port
from oxherd_admin.service import Admin
from oxherd_admin.wire import Channel, Verb
from oxherd_backends.contract.errors import InvalidJob, NotConnected
from tests.support.queues import counts_are

pytestmark = pytest.mark.on("redis")


@contextlib.asynccontextmanager
async def session(level):
    """A channel on which a test sends its own messages."""
    async with forwarded_port(["kubectl"], "jobs", [level]) as link:
        with contextlib.closing(link.channel):
            assert (await answer(link.channel, [link.proven, link.key], 0))[0] == level
            yield link.channel


async def answer(channel, request, number=1):
    channel.post(number, Verb.CALL, request)
    return (await channel.receive())[2]


async def greeting(pod, claimed, key):
    with contextlib.closing(Channel(*await asyncio.open_connection("127.0.0.1", pod.port))) as channel:
        return (await answer(channel, [claimed, key], 0))[0]


def test_the_mend_level_can_only_retry_cancel_and_remove(server):
    mending = {name for name, call in CALLS.items() if call.level is Level.MEND}
    assert mending == {"retry", "replay", "cancel", "withdraw", "remove"}


async def test_a_key_opens_one_session_at_the_level_of_its_lease(pod):
    async with forwarded_port(["kubectl"], "jobs", [Level.MEND]) as link:
        link.channel.close()
    assert await greeting(pod, None, b"") == "Denied"
    assert await greeting(pod, Level.MEND, b"another") == "Denied"
    assert await greeting(pod, Level.ADMIN, link.key) == "Denied"
    assert await greeting(pod, Level.MEND, link.key) == Level.MEND
    assert await greeting(pod, Level.MEND, link.key) == "Denied"


async def test_each_change_is_logged_without_its_data_also_when_it_is_refused(backend, proxy, queue, caplog):
    caplog.set_level(logging.INFO, serving.log.name)
    await proxy.add(queue, [NewJob(data="private")])
    with pytest.raises(InvalidJob):
        await proxy.retry(queue, "1")
    await proxy.counts([queue])
    async with session(Level.MEND) as channel:
        assert (await answer(channel, ["obliterate", {"queue": queue}]))[0] == "Denied"
    await counts_are(backend, queue, waiting=1)
    assert [(each.call, each.arguments, each.access, each.outcome) for each in caplog.records] == [
        ("add", {"queue": queue}, "admin", "done"),
        ("retry", {"queue": queue, "job_id": "1"}, "admin", "InvalidJob"),
        ("obliterate", {"queue": queue}, "mend", "Denied"),
    ]
    assert "private" not in str([vars(each) for each in caplog.records])
    assert len({each.caller for each in caplog.records}) == 2


async def test_a_bad_request_is_refused_and_the_session_goes_on(pod, queue):
    listing = {"queue": queue, "state": "waiting", "offset": 0, "limit": 1}
    async with session(Level.MEND) as channel:
        for number, (request, saying) in enumerate(
            [
                (["aclose", {}], "no such call"),
                (["job", {"queue": queue}], "no such call"),
                (["job", None], "no such call"),
                (7, "no such call"),
                (["jobs", listing | {"state": "meta"}], "state: Input should be"),
                (["jobs", listing | {"limit": 10**6}], "limit: Input should be less"),
            ],
            start=1,
        ):
            assert saying in (await answer(channel, request, number))[1][0]
        assert await answer(channel, ["job", {"queue": queue, "job_id": "1"}], 99) is None
        channel.post(100, Verb.CALL, ["job", {"queue": queue, "job_id": "1" * 2**20}])
        with pytest.raises(ConnectionError):
            await channel.receive()


@pytest.mark.parametrize("method", ["GET", "POST", "OPTIONS"])
async def test_a_browsers_request_gets_no_answer(pod, method):
    async with aiohttp.ClientSession() as browser:
        with pytest.raises(aiohttp.ClientConnectionError):
            await browser.request(method, f"http://127.0.0.1:{pod.port}/")


async def test_a_listing_waits_for_a_slow_caller_and_ends_with_it(backend, proxy, queue, monkeypatch):
    read, each_job = [], Admin.jobs

    async def noted(*arguments, **keywords):
        try:
            async for job in each_job(*arguments, **keywords):
                read.append(job.id)
                yield job
        finally:
            read.append("closed")

    monkeypatch.setattr(Admin, "jobs", noted)
    await backend.publish(queue, [NewJob()] * 200)
    listing = proxy.jobs(queue, "waiting", 0, 200)
    await anext(listing)
    await eventually(lambda: len(read) > serving.ITEMS_AHEAD)
    await counts_are(backend, queue, waiting=200)
    assert (await proxy.counts([queue]))[queue].waiting == 200  # other calls go on meanwhile
    await proxy.aclose()
    await eventually(lambda: "closed" in read)
    assert len(read) <= serving.ITEMS_AHEAD + 3
    await listing.aclose()


async def test_a_long_change_takes_no_step_until_its_caller_has_counted_the_last(pod, queue, monkeypatch):
    async def steps(*_, **__):
        for count in (7, 8, 9):
            yield count

    monkeypatch.setattr(Admin, "replay", steps)
    async with session(Level.MEND) as channel:
        assert await answer(channel, ["replay", {"queue": queue}]) == 7
        assert await answer(channel, ["ping", {}], 2) is None
        channel.post(1, Verb.MORE)
        assert await channel.receive() == (1, Verb.ITEM, 8)


async def test_calls_and_sessions_beyond_the_limits_are_refused(pod, proxy, queue, monkeypatch):
    monkeypatch.setattr(serving, "MOST_CALLS", 1)
    async with contextlib.aclosing(proxy.events(queue)) as pages:
        await anext(pages)
        with pytest.raises(NotConnected, match="1 calls at once"):
            await proxy.now()
    with pytest.raises(InvalidJob, match="64 MiB"):
        await proxy.add(queue, [NewJob(data=bytes(2**24))] * 4)
    monkeypatch.setattr(serving, "MOST_SESSIONS", 1)
    assert await greeting(pod, None, b"") == "NotConnected"
