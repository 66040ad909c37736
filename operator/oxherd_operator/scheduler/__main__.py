"""`python -m oxherd_operator.scheduler`"""

import asyncio

from oxherd_api.conditions import RELAY, RETENTION, SCHEDULER
from oxherd_api.worker import Worker
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator import process
from oxherd_operator.manifests.scheduler_pod import SCHEDULER_PROBE_PORT
from oxherd_operator.scheduler.dispatch.dispatcher import dispatch
from oxherd_operator.scheduler.provisioner import Provisioner
from oxherd_operator.scheduler.reconciler import ScheduleReconciler
from oxherd_operator.scheduler.relay import FailureRelay
from oxherd_operator.scheduler.retention import RetentionKeeper
from oxherd_operator.server_context import ServerContext


async def main(ready: asyncio.Event) -> None:
    async with ServerContext.of_this_pod(SCHEDULER) as context:
        reconciler = ScheduleReconciler(context)
        provisioner = Provisioner(context, reconciler.schedulers)

        async def work() -> None:
            workers = provisioner.dependents[Worker.KIND]
            relay = FailureRelay(context, workers, context.client.managed_by(RELAY.manager))
            keeper = RetentionKeeper(context, provisioner.named, context.client.managed_by(RETENTION.manager))
            await until_first_ends(
                provisioner.run(), reconciler.run(), dispatch(context, workers), relay.run(), keeper.run()
            )

        await context.run(provisioner.dependents, work, ready)


process.run(main, SCHEDULER_PROBE_PORT)
