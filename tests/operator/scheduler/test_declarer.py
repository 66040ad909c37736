"""Telling a QueueServer that has stopped from one that runs, on a clock of the test's own."""

from types import SimpleNamespace

import pytest

from oxherd_api.kinds import Key
from oxherd_backends.bullmq.redis.settings import CAPABILITIES
from oxherd_backends.contract.errors import Unreachable
from oxherd_backends.contract.parts import Declarations
from oxherd_operator.scheduler.declarer import Declarer, names_of
from oxherd_operator.server_context import ServerContext
from tests.support.manifests import queue_server
from tests.support.objects import stored

pytestmark = pytest.mark.unit

MINUTE = 60_000


class Server(Declarations):
    def __init__(self):
        self.notes, self.writes, self.now, self.is_down = {}, 0, 10**12, False

    async def read_notes(self, subjects):
        if self.is_down:
            raise Unreachable("down")
        return {subject: dict(self.notes) for subject in subjects}

    async def write_notes(self, subject, changes):
        self.writes += 1
        self.notes = {key: text for key, text in (self.notes | changes).items() if text}

    def declarer(self, namespace, uid="uid", skew=0):
        backend = SimpleNamespace(capabilities=CAPABILITIES, declarations=self)
        context = ServerContext(None, Key(namespace, "jobs"), None, _backend=backend)
        manifest = queue_server(connection={"url": "redis://shared"})
        context.servers.put(stored(manifest, namespace=namespace, uid=f"{namespace}-{uid}"))
        return Declarer(context, lambda: self.now + skew)

    async def run(self, minutes, *declarers):
        """Each one's earlier and later rivals at the end."""
        for _ in range(2 * minutes):
            self.now += MINUTE // 2
            found = [(await each.declare({"emails": None}))["emails"] for each in declarers]
        return [(names_of(each.earlier), names_of(each.later)) for each in found]


async def test_one_that_is_alone_writes_once_a_day():
    server = Server()
    await server.run(25 * 60, server.declarer("shop"))
    assert server.writes == 2


@pytest.mark.parametrize("namespace", ["blog", "shop"])
async def test_the_first_stays_first_whatever_the_clocks_say(namespace):
    server = Server()
    first, second = server.declarer("shop"), server.declarer(namespace, "other", skew=-60 * MINUTE)
    await server.run(5, first)
    assert await server.run(60, first, second) == [([], [f"{namespace}/jobs"]), (["shop/jobs"], [])]


async def test_a_silent_one_stops_conflicting_but_keeps_its_jobs_for_a_month_and_its_place():
    server = Server()
    shop, blog = server.declarer("shop"), server.declarer("blog")
    await server.run(1, shop, blog)
    assert await server.run(9, blog) == [(["shop/jobs"], [])]
    assert await server.run(2, blog) == [([], [])]
    assert await server.run(1, server.declarer("blog")) == [([], [])]  # after a restart too
    assert await blog.others(["emails"])
    assert await server.run(1, shop, blog) == [([], ["blog/jobs"]), (["shop/jobs"], [])]
    server.now += Declarations.NOTES_LAST_MS
    assert not await blog.others(["emails"])


async def test_a_predecessor_of_the_same_name_is_soon_forgotten():
    server = Server()
    await server.run(1, server.declarer("shop"))
    successor = server.declarer("shop", "new")
    assert await server.run(3, successor) == [([], [])]
    assert not await successor.others(["emails"])


async def test_an_outage_does_not_count_as_silence():
    server = Server()
    shop, blog = server.declarer("shop"), server.declarer("blog")
    await server.run(1, shop, blog)
    server.is_down, server.now = True, server.now + 60 * MINUTE
    with pytest.raises(Unreachable):
        await server.run(1, blog)
    server.is_down = False
    assert await server.run(1, blog) == [(["shop/jobs"], [])]


async def test_text_that_is_no_note_is_ignored():
    server = Server()
    server.notes = {"abc": "\x1b[2J 1 1 -", "def": ""}
    assert await server.run(1, server.declarer("shop")) == [([], [])]
