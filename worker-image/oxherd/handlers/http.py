"""Posting each job, or each batch, to a web application."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from pydantic import ConfigDict, TypeAdapter, ValidationError
from yarl import URL

from oxherd.handlers.acks import Acks
from oxherd.handlers.application import REASON_LENGTH, Answer, Application, describe_status, open_session
from oxherd.handlers.attempt import Attempt
from oxherd.handlers.base import (
    NO_RESULT,
    BadHandler,
    Handler,
    ResultRefused,
    body_of,
    completed,
    metadata_of,
)
from oxherd.handlers.callbacks import CALLBACK_HEADER, Callbacks
from oxherd.handlers.output import completed_with_output, read_json
from oxherd.tracing import current_trace
from oxherd_backends.contract import json_text
from oxherd_backends.contract.consuming import BINARY, JSON, Delivery, Failed, HandedBack, Outcome, Postponed
from oxherd_backends.contract.errors import InvalidJob
from oxherd_backends.contract.payloads import MAX_PAYLOAD_BYTES, data_to_pass_on, encode
from oxherd_backends.helpers.model import Model, explain

RECONNECT_SECONDS = 0.05
_HEADERS = {name: f"Oxherd-Job-{name.title()}" for name in ("id", "name", "queue", "attempt", "group")}
# A job that came back at once would be posted in a tight loop.
SHORTEST_DELAY, LONGEST_DELAY = 0.1, 7 * 86_400


class _BatchItem(Model):
    """An application's answer for one job of a batch."""

    model_config = ConfigDict(extra="ignore")

    status: int = 200
    body: Any = None
    retry_after: float | str | None = None
    hand_back: bool = False


_ITEMS = TypeAdapter(list[_BatchItem])


def _escaped(text: str) -> str:
    return text if text.isascii() and text.isalnum() else quote(text, ":")


def _content_type(delivery: Delivery) -> str:
    body_type = delivery.body_type()
    return body_type if body_type.isascii() and body_type.isprintable() else BINARY


def _seconds(retry_after: float | str) -> float | None:
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(str(retry_after)).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return min(LONGEST_DELAY, max(SHORTEST_DELAY, seconds))


def _failure(status: int, said: str, retry_after: float | str | None) -> Outcome:
    if (
        status == HTTPStatus.TOO_MANY_REQUESTS
        and retry_after is not None
        and (seconds := _seconds(retry_after))
    ):
        return Postponed(round(1000 * seconds))
    is_transient = status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    return Failed(describe_status(status, said), retry=is_transient)


def _batch_body(jobs: list[object]) -> bytes:
    try:
        return encode(jobs, "the batch")
    except InvalidJob:  # what is stored is passed on, whatever its size and whoever wrote it
        return json_text.write(jobs, ensure_ascii=True).encode()


def _outcome_of(item: _BatchItem) -> Outcome:
    if item.hand_back:
        return HandedBack()
    if 200 <= item.status < 300:
        return completed(item.body)
    return _failure(item.status, str(item.body or ""), item.retry_after)


class HttpHandler(Handler):
    def __init__(self, url: str, manual_ack: bool = False) -> None:
        self._address = url
        self._callbacks = Callbacks()
        self._acks = Acks(self._callbacks) if manual_ack else None
        self._has_connected = self.breaker.available = False

    async def open(self) -> None:
        try:
            url = URL(self._address.strip())
            if url.scheme not in ("http", "https") or not url.host:
                raise ValueError
        except ValueError:
            raise BadHandler("the handler's URL must be like http://localhost:8080/jobs") from None
        self._session = open_session(url)
        self._application = Application(url, self._session, self.breaker)
        self.lone_jobs = self._application.suspects.lone_jobs
        await self._callbacks.open()

    async def close(self) -> None:
        await self._session.close()
        await self._callbacks.close()

    async def recover(self) -> None:
        if self._has_connected:
            await asyncio.sleep(self.breaker.pause)
        if await self._application.accepts_connections():
            self._has_connected = True
            self.breaker.allow_probe()
        else:
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _post(
        self, attempts: Sequence[Attempt], body: bytes, headers: dict[str, str]
    ) -> Answer | Outcome:
        """The answer if it is a success, or else the outcome of every job in the request."""
        answer = await self._application.post(attempts, body, headers)
        if not isinstance(answer, Answer):
            return answer
        if answer.hands_back:
            return HandedBack()
        if not 200 <= answer.status < 300:
            return _failure(answer.status, answer.text, answer.retry_after)
        if len(answer.body) > MAX_PAYLOAD_BYTES:
            return ResultRefused("the application's answer is larger than 16 MiB", retry=False)
        return answer

    async def run(self, attempt: Attempt) -> Outcome:
        delivery = attempt.delivery
        headers = {_HEADERS[name]: _escaped(text) for name, text in metadata_of(delivery).items()}
        headers["Content-Type"] = _content_type(delivery)
        headers.update(current_trace.get())
        callback_url = headers[CALLBACK_HEADER] = self._callbacks.begin([attempt])
        try:
            if self._acks is None:
                answer = await self._post([attempt], body_of(delivery), headers)
            else:
                with self._acks.expecting(attempt) as (ack_headers, acknowledged):
                    answer = await self._post([attempt], body_of(delivery), headers | ack_headers)
                    # An accepted ack wins over a later answer or error.
                    if acknowledged.done() or (
                        isinstance(answer, Answer) and answer.status == HTTPStatus.ACCEPTED
                    ):
                        return await acknowledged
            return completed_with_output(answer.body) if isinstance(answer, Answer) else answer
        finally:
            self._callbacks.end(callback_url)

    async def run_batch(self, attempts: Sequence[Attempt]) -> list[Outcome]:
        outcomes: dict[Attempt, Outcome] = {}
        jobs = {}
        for attempt in attempts:
            delivery = attempt.delivery
            try:
                data = data_to_pass_on(delivery)
                jobs[attempt] = {**metadata_of(delivery), "attempt": delivery.attempt, "data": data}
            except (ValueError, RecursionError) as error:
                outcomes[attempt] = Failed(f"the job's data is not valid JSON: {error}", retry=False)
        if jobs:
            answer = await self._post_batch(jobs)
            outcomes.update(
                zip(jobs, answer if isinstance(answer, list) else [answer] * len(jobs), strict=True)
            )
        return [outcomes[attempt] for attempt in attempts]

    async def _post_batch(self, jobs: Mapping[Attempt, object]) -> list[Outcome] | Outcome:
        """An outcome for each job, or one for all."""
        callback_url = self._callbacks.begin(list(jobs))
        try:
            headers = {"Content-Type": JSON, CALLBACK_HEADER: callback_url}
            answer = await self._post(list(jobs), _batch_body(list(jobs.values())), headers)
            if isinstance(answer, ResultRefused):  # it may have told of failures too
                return Failed(answer.reason, retry=False)
            if not isinstance(answer, Answer):
                return answer
            if not answer.body.strip():
                return NO_RESULT
            items = _ITEMS.validate_python(read_json(answer.body))
        except ValidationError as error:
            return Failed(explain(error, "the application's answer")[:REASON_LENGTH])
        except (ValueError, RecursionError) as error:
            return Failed(f"the application's answer: Invalid JSON: {error}")
        finally:
            self._callbacks.end(callback_url)
        if len(items) != len(jobs):
            return Failed(f"the application answered {len(jobs)} jobs with {len(items)} items")
        return [_outcome_of(item) for item in items]
