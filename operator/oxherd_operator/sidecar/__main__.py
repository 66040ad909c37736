"""`python -m oxherd_operator.sidecar`"""

import asyncio

from prometheus_client import REGISTRY

from oxherd_operator import process
from oxherd_operator.api.conditions import SIDECAR
from oxherd_operator.manifests.scheduler_pod import SIDECAR_PROBE_PORT
from oxherd_operator.scope import Scope
from oxherd_operator.sidecar.metrics import SidecarMetrics
from oxherd_operator.sidecar.reporter import Reporter


async def main(ready: asyncio.Event) -> None:
    async with Scope.of_this_pod(SIDECAR) as scope:
        reporter = Reporter(scope)
        REGISTRY.register(SidecarMetrics(scope.key.name, reporter))
        await scope.run(reporter.dependents, reporter.run, ready)


process.run(main, SIDECAR_PROBE_PORT)
