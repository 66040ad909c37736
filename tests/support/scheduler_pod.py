"""A scheduler pod's reconcilers on a real backend, with no cluster."""

import contextlib

from oxherd_api.job_scheduler import JobScheduler
from oxherd_api.kinds import Key
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import FINALIZER
from oxherd_api.worker import Worker
from oxherd_backends.registry import open_backend
from oxherd_operator.manifests.connection import server_settings
from oxherd_operator.scheduler.provisioner import Provisioner
from oxherd_operator.scheduler.reconciler import ScheduleReconciler
from oxherd_operator.scheduler.retention import RetentionKeeper
from oxherd_operator.server_context import ServerContext
from tests.support.manifests import job_scheduler, queue_server, worker
from tests.support.objects import NOW, parsed, stored
from tests.support.status_api import StatusApi

DELETED = {"deletionTimestamp": NOW.isoformat()}


class SchedulerPod:
    def __init__(self, settings, namespace, *, managed=False, **spec):
        self.namespace = namespace
        connection = {} if managed else {"connection": {"urlFrom": {"name": "jobs", "key": "url"}}}
        self.spec = {"backend": settings.backend, **connection, **spec}
        api, self.backend = StatusApi(), open_backend(settings)
        own_settings = server_settings(parsed(queue_server(**self.spec), namespace=namespace))
        self.context = ServerContext(api, Key(namespace, "jobs"), own_settings, _backend=self.backend)
        self.schedules = ScheduleReconciler(self.context)
        self.provisioner = Provisioner(self.context, self.schedules.schedulers)
        self.keeper = RetentionKeeper(self.context, self.provisioner.named, api)
        api.by_kind |= {QueueServer.KIND: self.context.servers, JobScheduler.KIND: self.schedules.schedulers}
        self.edit()

    def _put(self, cache, manifest, **metadata):
        name = manifest["metadata"]["name"]
        status = (cache.get(Key(self.namespace, name)) or {}).get("status")
        cache.put(stored(manifest, status, namespace=self.namespace, uid=f"{id(self)}-{name}", **metadata))

    def edit(self, metadata=(), **spec):
        self.spec |= spec
        self._put(self.context.servers, queue_server(**self.spec), **dict(metadata))

    def add_worker(self, queue):
        self._put(self.provisioner.dependents[Worker.KIND], worker(queue, queue=queue))

    async def provision(self):
        await self.provisioner.reconcile(self.context.key)
        return self.context.server().status

    async def trim(self):
        while await self.keeper.reconcile(self.context.key) == 0:
            pass
        return self.context.server().status.condition("RetentionApplied")

    async def schedule(self, queue, metadata=(), **spec):
        """Apply the JobScheduler `digest`, and return it once it has settled."""
        cache, key = self.schedules.schedulers, Key(self.namespace, "digest")
        self._put(
            cache, job_scheduler("digest", queue=queue, **spec), finalizers=[FINALIZER], **dict(metadata)
        )
        while await self.schedules.reconcile(key) == 0:
            pass
        return JobScheduler.model_validate(cache.get(key))


@contextlib.asynccontextmanager
async def scheduler_pods(settings):
    """Yields a function that starts one, for a QueueServer `jobs` in the given namespace."""
    async with contextlib.AsyncExitStack() as stack:

        def start(namespace, on=settings, **spec):
            pod = SchedulerPod(on, namespace, **spec)
            stack.push_async_callback(pod.context.close)
            return pod

        yield start
