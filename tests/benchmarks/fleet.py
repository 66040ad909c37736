"""Thousands of sleeping Workers, beside bare Deployments and beside the last release."""

import contextlib
import http.client
import json
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from hack.cluster.launcher import RELEASE, Cluster
from hack.waiting import wait_until
from tests.benchmarks.cluster import api_writes, apply_list, namespace_of_its_own, writes_come_to_rest
from tests.benchmarks.harness import progress, show
from tests.benchmarks.pod_usage import cpu_seconds, megabytes, operator_megabytes
from tests.benchmarks.waking import GATED, sleeper, wake_times
from tests.support.cluster.api import api_proxy, direct_api
from tests.support.cluster.faults import signal_pod
from tests.support.cluster.release import LAST_RELEASE, released_checkout
from tests.support.cluster.resources import all_ready, leader, node_on, start_redis
from tests.support.manifests import code, queue_server, secret

IDLE_SECONDS, FOREIGN, AT_ONCE = 50, 1000, 200
OUR_KINDS = "queueservers|workers|jobschedulers|statefulsets"


@dataclass
class Growth:
    seconds: float
    """Until all are Ready, and their Deployments have ReplicaSets."""
    cpu: Counter
    writes: int


def create(namespace, manifests):
    with direct_api(namespace) as request, ThreadPoolExecutor(4) as threads:
        began = time.time()
        list(threads.map(lambda manifest: request("POST", manifest), manifests))
    return began


def column(namespace, kind, path):
    return namespace(
        "get", kind, "--output", f'jsonpath={{range .items[*]}}{path}{{"\\n"}}{{end}}'
    ).splitlines()


def newest(stamps):
    """By the objects' own times, which are in whole seconds: polling thousands of them would slow them."""
    return datetime.fromisoformat(max(stamps)).timestamp() + 0.5


class Fleet:
    def __init__(self, cluster, namespace, servers):
        self.cluster, self.namespace, self.servers = cluster, namespace, servers
        start_redis(cluster, namespace, "secret")
        connection = {"urlFrom": {"name": "address", "key": "url"}}
        manifests = [queue_server(f"s{n}", connection=connection) for n in range(servers)]
        namespace.apply(secret("address", url="redis://:secret@redis"), code(), *manifests)
        namespace.apply(sleeper("gated", server="s0", template=GATED))
        all_ready(namespace)

    def cpu(self):
        system, used = self.cluster.system, Counter()
        for pod in system.get("pods"):  # the standby watches too
            used["controller"] += cpu_seconds(system, pod["metadata"]["name"], "controller")
        for n in range(self.servers):
            for process in ("scheduler", "sidecar"):
                used[process] += cpu_seconds(self.namespace, f"deployment/s{n}-scheduler", process)
        return used

    def writes(self):
        return api_writes(self.cluster, "workers|queueservers|deployments|replicasets|events")

    def grow(self, count):
        progress(f"{count:,} Workers over {self.servers} QueueServers")
        manifests = [sleeper(f"w{n}", server=f"s{n % self.servers}", template=GATED) for n in range(count)]
        cpu, writes = self.cpu(), self.writes()
        began = create(self.namespace, manifests)
        ready = '.status.conditions[?(@.type=="Ready")]'

        def last_ready():
            writes_come_to_rest(self.cluster, seconds=6)
            rows = column(self.namespace, "workers", f"{{{ready}.status}} {{{ready}.lastTransitionTime}}")
            return all(row.startswith("True") for row in rows) and [row.split()[1] for row in rows]

        stamps = wait_until(last_ready, timeout=1200)
        cpu, writes = self.cpu() - cpu, self.writes() - writes
        stamps += column(self.namespace, "replicasets", "{.metadata.creationTimestamp}")
        return Growth(newest(stamps) - began, cpu, writes)

    def waking_ms(self):
        with node_on(self.namespace, "redis", "secret") as node:
            return median(wake_times(self.namespace, node, "gated", 10))

    def seconds_to_scale(self, names):
        """What Kubernetes alone takes to accept one write of replicas for each of these Deployments."""
        path, body = f"/apis/apps/v1/namespaces/{self.namespace.name}/deployments", '{"spec":{"replicas":1}}'

        def scale(name):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request(
                    "PATCH", f"{path}/{name}", body, {"Content-Type": "application/merge-patch+json"}
                )
                assert connection.getresponse().status == 200

        writes_come_to_rest(self.cluster, seconds=3)
        with api_proxy(self.namespace) as port, ThreadPoolExecutor(8) as threads:
            began = time.time()
            list(threads.map(scale, names))
            return time.time() - began

    def seconds_to_wake(self, names):
        command = [*self.namespace.command, "get", "--raw"]
        path = f"/apis/apps/v1/namespaces/{self.namespace.name}/deployments"
        version = json.loads(self.namespace("get", "--raw", f"{path}?limit=1"))["metadata"]["resourceVersion"]
        command.append(f"{path}?watch=1&timeoutSeconds=120&resourceVersion={version}")
        asleep = {f"{name}-worker" for name in names}
        with (
            node_on(self.namespace, "redis", "secret") as node,
            subprocess.Popen(command, stdout=subprocess.PIPE) as watch,
        ):
            node.run("await Promise.all(names.map(name => queue(name).waitUntilReady()))", names=names)
            writes_come_to_rest(self.cluster, seconds=3)
            began = time.time()
            node.run("await Promise.all(names.map(name => queue(name).add('job', {})))", names=names)
            while asleep:
                deployment = json.loads(watch.stdout.readline())["object"]
                if deployment["spec"]["replicas"]:
                    asleep.discard(deployment["metadata"]["name"])
            seconds = time.time() - began
            watch.kill()
        return seconds


