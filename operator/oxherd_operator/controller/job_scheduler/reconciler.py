"""Reconciling a JobScheduler."""

from datetime import datetime

from oxherd_api.job_scheduler import JobScheduler
from oxherd_operator.controller.job_scheduler.plan import plan_schedule
from oxherd_operator.controller.plan import Plan
from oxherd_operator.controller.reconciler import Reconciler
from oxherd_operator.kube.events import Event


class JobSchedulerReconciler(Reconciler[JobScheduler]):
    model = JobScheduler

    async def plan(self, scheduler: JobScheduler, events: list[Event], now: datetime) -> Plan:
        server = self._caches.server_of(scheduler)
        return plan_schedule(scheduler, server, now, self._silence.scheduler_runs(server))
