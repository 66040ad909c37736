"""Terminating pods that go on taking jobs."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from oxherd_api.kinds import Key
from oxherd_backends.contract.counts import HeardWorker, ScalingHints
from oxherd_operator.controller.worker.workloads.occupancy import stopping_pods
from oxherd_operator.sidecar.lingering import TIME_TO_STOP_MS, Lingering
from tests.support.manifests import queue_server
from tests.support.objects import NOW, parsed
from tests.support.simulation.scaling import Pod

pytestmark = pytest.mark.unit

MAILER, LATE = Key("shop", "mailer"), TIME_TO_STOP_MS + 1


class Workers:
    def __init__(self):
        self.dismissed = []
        self.lingering = Lingering(lambda: SimpleNamespace(offers=lambda _: True, worker_control=self))

    async def dismiss(self, host):
        self.dismissed.append(host)

    async def look(self, now, heard=None, busy=None):
        hosts = None if heard is None else tuple(HeardWorker(host, now) for host in heard)
        found = self.lingering.find(MAILER, ["old"], ScalingHints(busy=busy or {}, heard=hosts), now)
        await self.lingering.dismiss(MAILER, now)
        return found


async def test_only_a_stopping_pod_that_is_still_heard_is_reported_and_dismissed_and_not_for_ever():
    workers, start = Workers(), 10**6
    assert await workers.look(start, ["old", "new"]) == await workers.look(start + LATE - 1, ["old"]) == []
    # A worker that drains is silent, and counts as busy from the call that it missed.
    assert await workers.look(start + LATE, ["new"], {"old": start + LATE}) == workers.dismissed == []
    assert await workers.look(start + LATE, ["old", "new"]) == workers.dismissed == ["old"]
    assert await workers.look(start + 60_000, ["new"]) == workers.dismissed == ["old"]
    for second in range(61, 200):
        await workers.look(start + 1000 * second, ["old"])
    assert workers.dismissed == ["old"] * 3


async def test_where_workers_are_not_asked_a_job_that_began_after_the_stop_shows_it():
    workers = Workers()
    assert await workers.look(0, busy={"old": 0}) == await workers.look(60_000, busy={"old": 0}) == []
    assert await workers.look(60_000, busy={"old": LATE}) == ["old"]


def test_a_pod_with_a_pre_stop_hook_is_given_time_for_it():
    def is_watched(seconds, has_pre_stop):
        pod = Pod(-3600).body()
        deadline = NOW + timedelta(seconds=40)
        pod["metadata"] |= {"deletionTimestamp": deadline.isoformat(), "deletionGracePeriodSeconds": 40}
        pod["spec"]["hasPreStop"] = has_pre_stop
        return bool(stopping_pods([pod], parsed(queue_server()), NOW + timedelta(seconds=seconds)))

    assert [is_watched(*each) for each in ((0, False), (19, True), (20, True), (40, False))] == [
        True,
        False,
        True,
        False,
    ]
