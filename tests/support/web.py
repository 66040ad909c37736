"""A web application on loopback."""

import contextlib

from aiohttp import web


@contextlib.asynccontextmanager
async def application(respond, port=None):
    runner = web.ServerRunner(web.Server(respond), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port or 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/jobs"
    finally:
        await runner.cleanup()
