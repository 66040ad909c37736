"""The promises of the page on failure modes, for the worker loop and both consumers under seeded faults."""

import logging
import os

import pytest

from oxherd_backends.reliability.blame import SHARED_CRASHES
from tests.support.simulation.broker import ConnectionBound, Leasing
from tests.support.simulation.bullmq import BullMq
from tests.support.simulation.fleet import RETRY_LATERS, Fleet
from tests.support.simulation.virtual_time import run_on_virtual_time

pytestmark = pytest.mark.unit

SEEDS = range(int(os.environ.get("SIMULATED_SEEDS", "12")))
RUNS = {"later": RETRY_LATERS + 1, "flaky": 3}


@pytest.fixture(autouse=True)
def no_logs(caplog):
    caplog.set_level(logging.CRITICAL)


def broken_promises(server_class, seed):
    async def simulate():
        return await Fleet(server_class, seed).run()

    fleet = run_on_virtual_time(simulate())
    server, broken = fleet.server, list(fleet.violations)
    for job_id, kind in fleet.kinds.items():
        runs, reason = fleet.runs[job_id], server.failed.get(job_id)
        if kind == "poison":
            # A crash that is reported late, or whose record an outage delays, costs one more.
            if not (reason and len(fleet.crashes) <= SHARED_CRASHES + 4):
                broken.append(f"{job_id} killed {len(fleet.crashes)} workers, and ended as {reason!r}")
            continue
        if reason == "the broker's delivery limit" and fleet.has_crashed_under_alarm:
            continue  # with no copies, nothing can keep the broker from counting each crash
        if reason != ("bad" if kind == "bad" else None):
            broken.append(f"{job_id} ended as {reason!r}")
        elif not (reason or (job_id in server.completed and runs[-1].has_returned)):
            broken.append(f"{job_id} was lost")
        if job_id not in server.doubled and sum(not run.is_excused for run in runs) > RUNS.get(kind, 1):
            broken.append(f"{job_id} was repeated")
        if kind != "flaky" and any(run.attempt > 1 for run in runs):
            broken.append(f"{job_id} spent an attempt")
        if (
            kind == "saving"
            and server.stores_checkpoints
            and len(runs) == 1
            and len(server.logs[job_id]) < 10
        ):
            broken.append(f"{job_id} lost a line of its log")
    return broken


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("server_class", [BullMq, ConnectionBound, Leasing])
def test_a_job_pays_only_for_its_own_faults(server_class, seed):
    assert broken_promises(server_class, seed) == []


@pytest.mark.parametrize(
    ("server_class", "safeguard", "without_it", "promise"),
    [
        (BullMq, "oxherd_backends.reliability.outage.Steadiness.is_steady", True, "ran twice at once"),
        (
            BullMq,
            "oxherd.runtime.patient_calls.PatientCalls._outlast",
            lambda _, call, *__: call(),
            "repeated",
        ),
        (Leasing, "oxherd_backends.reliability.claims.ClaimKeeper._due", lambda _: [], "ran twice at once"),
    ],
)
def test_the_simulation_notices_a_missing_safeguard(
    monkeypatch, server_class, safeguard, without_it, promise
):
    monkeypatch.setattr(safeguard, without_it)
    assert any(promise in each for seed in range(40) for each in broken_promises(server_class, seed))