@contextlib.contextmanager
def fleet_of(servers, commit=None):
    """On a new cluster, since Kubernetes takes longer to delete thousands of objects than to start."""
    Cluster().remove()
    with namespace_of_its_own(removed=False) as (cluster, namespace):
        if commit:
            images = cluster.build_images(checkout := released_checkout(commit))
            cluster.helm("uninstall", RELEASE, "--wait")
            cluster.install_chart(checkout=checkout, images=images)
        try:
            yield Fleet(cluster, namespace, servers)
        finally:
            cluster.remove()


def create_bare(namespace, count):
    """Deployments like a sleeping Worker's. Returns the time of the first request."""
    progress(f"{count:,} bare Deployments")
    spec = namespace.get("deployment", "gated-worker")["spec"]

    def deployment(name):
        labels = {"bare": name}
        template = spec["template"] | {"metadata": {"labels": labels}}
        own = spec | {"selector": {"matchLabels": labels}, "template": template}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": own}

    return create(namespace, [deployment(f"bare-{n}") for n in range(count)])


def takeover_seconds(cluster, signal):
    cluster.system("rollout", "status", "deployment/oxherd")
    pod, before = leader(cluster), cluster.system.get("lease", "oxherd")["spec"]["holderIdentity"]
    began = time.time()
    signal_pod(cluster, pod, signal)
    wait_until(lambda: cluster.system.get("lease", "oxherd")["spec"]["holderIdentity"] not in ("", before))
    return time.time() - began


def row(title, growth, bare):
    cpu = growth.cpu
    each = " + ".join(f"{cpu[name]:.1f}" for name in ("controller", "scheduler", "sidecar"))
    cells = [
        title,
        f"{growth.seconds:.0f}",
        f"{growth.seconds / bare:.2f}",
        f"{cpu.total():.1f} = {each}",
        growth.writes,
    ]
    progress(cells)
    return cells


def at_rest(fleet):
    cluster, namespace = fleet.cluster, fleet.namespace
    writes_come_to_rest(cluster)
    before = api_writes(cluster)
    time.sleep(IDLE_SECONDS)
    scheduler = megabytes(namespace, "deployment/s0-scheduler", "scheduler", "Pss")
    status = len(json.dumps(namespace.get("queueserver", "s0")["status"]))
    return [
        [f"API writes in {IDLE_SECONDS} s at rest", api_writes(cluster) - before],
        ["Memory", f"operator {operator_megabytes(cluster):.0f} MB, a scheduler pod {scheduler:.0f} MB"],
        ["A QueueServer's status", f"{status / 1000:.0f} kB"],
    ]


