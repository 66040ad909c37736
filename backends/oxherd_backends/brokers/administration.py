"""What people can do to a broker's queues: read and replay dead letters. The rest is refused by name."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NoReturn

from oxherd_backends import payloads
from oxherd_backends.administering import JobRecord
from oxherd_backends.brokers.broker import REASON_HEADER, Broker, Inbox, Message, Queue, Received
from oxherd_backends.brokers.messages import SPENT_HEADER, BrokerJob
from oxherd_backends.clock import now_ms
from oxherd_backends.errors import InvalidJob, Unsupported

MOST_LISTED = 1001
REPLAY_STEP = 100


def _refused(what: str) -> Callable[..., Any]:
    def refuse(self: "BrokerAdministration", *_: Any, **__: Any) -> NoReturn:
        raise Unsupported(f"{self._name} cannot {what}")

    return refuse


@contextlib.asynccontextmanager
async def _closing(inbox: Inbox) -> AsyncIterator[Inbox]:
    try:
        yield inbox
    finally:
        await inbox.close()


class BrokerAdministration:
    queues = _refused("list its queues here: name them")
    job = job_logs = job_children = _refused("look up a job by its id")
    cancel = retry = promote = set_priority = set_delay = remove = _refused("act on a job by its id")
    set_paused = _refused("pause a queue: set the Worker's suspend")
    count_finished = clean = _refused("keep finished jobs, so there is nothing to clean")
    drain = _refused("be drained from here")
    schedules = run_schedule = _refused("hold schedules: the JobSchedulers are all there are")
    events = _refused("tell of a job's events or its result")
    publish_flow = _refused("take flows")

    def __init__(
        self, name: str, broker: Broker, queue: Callable[[str], Queue], counts_are_late: bool
    ) -> None:
        self._counts_are_late = counts_are_late
        self._name = name
        self._broker = broker
        self._queue = queue

    async def _dead_letter_count(self, queue: Queue) -> int | None:
        return None if self._counts_are_late else (await self._broker.count(queue)).dead_lettered

    async def workers(self, queues: Sequence[str]) -> dict[str, set[str]]:
        return {}

    async def jobs(self, queue: str, state: str, offset: int, limit: int) -> list[JobRecord]:
        if state != "failed":
            raise Unsupported(
                f"{self._name} can list only dead letters: reading other jobs would deliver them"
            )
        if (wanted := offset + limit) > MOST_LISTED:
            raise Unsupported(f"{self._name} can list only the first 1,000 dead letters")
        known = await self._dead_letter_count(self._queue(queue))
        found: list[Received] = []
        async with _closing(self._broker.dead_letters(self._queue(queue), wanted)) as inbox:
            try:
                while len(found) < min(wanted, known or wanted) and (
                    more := await inbox.receive(wanted - len(found))
                ):
                    found += more
            finally:
                await asyncio.gather(*map(inbox.release, found))
        return [_record(BrokerJob.of(queue, each, now_ms())) for each in found[offset:]]

    async def retry_failed(self, queue: str) -> AsyncIterator[int]:
        began, target = now_ms(), self._queue(queue)
        left = await self._dead_letter_count(target) or float("inf")
        # Those that have just failed again are held, since older ones may come after them.
        new: list[Received] = []
        async with _closing(self._broker.dead_letters(target, REPLAY_STEP)) as inbox:
            try:
                while (
                    left > 0
                    and len(new) < MOST_LISTED
                    and (found := await inbox.receive(int(min(left, REPLAY_STEP))))
                ):
                    # With no count, only its time tells a job that has just failed again.
                    old = [each for each in found if left < float("inf") or (each.sent_at or 0) <= began]
                    new += [each for each in found if each not in old]
                    await self._send_back(target, old)
                    await asyncio.gather(*map(inbox.ack, old))
                    left -= len(old)
                    yield len(old)
            finally:
                await asyncio.gather(*map(inbox.release, new), return_exceptions=True)

    async def _send_back(self, queue: Queue, letters: Sequence[Received]) -> None:
        try:
            copies = [BrokerJob.of(queue.name, each, 0).copy(0, 0) for each in letters]
            await self._broker.send(queue, list(map(_afresh, copies)))
        except InvalidJob:  # one has no room for the header with its id
            await self._broker.send(queue, [_afresh(each.message) for each in letters])


def _afresh(letter: Message) -> Message:
    headers = {k: v for k, v in letter.headers.items() if k not in (SPENT_HEADER, REASON_HEADER)}
    return Message(letter.body, headers, group=letter.group)


def _record(job: BrokerJob) -> JobRecord:
    try:
        data = job.data()
    except (ValueError, RecursionError):
        data = job.body
    return JobRecord(
        id=job.id,
        name=job.name,
        state="failed",
        data=payloads.as_json_value(data),
        finished_at=job.received.sent_at,
        failed_reason=job.headers.get(REASON_HEADER),
    )
