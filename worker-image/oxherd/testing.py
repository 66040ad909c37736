"""Running a handler, and recording what an application adds, in a unit test with no server."""

import asyncio
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from oxherd.bridge import Bridge
from oxherd.client.recording import AddedJob, RecordingClient, RecordingSyncClient
from oxherd.handlers.attempt import Attempt
from oxherd.handlers.loading import Function
from oxherd.handlers.python import PythonHandler
from oxherd.job import HandBack, Services
from oxherd.producer import Producer
from oxherd.stopping import StoppingSwitch
from oxherd_backends.contract import payloads
from oxherd_backends.contract.consuming import Children, Completed, Delivery
from oxherd_backends.contract.jobs import Flow, JobRef, NewJob
from oxherd_backends.helpers.clock import now_ms

__all__ = ["AddedJob", "RecordingClient", "RecordingSyncClient", "Run", "run_job", "run_job_sync"]


@dataclass
class Run:
    """What a handler did."""

    result: Any = None
    """As it would be stored: JSON's own types."""
    data: Any = None
    progress: list[Any] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    added: list[Flow] = field(default_factory=list)
    """Each has `queue`, `job` and `children`."""
    handed_back: bool = False
    """Whether it raised `HandBack`. The next run would get `data`."""


def _as_given(flow: Flow) -> Flow:
    data = flow.job.data
    job = replace(flow.job, data=data.source if isinstance(data, payloads.Encoded) else data)
    return Flow(flow.queue, job, [*map(_as_given, flow.children)] or ())


class _Recorder:
    def __init__(self, run: Run, children: Children, on_change: Callable[[], None]) -> None:
        self._run = run
        self._on_change = on_change
        self._children = children

    async def report_progress(self, _: Delivery, progress: bytes) -> None:
        self._run.progress.append(json.loads(progress))
        self._on_change()

    async def append_log(self, _: Delivery, line: str) -> None:
        self._run.logs.append(line)
        self._on_change()

    async def replace_data(self, _: Delivery, data: bytes) -> None:
        self._run.data = json.loads(data)
        self._on_change()

    async def children(self, _: Delivery) -> Children:
        return self._children

    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        return [await self.publish_flow(Flow(queue, job)) for job in jobs]

    async def publish_flow(self, flow: Flow, parent: JobRef | None = None) -> str:
        self._run.added.append(_as_given(flow))
        self._on_change()
        return flow.job.options.job_id or str(len(self._run.added))


async def run_job(
    function: Callable[[Any], Any],
    data: Any,
    *,
    name: str = "default",
    attempt: int = 1,
    state: Any = None,
    children: Children | None = None,
    stop_when: Callable[[Run], object] | None = None,
    stop_after: float | None = None,
) -> Run:
    """Call a handler as a worker would, with its data checked. What it raises is raised here, but `HandBack`.

    `job.stopping` turns true after `stop_after` seconds, or once `stop_when` holds for what the handler has
    done so far.
    """
    body, bridge = payloads.encode(data, "data"), Bridge()
    run = Run(data=json.loads(body))
    switch = StoppingSwitch()

    def stop_if_due() -> None:
        if stop_after == 0 or (stop_when and stop_when(run)):
            switch.set()

    recorder = cast(Any, _Recorder(run, children or Children({}, {}, 0), stop_if_due))
    services = Services(recorder, Producer(recorder, bridge), bridge, switch.stopping)
    handler = PythonHandler(Function.of(function))
    handler.state = state
    stop_if_due()
    timer = threading.Timer(stop_after or 0, switch.set)  # a thread, as the handler may block the loop
    if stop_after:
        timer.start()
    try:
        outcome = await handler.run(
            Attempt(Delivery("test", "1", name, body, attempt, now_ms(), None), services)
        )
    except HandBack:
        run.handed_back = True
        return run
    finally:
        timer.cancel()
        await handler.close()
    if not isinstance(outcome, Completed):
        raise TypeError(cast(Any, outcome).reason)
    run.result = json.loads(outcome.result)
    return run


def run_job_sync(function: Callable[[Any], Any], data: Any, **options: Any) -> Run:
    """`run_job`, for a test that has no event loop."""
    return asyncio.run(run_job(function, data, **options))