def through_takeovers(fleet):
    cluster = fleet.cluster
    apply_list(fleet.namespace, [code("x" * 20_000, f"foreign-{n}") for n in range(FOREIGN)])
    memory, before = operator_megabytes(cluster), api_writes(cluster, OUR_KINDS)
    stopped = takeover_seconds(cluster, "TERM")
    time.sleep(10)
    killed = takeover_seconds(cluster, "KILL")
    time.sleep(15)
    return [
        ["Operator beside 20 MB of others' ConfigMaps", f"{memory:.0f} MB"],
        ["Takeover", f"{stopped:.1f} s after a clean stop, {killed:.1f} s after a kill"],
        ["API writes in both", api_writes(cluster, OUR_KINDS) - before],
    ]


def fleet(kind, options):
    with fleet_of(1) as bare_fleet:
        began = create_bare(bare_fleet.namespace, 1000)
        writes_come_to_rest(bare_fleet.cluster, seconds=6)
        stamps = column(bare_fleet.namespace, "replicasets", "{.metadata.creationTimestamp}")
        assert len(stamps) > 1000
        bare = newest(stamps) - began
    rows = [["1,000 bare Deployments", f"{bare:.0f}", "1", "", ""]]
    progress(rows[0])
    for title, count, commit in (
        ("1,000", 1000, None),
        ("1,000, the release", 1000, LAST_RELEASE),
        ("100", 100, None),
    ):
        with fleet_of(1, commit) as one:
            rows.append(row(f"{title} on one server", one.grow(count), bare))
    with fleet_of(10) as ten:
        rows.append(row("1,000 over ten", ten.grow(1000), bare))
        others = at_rest(ten) + through_takeovers(ten)
    header = ["Workers", "Seconds", "to bare", "CPU seconds: operator + scheduler + sidecar", "API writes"]
    show("Until all are Ready and have ReplicaSets", header, rows)
    show("1,000 Workers over ten QueueServers", ["", "Measured"], others)


def against_a_commit(kind, options):
    """The checkout and `--commit`, each on a new cluster."""
    rows = []
    for commit in (None, options.commit):
        with fleet_of(1, commit) as one:
            growth = one.grow(1000)
            waking = one.seconds_to_wake([f"w{n}" for n in range(AT_ONCE)])
        figures = (growth.seconds, growth.cpu["controller"], growth.cpu.total(), growth.writes / 1000, waking)
        rows.append([commit or "The checkout", *(f"{each:.2f}" for each in figures)])
        progress(rows[-1])
    header = ["", "Seconds to create", "Operator's CPU seconds", "All our CPU seconds", "API writes for each"]
    show("1,000 Workers on one QueueServer", [*header, f"Seconds to wake {AT_ONCE}"], rows)


def large_fleet(kind, options):
    with fleet_of(5) as large:
        alone = large.waking_ms()
        growth = large.grow(10_000)
        progress(growth)
        rows = [
            ["All Ready", f"{growth.seconds:.0f} s, with {growth.cpu.total():.0f} s of our CPU"],
            *at_rest(large),
        ]
        rows.append(
            ["Waking one, median", f"{large.waking_ms():.0f} ms, against {alone:.0f} ms for a lone Worker"]
        )
        progress(rows)
        together = large.seconds_to_wake([f"w{n}" for n in range(AT_ONCE)])
        create_bare(large.namespace, AT_ONCE)
        bare = large.seconds_to_scale([f"bare-{n}" for n in range(AT_ONCE)])
        rows.append(
            [f"Waking {AT_ONCE} at once", f"{together:.1f} s; scaling as many bare Deployments, {bare:.1f} s"]
        )
    show("10,000 Workers, 2,000 on each QueueServer", ["", "Measured"], rows)
