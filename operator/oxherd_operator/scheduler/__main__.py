"""`python -m oxherd_operator.scheduler`"""

import asyncio

from oxherd_operator import process
from oxherd_operator.api.conditions import SCHEDULER
from oxherd_operator.manifests.scheduler_pod import SCHEDULER_PROBE_PORT
from oxherd_operator.scheduler.keeper import Keeper
from oxherd_operator.scheduler.provisioner import Provisioner
from oxherd_operator.scope import Scope


async def main(ready: asyncio.Event) -> None:
    async with Scope.of_this_pod(SCHEDULER) as scope:
        keeper = Keeper(scope)
        provisioner = Provisioner(scope, keeper.schedulers)

        async def work() -> None:
            await process.until_first_ends(provisioner.run(), keeper.run())

        await scope.run(provisioner.dependents, work, ready)


process.run(main, SCHEDULER_PROBE_PORT)
