"""The life of each of the three processes: probes and metrics, signals, and leading."""

import asyncio
import contextlib
import logging
import os
import signal
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import uvloop
from aiohttp import web
from prometheus_client import generate_latest

from oxherd_backends.helpers.logs import configure_logging
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator.kube.lease import Lease, LeaseLost

log = logging.getLogger(__name__)
Task = Coroutine[Any, Any, object]
T = TypeVar("T")
SECONDS_TO_FINISH = 3  # within the time for which the Lease outlasts its last renewal


async def uninterrupted(step: Coroutine[Any, Any, T]) -> T:
    """For a step that acts and then records it. A process that is stopping gives it a moment to do both."""
    task = asyncio.create_task(step)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(task, SECONDS_TO_FINISH)
        raise


async def lead(lease: Lease, work: Callable[[], Task], *, may_lapse: bool = False) -> None:
    """Stand by, then work while the Lease is held, and release it once the work has stopped."""
    try:
        await lease.acquire()
        await until_first_ends(_keep_or_exit(lease, may_lapse), work())
    finally:
        await lease.release()


async def _keep_or_exit(lease: Lease, may_lapse: bool) -> None:
    try:
        await lease.keep(may_lapse=may_lapse)
    except LeaseLost as error:
        log.error("%s", error)
        # With no network, an orderly shutdown waits for DNS look-ups and connections until a standby leads.
        os._exit(1)


def run(main: Callable[[asyncio.Event], Task], probe_port: int) -> None:
    """`main` sets the event that it is given once it is ready."""
    configure_logging()
    uvloop.run(_serve(main, probe_port))


async def _serve(main: Callable[[asyncio.Event], Task], probe_port: int) -> None:
    ready, stop = asyncio.Event(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    async def probe(request: web.BaseRequest) -> web.Response:
        if request.method != "GET":
            return web.Response(status=405)
        if request.path == "/metrics":
            return web.Response(
                body=generate_latest(), headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
            )
        statuses = {"/livez": 200, "/readyz": 200 if ready.is_set() else 503}
        return web.Response(status=statuses.get(request.path, 404))

    runner = web.ServerRunner(web.Server(probe, access_log=None))
    await runner.setup()
    status = 1
    try:
        await web.TCPSite(runner, port=probe_port).start()
        await until_first_ends(main(ready), stop.wait())
        status = 0
    finally:
        # Our own work has ended. asyncio would wait without limit for a task that a library left behind.
        deadline = threading.Timer(SECONDS_TO_FINISH, os._exit, [status])
        deadline.daemon = True
        deadline.start()
        await runner.cleanup()
