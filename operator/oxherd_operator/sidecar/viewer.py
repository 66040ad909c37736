"""Running the commands that only read, for users who may forward a port to this pod but not exec in it.

It listens on loopback, which other pods cannot reach. The API server has checked whoever does.
"""

import asyncio
import contextlib
import json
import sys
from collections.abc import AsyncIterator

from aiohttp import web
from pydantic import ValidationError

from oxherd_backends.helpers import viewing
from oxherd_backends.helpers.model import Model

_COMMANDS_AT_ONCE = 2
_LONGEST_SECONDS = 120


class _Request(Model):
    command: str
    options: dict[str, str]
    arguments: list[str]

    def words(self) -> list[str]:
        is_allowed = self.command in viewing.COMMANDS and self.options.keys() <= viewing.OPTIONS
        words = [self.command, *(f"--{k}={v}" for k, v in self.options.items()), "--", *self.arguments]
        if not is_allowed or any("\0" in word for word in words):
            raise web.HTTPForbidden(text=f"only these are served: {', '.join(sorted(viewing.COMMANDS))}")
        return words


async def _run(words: list[str], response: web.StreamResponse) -> None:
    """Writes JSON lines: pieces of the output, and last the errors and the exit code."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "oxherd_cli", *words, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
    )
    assert process.stdout
    try:
        while piece := await process.stdout.read(2**16):
            await response.write(json.dumps({"output": piece.decode("latin-1")}).encode() + b"\n")
        _, errors = await process.communicate()
        last = {"errors": errors.decode("latin-1"), "code": process.returncode}
        await response.write(json.dumps(last).encode() + b"\n")
    finally:
        if process.returncode is None:
            process.kill()
            await process.communicate()


@contextlib.asynccontextmanager
async def serving(port: int = viewing.PORT) -> AsyncIterator[None]:
    turns = asyncio.Semaphore(_COMMANDS_AT_ONCE)

    async def respond(request: web.BaseRequest) -> web.StreamResponse:
        try:
            words = _Request.model_validate_json(await request.read()).words()
        except ValidationError:
            raise web.HTTPBadRequest from None
        await (response := web.StreamResponse()).prepare(request)
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with turns, asyncio.timeout(_LONGEST_SECONDS):
                await _run(words, response)
        return response

    runner = web.ServerRunner(web.Server(respond, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield
    finally:
        await runner.cleanup()
