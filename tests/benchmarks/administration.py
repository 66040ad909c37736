"""Reads by the command, with `--url` and with `--server`, from the same Redis."""

import base64
import os
import statistics
import time

from hack.cluster.kubectl import KUBECONFIG
from hack.commands import run
from hack.tools import tool
from oxherd import NewJob, connect_sync
from tests.benchmarks.cluster import namespace_of_its_own
from tests.benchmarks.harness import progress, show
from tests.support.cluster.resources import all_ready
from tests.support.manifests import queue_server
from tests.support.workers import OXHERD

READS = ("counts emails", "show emails 1", "jobs emails", "jobs emails --limit 1000 -o json", "queues")
RUNS_IN_A_ROUND = 5


def timed(words, environment):
    began = time.perf_counter()
    output = run(OXHERD, *words, env=environment)
    return time.perf_counter() - began, output


def administration(_, options):
    """`--url` uses a forwarded port that is already open, so only `--server` pays for starting kubectl."""
    with namespace_of_its_own() as (_, namespace):
        namespace.apply(queue_server())
        all_ready(namespace)
        password = base64.b64decode(namespace.get("secret", "jobs-redis")["data"]["password"]).decode()
        with namespace.port_forward("pod/jobs-redis-0", 6379) as port:
            url = f"redis://:{password}@127.0.0.1:{port}"
            with connect_sync(url) as client:
                client.add_bulk("emails", [NewJob(data={"text": "x" * 1000})] * 1000)
            path = f"{tool('kubectl').parent}:{os.environ['PATH']}"
            environment = os.environ | {"PATH": path, "KUBECONFIG": str(KUBECONFIG), "OXHERD_URL": url}
            rows = [compare(read, namespace.name, environment, options.rounds) for read in READS]
    show("Median seconds for a read", ["Command", "--url", "--server", "Ratio"], rows)


def compare(read, namespace, environment, rounds):
    progress(read)
    direct, served = [], []
    for _ in range(rounds * RUNS_IN_A_ROUND):
        seconds, expected = timed(read.split(), environment)
        direct.append(seconds)
        seconds, output = timed([*read.split(), "--server=jobs", f"--namespace={namespace}"], environment)
        served.append(seconds)
        assert output == expected
    by_url, by_server = statistics.median(direct), statistics.median(served)
    return [read, f"{by_url:.2f}", f"{by_server:.2f}", f"{by_server / by_url:.2f}"]
