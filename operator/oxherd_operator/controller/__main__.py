"""`python -m oxherd_operator.controller`"""

import asyncio
import logging
import os
import secrets
import socket

from prometheus_client import Gauge

from oxherd_api.conditions import OPERATOR
from oxherd_api.kinds import Key
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator import process
from oxherd_operator.controller.controller import Controller
from oxherd_operator.controller.reconciler import Context
from oxherd_operator.controller.watches import Watches
from oxherd_operator.kube.client import Client
from oxherd_operator.kube.lease import Lease
from oxherd_operator.manifests.pods import Images

log = logging.getLogger("oxherd_operator.controller")
PROBE_PORT = 9750
_QUEUE_DEPTH = Gauge("oxherd_work_queue_depth", "Resources that wait for a pass. On a standby, all of them.")
_LEADER = Gauge("oxherd_leader", "1 on the replica that leads.")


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
    async with Client.connect(OPERATOR.manager) as client:
        # A restarted container is a new candidate.
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        lease = Lease(client, Key(os.environ["OXHERD_NAMESPACE"], os.environ["OXHERD_LEASE"]), identity)
        context = Context(client.fenced(lease.is_held), images, os.environ.get("OXHERD_NODE"))
        controller, watches = Controller(context), Watches(client, context.caches, namespaces)
        _LEADER.set_function(lease.is_held)
        _QUEUE_DEPTH.set_function(context.queue.depth)

        async def reconcile() -> None:
            # With half a picture, a restart would report missing servers and write statuses twice.
            while not await watches.sweep():  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            log.info("Watching %s", ", ".join(namespaces) or "all namespaces")
            ready.set()  # a standby is ready too: its caches are full
            await process.lead(lease, controller.run)

        await watches.sweep()  # kopf looks for the CRDs once, and is silent without them
        await until_first_ends(
            reconcile(),
            context.silence.run(),
            controller.workers.follow_surroundings(watches.scopes),
            watches.run(),
        )


process.run(main, PROBE_PORT)
