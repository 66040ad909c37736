"""The loopback endpoint at which an application that answered 202 later reports the job's outcome."""

import asyncio
import contextlib
import secrets
from collections.abc import Iterator

from aiohttp import web

from oxherd.handlers.attempt import Attempt
from oxherd.handlers.callbacks import GONE, Callbacks
from oxherd.handlers.output import as_reason, checked_json, completed_with_output
from oxherd_backends.contract.consuming import Failed, HandedBack, Outcome, Postponed
from oxherd_backends.contract.errors import BackendError
from oxherd_backends.helpers.durations import millis, parse_duration


class Acks:
    def __init__(self, callbacks: Callbacks) -> None:
        self._callbacks = callbacks
        self._entries: dict[str, tuple[Attempt, asyncio.Future[Outcome]]] = {}
        callbacks.app.router.add_post(
            "/acks/{id}/{action:complete|fail|delay|hand-back|progress}", self._answer
        )

    @contextlib.contextmanager
    def expecting(self, attempt: Attempt) -> Iterator[tuple[dict[str, str], asyncio.Future[Outcome]]]:
        """Yields the headers that carry the ack id and URL, and a future of the outcome that the
        application reports.
        """
        ack_id, outcome = secrets.token_urlsafe(16), asyncio.get_running_loop().create_future()
        self._entries[ack_id] = attempt, outcome
        try:
            yield (
                {"Oxherd-Ack-Id": ack_id, "Oxherd-Ack-Url": f"{self._callbacks.origin}/acks/{ack_id}"},
                outcome,
            )
        finally:
            del self._entries[ack_id]

    async def _answer(self, request: web.Request) -> web.Response:
        body = await request.read()
        attempt, outcome = self._entries.get(request.match_info["id"], (None, None))
        if attempt is None or outcome is None or outcome.done():
            raise web.HTTPNotFound(text=GONE)
        try:
            match request.match_info["action"]:
                case "complete":
                    outcome.set_result(completed_with_output(body))
                case "fail":
                    retry = request.query.get("retry", "true").lower()
                    if retry not in ("true", "false"):
                        raise ValueError("retry must be true or false")
                    reason = as_reason(body) or "failed"
                    outcome.set_result(Failed(reason, retry=retry == "true", may_discard=retry == "false"))
                case "delay":
                    outcome.set_result(Postponed(millis(parse_duration(request.query.get("for", "")))))
                case "hand-back":
                    outcome.set_result(HandedBack())
                case _:
                    progress = checked_json(body, "progress")
                    await attempt.services.calls.report_progress(attempt.delivery, progress)
        except (ValueError, BackendError) as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        return web.Response(status=204)
