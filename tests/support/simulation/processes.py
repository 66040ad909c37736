"""A real worker as a process on a simulated server, with its tasks kept apart so that it can be killed."""

import asyncio
import contextvars
import math

from oxherd.runtime.lock_renewal import LockRenewer
from oxherd.runtime.worker import Worker
from oxherd_backends.contract.parts import Handover
from tests.support.simulation.virtual_time import PROCESS, SameThread


class Process:
    def __init__(self, name, server):
        self.name, self.server = name, server
        self.tasks, self.is_dead, self.has_given_up_at = set(), False, -math.inf
        self.worker = self.renewer = None
        self.termination_log, self.has_drained = "", False

    def start(self, main):
        """Run a coroutine. It and the tasks that it creates belong to this process."""
        context = contextvars.copy_context()
        context.run(PROCESS.set, self)
        return context.run(asyncio.create_task, main)

    async def work(self, handler, options):
        """As `oxherd worker` does, until the worker is stopped."""
        self.worker = Worker(backend := self.server.backend(), handler, options)
        if backend.offers(Handover):
            self.renewer = LockRenewer(self.worker, backend, SameThread())
            self.renewer._backend.close = lambda: asyncio.sleep(0)
            self.tasks.add(asyncio.create_task(self.renewer.run()))
        await self.worker.run()
        self.has_drained = self.server.fault in (None, "alarm")

    def end(self):
        self.is_dead = True
        self.server.disconnect(self)
        for task in self.tasks:
            task.cancel()
