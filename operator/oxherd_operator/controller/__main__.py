"""`python -m oxherd_operator.controller`"""

import asyncio
import logging
import os
import secrets
import socket

from oxherd_api.conditions import OPERATOR
from oxherd_api.kinds import Key
from oxherd_operator import process
from oxherd_operator.controller import metrics
from oxherd_operator.controller.caches import Caches, Item
from oxherd_operator.controller.queue_server.silence import Silence
from oxherd_operator.controller.reconciler import Reconciler
from oxherd_operator.controller.watches import Watches
from oxherd_operator.controller.worker.cordons import watch_cordons
from oxherd_operator.controller.worker.handler_code import HandlerCode
from oxherd_operator.kube.client import Client
from oxherd_operator.kube.lease import Lease
from oxherd_operator.kube.work_queue import WorkQueue
from oxherd_operator.manifests.pods import Images

log = logging.getLogger("oxherd_operator.controller")
PROBE_PORT = 9750
CONCURRENT_PASSES = 8


async def main(ready: asyncio.Event) -> None:
    images = Images(
        operator=os.environ["OXHERD_OPERATOR_IMAGE"],
        worker=os.environ["OXHERD_WORKER_IMAGE"],
        redis=os.environ["OXHERD_REDIS_IMAGE"],
        bullmq_worker=os.environ.get("OXHERD_BULLMQ_WORKER_IMAGE"),
        pull_secrets=tuple(os.environ.get("OXHERD_PULL_SECRETS", "").split()),
        platform_assigns_user=os.environ.get("OXHERD_PLATFORM_ASSIGNS_USER") == "true",
        support_roles=os.environ.get("OXHERD_SUPPORT_ROLES") == "true",
    )
    namespaces = os.environ.get("OXHERD_WATCH_NAMESPACES", "").split()
    queue = WorkQueue[Item]()
    caches = Caches(queue.add, os.environ.get("OXHERD_NODE"))
    async with Client.connect(OPERATOR.manager) as client:
        # A restarted container is a new candidate.
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        lease = Lease(client, Key(os.environ["OXHERD_NAMESPACE"], os.environ["OXHERD_LEASE"]), identity)
        watches, code = Watches(client, caches, namespaces), HandlerCode(client, caches)
        silence = Silence(client, caches)
        reconciler = Reconciler(client.fenced(lease.is_held), caches, code, silence, images, queue.is_deep)

        metrics.LEADER.set_function(lease.is_held)
        metrics.QUEUE_DEPTH.set_function(queue.depth)

        async def reconcile() -> None:
            # With half a picture, a restart would report missing servers and write statuses twice.
            while not await watches.sweep():  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            log.info("Watching %s", ", ".join(namespaces) or "all namespaces")
            ready.set()  # a standby is ready too: its caches are full
            await process.lead(
                lease, lambda: queue.run(metrics.measured(reconciler.reconcile), CONCURRENT_PASSES)
            )

        await watches.sweep()  # kopf looks for the CRDs once, and is silent without them
        await process.until_first_ends(
            reconcile(),
            silence.run(),
            *([] if namespaces else [watch_cordons(client, caches)]),
            reconciler.targets.survey_regularly(),
            watches.sweep_regularly(),
            watches.run_kopf(),
            *map(watches.follow_deployments, watches.scopes),
            *map(code.watch, watches.scopes),
        )


process.run(main, PROBE_PORT)
