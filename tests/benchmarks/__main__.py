"""python -m tests.benchmarks [NAME...]: Oxherd beside its peers, in one run. Use a quiet machine."""

import argparse
import asyncio
import inspect
import os

from tests.benchmarks import (
    adds,
    administration,
    brokers,
    celery,
    fleet,
    frameworks,
    handlers,
    harness,
    job_pods,
    latency,
    old_snapshot,
    recipes,
    servicebus,
    steps,
    targets,
    throughput,
    waking,
)
from tests.support.cluster.release import LAST_RELEASE

BENCHMARKS = {
    "throughput": throughput.throughput,
    "realistic": throughput.realistic,
    "adds": adds.adds,
    "latency": latency.latency,
    "idle": latency.idle,
    "backlog": throughput.backlog,
    "old-snapshot": old_snapshot.old_snapshot,
    "handlers": handlers.handlers,
    "groups": handlers.groups,
    "steps": steps.steps,
    "listing": steps.listing,
    "administration": administration.administration,
    "brokers": brokers.brokers,
    "servicebus": servicebus.servicebus,
    "waking": waking.waking,
    "fleet": fleet.fleet,
    "fleet-against": fleet.against_a_commit,
    "large-fleet": fleet.large_fleet,
    "targets": targets.targets,
    "job-pods": job_pods.job_pods,
    "recipes": recipes.recipes,
    "celery": celery.celery,
    "frameworks": frameworks.frameworks,
    "framework-waking": frameworks.framework_waking,
}
RUN_ONCE = {
    "administration",
    "old-snapshot",
    "job-pods",
    "handlers",
    "brokers",
    "servicebus",
    "fleet",
    "fleet-against",
    "large-fleet",
    "targets",
    "celery",
    "frameworks",
    "framework-waking",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; default: all")
    parser.add_argument("--backend", nargs="+", choices=harness.SERVERS, default=list(harness.SERVERS))
    parser.add_argument("--broker", nargs="+", choices=brokers.THOUSANDS, default=list(brokers.THOUSANDS))
    parser.add_argument("--framework", nargs="+", choices=frameworks.NAMES, default=frameworks.NAMES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--concurrency", type=int, nargs="+", default=[1, 10, 100])
    parser.add_argument("--without", nargs="+", choices=[harness.PACKAGE, *harness.PYTHON_QUEUES], default=[])
    parser.add_argument("--size", type=int, default=50_000, help="of `steps`, which also tries a tenth")
    parser.add_argument("--case", default="", help="a pattern for the rows of `steps`")
    parser.add_argument("--commit", default=LAST_RELEASE, help="what `fleet-against` compares with")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.2f} at the start")
    for name in options.names or BENCHMARKS:
        for kind in ["redis"] if name in RUN_ONCE else options.backend:
            if inspect.iscoroutine(running := BENCHMARKS[name](kind, options)):
                asyncio.run(running)


main()
