"""Counting and publishing Celery's tasks, on the broker that the URL names at this moment."""

from collections.abc import Callable, Iterable, Sequence

from oxherd_backends.contract.counts import QueueCounts, ServerInfo
from oxherd_backends.contract.errors import InvalidSettings, Unavailable, Unsupported
from oxherd_backends.contract.jobs import NewJob
from oxherd_backends.contract.parts import Observer, Publisher, Watcher, WorkerControl
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.celery.broker_url import RabbitMqBroker, RedisBroker, find_broker
from oxherd_backends.frameworks.celery.redis.transport import RedisTransport
from oxherd_backends.frameworks.celery.settings import CAPABILITIES, CelerySettings
from oxherd_backends.frameworks.celery.tasks import task_message
from oxherd_backends.frameworks.celery.transport import Transport
from oxherd_backends.frameworks.engine.polling import watch_fingerprints
from oxherd_backends.helpers.tasks import until_first_ends


def _open_transport(broker: RedisBroker | RabbitMqBroker, options: CelerySettings) -> Transport:
    if isinstance(broker, RedisBroker):
        return RedisTransport(broker, options)
    try:
        from oxherd_backends.frameworks.celery.rabbitmq.transport import RabbitMqTransport
    except ModuleNotFoundError as error:
        advice = "in a clone of Oxherd, run pip install '.[celery]'"
        raise InvalidSettings(f"Celery on RabbitMQ needs the module {error.name}: {advice}") from None
    return RabbitMqTransport(broker.settings, options)


class CeleryDriver(Observer, Watcher, Publisher, WorkerControl):
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._options = settings.backend_options(CelerySettings)
        self._broker: RedisBroker | RabbitMqBroker | None = None
        self._opened: Transport | None = None

    async def _transport(self) -> Transport:
        """The URL may be in a Secret, which can appear late or change."""
        broker = find_broker(self._settings, self._options)
        if self._opened is None or broker != self._broker:
            outdated = self._opened
            self._opened, self._broker = _open_transport(broker, self._options), broker
            if outdated:
                await outdated.close()
        return self._opened

    async def describe(self) -> ServerInfo:
        return await (await self._transport()).describe()

    async def observe(self, queues: Sequence[str]) -> dict[str, QueueCounts]:
        for queue in queues:
            CAPABILITIES.check_queue("celery", queue)
        return await (await self._transport()).observe(queues)

    async def watch(self, queues: Sequence[str], on_change: Callable[[Iterable[str]], None]) -> None:
        transport = await self._transport()

        async def fingerprints(watched: Sequence[str]) -> Sequence[object]:
            if transport is not self._opened:
                raise Unavailable("the connection's url has changed")
            return await transport.fingerprints(watched)

        loops = [watch_fingerprints(queues, fingerprints, on_change)]
        if queues and self._options.remote_control:
            loops.append(transport.roll_call.keep_current())
        await until_first_ends(*loops)

    def check_job(self, queue: str, job: NewJob) -> None:
        transport = self._opened or _open_transport(find_broker(self._settings, self._options), self._options)
        task_message(job, self._options.serializer, transport.highest_priority)

    async def publish(self, queue: str, jobs: Sequence[NewJob]) -> list[str]:
        CAPABILITIES.check_queue("celery", queue)
        transport = await self._transport()
        messages = [task_message(job, self._options.serializer, transport.highest_priority) for job in jobs]
        await transport.send(queue, messages)
        return [message.id for message in messages]

    async def dismiss(self, host: str) -> None:
        if not self._options.remote_control:
            raise Unsupported("celery cannot stop a worker while celery.remoteControl is false")
        await (await self._transport()).roll_call.dismiss(host)

    async def close(self) -> None:
        if self._opened:
            await self._opened.close()
