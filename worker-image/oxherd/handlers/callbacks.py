"""The loopback endpoint at which an application learns of the drain and saves its job's data."""

import asyncio
import contextlib
import itertools
import secrets
from collections.abc import Sequence

from aiohttp import web

from oxherd.handlers.attempt import Attempt
from oxherd.handlers.output import checked_json
from oxherd_backends.contract.errors import BackendError, InvalidJob, JobLost, Unavailable, Unsupported
from oxherd_backends.contract.payloads import MAX_PAYLOAD_BYTES
from oxherd_backends.helpers.durations import parse_duration

CALLBACK_HEADER = "Oxherd-Callback-Url"
GONE = "this job has settled, timed out or been cancelled\n"


class Callbacks:
    def __init__(self) -> None:
        self.app = web.Application(client_max_size=MAX_PAYLOAD_BYTES)
        """Other routes may be added until `open`."""
        self._path = f"/calls/{secrets.token_urlsafe(16)}"
        self._numbers = itertools.count()
        self._calls: dict[str, Sequence[Attempt]] = {}
        self.app.router.add_get(self._path + "/{number}/stopping", self._answer_stopping)
        self.app.router.add_post(self._path + "/{number}/data", self._store_data)

    async def open(self) -> None:
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=0.2)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def close(self) -> None:
        await self._runner.cleanup()

    def begin(self, attempts: Sequence[Attempt]) -> str:
        """The URL for one request's jobs. It works until it is passed to `end`."""
        url = f"{self.origin}{self._path}/{next(self._numbers)}"
        self._calls[url] = attempts
        return url

    def end(self, url: str) -> None:
        del self._calls[url]

    def _attempts_of(self, request: web.Request) -> Sequence[Attempt]:
        if not (attempts := self._calls.get(f"{self.origin}{self._path}/{request.match_info['number']}")):
            raise web.HTTPNotFound(text=GONE)
        return attempts

    async def _answer_stopping(self, request: web.Request) -> web.Response:
        stopping = self._attempts_of(request)[0].services.stopping
        try:
            seconds = parse_duration(request.query.get("wait", "0")).total_seconds()
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"wait: {error}\n") from None
        # Look up the call again each second, so that a long wait does not outlast its job.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not stopping and self._attempts_of(request):
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(stopping, 1)
        return web.json_response(bool(stopping))

    async def _store_data(self, request: web.Request) -> web.Response:
        body = await request.read()
        attempts = self._attempts_of(request)
        index = request.query.get("index", "0" if len(attempts) == 1 else "")
        if not (index.isdecimal() and int(index[:9]) < len(attempts)):
            raise web.HTTPBadRequest(
                text=f"index must be the job's place in the batch, from 0 to {len(attempts) - 1}\n"
            )
        if (attempt := attempts[int(index[:9])]).settling or attempt.lost:
            raise web.HTTPNotFound(text=GONE)
        try:
            await attempt.services.calls.replace_data(attempt.delivery, checked_json(body, "data"))
        except (ValueError, InvalidJob) as error:
            raise web.HTTPBadRequest(text=f"cannot store the body as the job's data: {error}\n") from None
        except Unsupported as error:
            raise web.HTTPNotImplemented(text=f"{error}\n") from None
        except Unavailable as error:
            raise web.HTTPServiceUnavailable(text=f"{error}\n") from None
        except JobLost:
            raise web.HTTPNotFound(text=GONE) from None
        except BackendError as error:
            raise web.HTTPBadGateway(text=f"{error}\n") from None
        return web.Response(status=204)
