"""Noticing a queue's name that is really a key prefix and a queue, as a list's key in KEDA is.

Its list is counted rightly, but its workers listen under the prefix, so none of their tasks is seen.
"""

from collections.abc import Container, Sequence
from time import monotonic

from oxherd_backends.connections.redis.keyspace import Keyspace
from oxherd_backends.frameworks.celery.redis.layout import BINDINGS, Layout
from oxherd_backends.frameworks.engine.scripts import load_script
from oxherd_backends.helpers.batches import batches
from oxherd_backends.helpers.text import text_of

_TRUSTED_SECONDS = 20
_FORGOTTEN_SECONDS = 90  # a queue that is still in use is counted more often than that
_QUEUES_AT_ONCE = 50
_PREFIXES = load_script(__file__, "prefixes")


class HiddenPrefixes:
    def __init__(self, redis: Keyspace, layout: Layout, control_exchange: str) -> None:
        self._redis = redis
        self._prefix = layout.prefix
        self._control_exchange = control_exchange
        self._checked_at: dict[str, float] = {}
        self._found: dict[str, str] = {}

    def __contains__(self, queue: str) -> bool:
        return queue in self._found

    async def check(self, queues: Sequence[str]) -> None:
        due = [queue for queue in queues if self._age(queue) > _TRUSTED_SECONDS]
        for some in batches(due, _QUEUES_AT_ONCE):
            found = await self._redis.run(
                _PREFIXES, [], self._prefix, BINDINGS, self._control_exchange, *some
            )
            for queue, length in zip(some, found, strict=True):
                self._checked_at[queue] = monotonic()
                self._found.pop(queue, None)
                if length:
                    self._found[queue] = text_of(queue.encode()[:length])

    def problem(self, answered_for: Container[str]) -> str | None:
        for queue, prefix in sorted(self._found.items()):
            if queue not in answered_for and self._age(queue) < _FORGOTTEN_SECONDS:
                return (
                    f"no Celery worker answers for queue {queue!r}, whose name seems to begin with a key "
                    f"prefix: set celery.globalKeyprefix to {self._prefix + prefix!r}, "
                    f"and name the queue {queue.removeprefix(prefix)!r}"
                )
        return None

    def _age(self, queue: str) -> float:
        return monotonic() - self._checked_at.get(queue, float("-inf"))
