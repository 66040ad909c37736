"""`python -m oxherd_operator.controller`"""

import asyncio
import logging
import os

from oxherd_operator import process
from oxherd_operator.api.conditions import OPERATOR
from oxherd_operator.controller.caches import Caches, Item
from oxherd_operator.controller.handler_code import HandlerCode
from oxherd_operator.controller.reconciler import Reconciler
from oxherd_operator.controller.watches import run_kopf, sweep_regularly, sweep_when_possible
from oxherd_operator.kube.client import Client
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.manifests.pods import Images

log = logging.getLogger("oxherd_operator.controller")
PROBE_PORT = 9750
CONCURRENT_PASSES = 8


async def main(ready: asyncio.Event) -> None:
    images = Images(*(os.environ[f"OXHERD_{name}_IMAGE"] for name in ("OPERATOR", "WORKER", "REDIS")))
    queue = WorkQueue[Item]()
    caches = Caches(queue.add)
    async with Client.in_cluster(OPERATOR.manager) as client:
        code = HandlerCode(client, caches)
        reconciler = Reconciler(client, caches, code, images)

        async def reconcile() -> None:
            # With half a picture, a restart would report missing servers and write statuses twice.
            while not await sweep_when_possible(client, caches):  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            log.info("Watching all namespaces")
            ready.set()
            await queue.run(reconciler.reconcile, CONCURRENT_PASSES)

        await sweep_when_possible(client, caches)  # kopf looks for the CRDs once, and is silent without them
        await process.until_first_ends(
            reconcile(), code.watch(), sweep_regularly(client, caches), run_kopf(caches)
        )


process.run(main, PROBE_PORT)
