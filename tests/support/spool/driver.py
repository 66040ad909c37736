"""A driver that only counts."""

from pathlib import Path

from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.parts import Observer
from tests.support.spool.settings import CAPABILITIES, SpoolSettings


class Spool(Observer):
    def __init__(self, settings):
        self._folder = Path(settings.backend_options(SpoolSettings).folder)

    async def describe(self):
        return ServerInfo("1")

    async def observe(self, queues):
        return {queue: QueueCounts(waiting=self._count(queue)) for queue in queues}

    def _count(self, queue):
        return len(list((self._folder / CAPABILITIES.check_queue("spool", queue)).glob("*")))

    async def close(self):
        """It holds nothing open."""
