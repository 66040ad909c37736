"""Reads by the command, with `--url` and with `--server`, of the same jobs."""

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
from tests.support.servers.redis import RedisServer
from tests.support.workers import OXHERD

READS = ("counts emails", "show emails 1", "jobs emails", "jobs emails --limit 1000 -o json", "queues")
RUNS_IN_A_ROUND = 5


def timed(*words):
    began = time.perf_counter()
    output = run(OXHERD, *words)
    return time.perf_counter() - began, output


def administration(_, options):
    """`--url` reads the same jobs from a Redis on loopback, which is its best case."""
    with namespace_of_its_own() as (_, namespace), RedisServer() as local:
        namespace.apply(queue_server())
        all_ready(namespace)
        path = f"{tool('kubectl').parent}:{os.environ['PATH']}"
        os.environ.update(PATH=path, KUBECONFIG=str(KUBECONFIG))
        for client in (connect_sync(local.url), connect_sync(server="jobs", namespace=namespace.name)):
            with client:
                client.add_bulk("emails", [NewJob(data={"text": "x" * 1000})] * 1000)
        rows = [compare(read, local.url, namespace.name, options.rounds) for read in READS]
    show("Median seconds for a read", ["Command", "--url", "--server", "Ratio"], rows)


def compare(read, url, namespace, rounds):
    progress(read)
    direct, served = [], []
    for _ in range(rounds * RUNS_IN_A_ROUND):
        seconds, expected = timed(*read.split(), f"--url={url}")
        direct.append(seconds)
        seconds, output = timed(*read.split(), "--server=jobs", f"--namespace={namespace}")
        served.append(seconds)
        assert len(output.splitlines()) == len(expected.splitlines())
    by_url, by_server = statistics.median(direct), statistics.median(served)
    return [read, f"{by_url:.2f}", f"{by_server:.2f}", f"{by_server / by_url:.2f}"]
