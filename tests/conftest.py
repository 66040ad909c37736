"""Real servers, each started once for a test process, and the two sides of a queue on them."""

import contextlib
import gc
import secrets

import hypothesis
import pytest
import uvloop

from oxherd_backends.registry import open_backend
from tests.support.constants import set_bullmq_constant
from tests.support.peer import Peer
from tests.support.servers.catalog import SERVERS, STORES
from tests.support.servers.gcloud import emulator_jar
from tests.support.workers import working

# The same examples on every run, and no verdict that depends on how busy the machine is.
hypothesis.settings.register_profile(
    "steady", derandomize=True, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("steady")


def stop_on_timeout(loop, context):
    """uvloop only logs what a signal handler raises, so a test that hangs would outlast its time limit."""
    loop.default_exception_handler(context)
    if isinstance(context.get("exception"), pytest.fail.Exception):
        loop.stop()


def new_event_loop():
    loop = uvloop.new_event_loop()
    loop.set_exception_handler(stop_on_timeout)
    return loop


def pytest_asyncio_loop_factories(config, item):
    return {"uvloop": new_event_loop}


def pytest_collection_finish():
    """A full collection would walk every test and module, and stall the event loop of the running test."""
    gc.collect()
    gc.freeze()


def pytest_generate_tests(metafunc):
    """A test that uses `server` runs on each store, or on the servers that an `on` mark names.

    A test of Pub/Sub runs again on gcloud's emulator, unless its mark has `emulator=False`. That is for
    tests which are slow, and ask nothing of the server that other tests do not.
    """
    if "server_kind" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("on")
        kinds = list(mark.args if mark else STORES)
        if "pubsub" in kinds and mark.kwargs.get("emulator", True) and emulator_jar():
            kinds.append(pytest.param("pubsub", id="pubsub-emulator", marks=pytest.mark.pubsub_emulator))
        metafunc.parametrize("server_kind", kinds)


@pytest.fixture(scope="session")
def shared():
    """`shared(key, create)` enters a context manager once, and leaves it when the tests end."""
    entered = {}
    with contextlib.ExitStack() as stack:

        def enter(key, create):
            if key not in entered:
                entered[key] = stack.enter_context(create())
            return entered[key]

        yield enter


@pytest.fixture
def server(shared, server_kind):
    return shared(server_kind, SERVERS[server_kind])


@pytest.fixture
def queue():
    return f"queue-{secrets.token_hex(4)}"


@pytest.fixture
async def backend(server):
    backend = open_backend(server.settings())
    yield backend
    await backend.close()


@pytest.fixture
def node(shared, server):
    peer = shared(("peer", server), lambda: Peer(server.peer_config()))
    yield peer
    peer.run("await reset()")


@pytest.fixture
async def work(server, queue):
    """`await work(handler, concurrency=2)` starts a worker of ours on `queue`, until the test ends."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(handler, on=queue, **options):
            return await stack.enter_async_context(working(server.settings(), on, handler, **options))

        yield start


@pytest.fixture
def short_lock_ms(monkeypatch):
    """Makes the locks of this process's workers short, for a test that waits for one to expire.

    A busy machine may let a live worker's lock expire too. Its next renewal takes the lock again, and a job
    is recovered only if two stalled checks in a row find it unlocked.
    """
    set_bullmq_constant(monkeypatch, "LOCK_MS", lock_ms := 4000)
    return lock_ms


@pytest.fixture
def no_safety_check(monkeypatch):
    """An idle worker takes one of BullMQ's jobs only if it is woken."""
    set_bullmq_constant(monkeypatch, "LONGEST_WAIT", 3600)
