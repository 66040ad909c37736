"""Asking the pods that run a handler what they are doing, since most brokers cannot say which is busy."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import aiohttp
from pydantic import ValidationError

from oxherd_api.kinds import Key
from oxherd_api.worker_pods import WatchedPod
from oxherd_backends.helpers import pod_report
from oxherd_backends.helpers.pod_report import PodReport

log = logging.getLogger(__name__)
_PERIOD, _WHILE_RETIRING = 1.0, 0.2
_MOST_QUESTIONS_A_SECOND = 200
_TIMEOUT = aiohttp.ClientTimeout(total=3)
_LARGEST_ANSWER = 4096
_SAME_START_MS = 2000


@dataclass(frozen=True)
class PodState:
    jobs: int = 0
    busy_since: int | None = None
    retired: str | None = None
    is_unreachable: bool = False
    """It has been asked, and has never answered."""


def _after(before: PodState | None, report: PodReport | None, now: float) -> PodState:
    if report is None:
        if before is None or before.is_unreachable:
            return PodState(is_unreachable=True)
        # A handler that holds the interpreter's lock keeps its pod from answering.
        return PodState(before.jobs, before.busy_since or int(1000 * now))
    since = int(1000 * (now - report.oldest_job_seconds)) if report.jobs else None
    if since and before and before.busy_since and abs(since - before.busy_since) < _SAME_START_MS:
        since = before.busy_since  # the time that an answer takes must not change the status
    return PodState(report.jobs, since, report.retired)


class PodPoller:
    def __init__(self, on_change: Callable[[Key], None]) -> None:
        self._on_change = on_change
        self._watched: dict[Key, dict[str, WatchedPod]] = {}
        self._states: dict[Key, dict[str, PodState]] = {}
        self._ask_at: dict[tuple[Key, str], float] = {}
        self._wake_up = asyncio.Event()

    def of(self, worker: Key) -> Mapping[str, PodState]:
        return self._states.get(worker, {})

    def follow(self, worker: Key, pods: Sequence[WatchedPod]) -> None:
        before, after = self._watched.pop(worker, {}), {pod.name: pod for pod in pods if pod.address}
        states = self._states.pop(worker, {})
        for name in before.keys() - after.keys():
            del self._ask_at[worker, name]
        if after:
            self._watched[worker] = after
            self._states[worker] = {name: state for name, state in states.items() if name in after}
        for name, pod in after.items():
            if pod != before.get(name) and self._ask_at.get((worker, name)) != math.inf:
                self._ask_at[worker, name] = 0
                self._wake_up.set()

    async def run(self) -> None:
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        session = aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT)
        async with session, asyncio.TaskGroup() as questions:
            while True:
                self._wake_up.clear()
                now = time.monotonic()
                for worker, name in [each for each, at in self._ask_at.items() if at <= now]:
                    self._ask_at[worker, name] = math.inf
                    questions.create_task(self._ask(session, worker, self._watched[worker][name]))
                await (asyncio.sleep(_WHILE_RETIRING / 2) if self._ask_at else self._wake_up.wait())

    async def _ask(self, session: aiohttp.ClientSession, worker: Key, pod: WatchedPod) -> None:
        report = await _report_of(session, pod)
        if (watched := self._watched.get(worker, {}).get(pod.name)) is None:
            return
        before = self._states[worker].get(pod.name)
        state = self._states[worker][pod.name] = _after(before, report, time.time())
        is_about_to_go = watched.retiring and report and not (state.jobs or state.retired)
        period = _WHILE_RETIRING if is_about_to_go else _PERIOD
        period = max(period, len(self._ask_at) / _MOST_QUESTIONS_A_SECOND)
        self._ask_at[worker, pod.name] = time.monotonic() + period
        if state != before:
            self._on_change(worker)


async def _report_of(session: aiohttp.ClientSession, pod: WatchedPod) -> PodReport | None:
    try:
        async with session.get(f"http://{pod.address}{pod_report.PATH}", allow_redirects=False) as response:
            response.raise_for_status()
            length = min(response.content_length or 0, _LARGEST_ANSWER)
            report = PodReport.model_validate_json(await response.content.readexactly(length))
    except (aiohttp.ClientError, TimeoutError, asyncio.IncompleteReadError, ValidationError) as error:
        log.debug("Pod %s does not answer: %r", pod.name, error)
        return None
    return report if report.name == pod.name else None  # another pod may have its address by now
