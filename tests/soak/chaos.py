"""Numbered jobs and a schedule on Redis and on PostgreSQL at once, under a seeded order of faults."""

import json
import random
import time

from tests.soak import ledger
from tests.support.cluster.faults import cut_off, signal_pod
from tests.support.cluster.resources import POSTGRES, all_ready, leader, start_postgres, start_redis, status
from tests.support.commands import say
from tests.support.manifests import code, job_scheduler, queue_server, worker
from tests.support.waiting import wait_until

BACKENDS = {"redis": {}, "postgres": POSTGRES}
CUT_SECONDS = 8  # longer than the clients' patience


class Soak:
    """Each backend's QueueServer, Worker, JobScheduler and queue are all called `on-<backend>`."""

    def __init__(self, cluster, namespace, seed):
        self.cluster, self.namespace, self.chance = cluster, namespace, random.Random(seed)
        self.added = {name: [] for name in BACKENDS}
        self.hard_faults = []

    def start(self):
        start_redis(self.cluster, self.namespace, "ledger")
        start_postgres(self.cluster, self.namespace)
        self.namespace.apply(code(ledger.HANDLER))
        for backend, spec in BACKENDS.items():
            name = f"on-{backend}"
            self.namespace.apply(
                queue_server(name, **spec),
                worker(name, server=name, queue=name, concurrency=5, replicas=2),
                job_scheduler(name, server=name, queue=name, pattern="* * * * * *"),
            )
        all_ready(self.namespace)
        return self

    def oxherd(self, backend, *arguments, stdin=""):
        target = f"deployment/on-{backend}-scheduler"

        def attempt():
            return self.namespace.exec(target, "oxherd", *arguments, container="scheduler", stdin=stdin)

        return wait_until(attempt, timeout=120, interval=1)

    def add(self, count):
        """Their ids make it safe to try again. Their priority puts them behind the schedule's jobs."""
        for backend, added in self.added.items():
            ids = [f"job-{n}" for n in range(len(added), len(added) + count)]
            lines = "".join(json.dumps({"options": {"jobId": each, "priority": 1}}) + "\n" for each in ids)
            self.oxherd(backend, "add", f"on-{backend}", "--file=-", stdin=lines)
            added += ids

    def pods(self, selector):
        return [pod for pod in self.namespace.get("pods", selector=selector) if pod["status"].get("podIP")]

    def backend_pods(self):
        return self.pods("app.kubernetes.io/component=redis") + self.pods("app=postgres")

    def _kill(self, pods):
        for pod in pods:
            signal_pod(self.cluster, pod, "KILL")

    def kill_workers(self):
        self._kill([self.chance.choice(self.pods(f"oxherd.dev/worker=on-{name}")) for name in BACKENDS])

    def kill_schedulers(self):
        self._kill(self.pods("app.kubernetes.io/component=scheduler"))

    def kill_operator(self):
        self._kill([leader(self.cluster)])

    def kill_backends(self):
        self._kill(self.backend_pods())

    def cut_network(self):
        with cut_off(self.cluster, *self.backend_pods()):
            time.sleep(CUT_SECONDS)

    def roll_workers(self):
        self.namespace.apply(code(f"{ledger.HANDLER}# {self.chance.random()}"))

    def rescale_workers(self):
        self.namespace("scale", "workers", "--all", f"--replicas={self.chance.choice([1, 3])}")

    def run(self, jobs, rounds, pause):
        """Each round has every fault once, with jobs added just before each."""
        hard = [self.kill_workers, self.kill_backends, self.cut_network]
        faults = [*hard, self.kill_schedulers, self.kill_operator, self.roll_workers, self.rescale_workers]
        plan = [fault for _ in range(rounds) for fault in self.chance.sample(faults, len(faults))]
        for n, fault in enumerate(plan, 1):
            self.add(jobs * n // len(plan) - jobs * (n - 1) // len(plan))
            say(f"{time.strftime('%T')} {n}/{len(plan)} {fault.__name__}")
            since = time.time()
            fault()
            if fault in hard:
                self.hard_faults.append((since, time.time()))
            time.sleep(pause)

    def finish(self, timeout):
        """Wait until the queues hold nothing but the schedule's next job, and audit each."""

        def is_drained(backend):
            counts = json.loads(self.oxherd(backend, "counts", f"on-{backend}", "--output=json"))
            return counts["waiting"] == counts["active"] == 0

        def runs(backend):
            return status(self.namespace, f"jobscheduler/on-{backend}").get("runs", 0)

        before = {backend: runs(backend) for backend in BACKENDS}
        for backend in BACKENDS:
            wait_until(lambda backend=backend: is_drained(backend), timeout=timeout, interval=2)
            wait_until(lambda backend=backend: runs(backend) > before[backend])
        all_ready(self.namespace)
        return {
            backend: ledger.audit(
                added, ledger.read_entries(self.namespace, f"on-{backend}"), self.hard_faults
            )
            for backend, added in self.added.items()
        }
