"""`python -m oxherd_operator.sidecar`"""

import asyncio
import contextlib
import os

from prometheus_client import REGISTRY

from oxherd_api.conditions import SIDECAR
from oxherd_backends.helpers import viewing
from oxherd_operator import process
from oxherd_operator.manifests.scheduler_pod import SIDECAR_PROBE_PORT
from oxherd_operator.server_context import ServerContext
from oxherd_operator.sidecar import viewer
from oxherd_operator.sidecar.metrics import SidecarMetrics
from oxherd_operator.sidecar.reporter import Reporter


async def main(ready: asyncio.Event) -> None:
    async with ServerContext.of_this_pod(SIDECAR) as context:
        reporter = Reporter(context)
        REGISTRY.register(SidecarMetrics(context.key.name, reporter, context.leads))
        async with viewer.serving() if os.environ.get(viewing.VARIABLE) else contextlib.nullcontext():
            await context.run(reporter.dependents, reporter.run, ready)


process.run(main, SIDECAR_PROBE_PORT)
