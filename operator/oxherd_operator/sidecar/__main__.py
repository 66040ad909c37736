"""`python -m oxherd_operator.sidecar`"""

import asyncio
import os

from prometheus_client import REGISTRY

from oxherd_api.conditions import SIDECAR
from oxherd_backends.helpers.tasks import until_first_ends
from oxherd_operator import process
from oxherd_operator.manifests.scheduler_pod import SIDECAR_PROBE_PORT, SUPPORT_VARIABLE
from oxherd_operator.server_context import ServerContext
from oxherd_operator.sidecar import administration
from oxherd_operator.sidecar.metrics import SidecarMetrics
from oxherd_operator.sidecar.reporter import Reporter


async def main(ready: asyncio.Event) -> None:
    async with ServerContext.of_this_pod(SIDECAR) as context:
        reporter = Reporter(context)
        REGISTRY.register(SidecarMetrics(context, reporter))
        keys = administration.Keys(context.client, context.key, reads_are_open=SUPPORT_VARIABLE in os.environ)
        await until_first_ends(
            context.run(reporter.dependents, reporter.run, ready),
            administration.serve(context.settings, keys),
        )


process.run(main, SIDECAR_PROBE_PORT)
