"""A team's Celery Deployments, scaled by Oxherd and rolled at random moments. No task may be lost.

Celery has its defaults, so a task is acked as it starts and dies with its pod. It is process 1 of its
container, so it ignores a SIGTERM that comes while it starts.
"""

import contextlib
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from celery import Celery

from hack.commands import say
from hack.waiting import wait_until
from tests.soak import ledger
from tests.support.celery.image import celery_deployment, celery_image
from tests.support.cluster.brokers import start_rabbitmq
from tests.support.cluster.resources import all_ready, start_redis, status
from tests.support.manifests import queue_server, secret, worker

LONGEST_TASK, GRACE, COOLDOWN = 180, 210, 10
BROKERS = {
    "redis": ("redis://:ledger@{}/1", 6379),
    "rabbitmq": ("pyamqp://jobs:secret@{}//", 5672),
}


class Lane:
    """One broker, with its QueueServer, its Worker and its Deployment."""

    def __init__(self, namespace, name, seed):
        self.namespace, self.name, self.chance = namespace, name, random.Random(f"{name} {seed}")
        self.added, self.long_tasks, self.rollouts, self.app = [], 0, 0, None

    def manifests(self, image):
        url, port = BROKERS[self.name]
        values = {
            "CELERY_BROKER_URL": url.format(f"{self.name}:{port}"),
            "LEDGER_URL": "redis://:ledger@redis",
        }
        container = {"args": ["worker", "--concurrency=2"], "envFrom": [{"secretRef": {"name": self.name}}]}
        connection = {"urlFrom": {"name": self.name, "key": "CELERY_BROKER_URL"}}
        spec = {"queue": "celery", "concurrency": 2, "scaleTargetRef": {"name": f"on-{self.name}-worker"}}
        policy = {"maxReplicas": 4, "cooldown": f"{COOLDOWN}s"}
        return [
            secret(self.name, **values),
            celery_deployment(image, f"on-{self.name}", GRACE, **container),
            queue_server(self.name, backend="celery", connection=connection),
            worker(self.name, self.name, handler=None, autoscaling=policy, **spec),
        ]

    def add(self, *lengths):
        for seconds in lengths:
            self.added.append(self.app.send_task("shop.work", [self.name, seconds]).id)
            self.long_tasks += seconds >= 60

    def any_length(self):
        return self.chance.choice([1, 2, 5, 10, 20, self.chance.uniform(30, LONGEST_TASK), LONGEST_TASK])

    def roll(self):
        self.rollouts += 1
        self.namespace("rollout", "restart", f"deployment/on-{self.name}-worker")

    def scaling(self):
        return status(self.namespace, f"worker/{self.name}")["scaling"]

    def pods(self):
        return {pod["metadata"]["name"] for pod in self.namespace.get("pods", selector=f"app=on-{self.name}")}

    def burst_and_roll(self):
        self.add(*(self.any_length() for _ in range(self.chance.randrange(1, 8))))
        time.sleep(self.chance.uniform(0, 20))
        self.roll()

    def trickle(self):
        """Tasks arrive while the pods of a burst are being scaled away."""
        self.add(*[3] * 8)
        for _ in range(6):
            time.sleep(self.chance.uniform(0, COOLDOWN + 5))
            self.add(self.any_length())

    def roll_as_the_cooldown_ends(self):
        self.add(*[1] * 8)
        with contextlib.suppress(AssertionError):  # long tasks may need every pod
            wait_until(lambda: self.scaling()["reason"] == "Cooldown", timeout=30)
        time.sleep(self.chance.uniform(COOLDOWN - 4, COOLDOWN))
        self.roll()
        self.keep_adding()

    def roll_while_pods_start(self):
        before = self.pods()
        self.add(*[5] * 8)
        self.roll()
        with contextlib.suppress(AssertionError):
            wait_until(lambda: self.pods() - before, timeout=10)
        time.sleep(self.chance.uniform(1, 2.5))
        self.roll()
        self.keep_adding()

    def keep_adding(self):
        """A pod that has missed its SIGTERM would take one of these too late to finish it."""
        time.sleep(GRACE - LONGEST_TASK)
        self.add(LONGEST_TASK, LONGEST_TASK)

    def run(self, seconds):
        url, port = BROKERS[self.name]
        scenes = [
            self.burst_and_roll,
            self.trickle,
            self.roll_as_the_cooldown_ends,
            self.roll_while_pods_start,
        ]
        with self.namespace.port_forward(f"service/{self.name}", port) as local:
            self.app = Celery(broker=url.format(f"127.0.0.1:{local}"), set_as_current=False)
            self.app.conf.broker_transport_options = {"confirm_publish": True}
            self.app.conf.broker_heartbeat = 0
            ends_at = time.monotonic() + seconds
            while time.monotonic() < ends_at:
                scene = self.chance.choice(scenes)
                say(f"{time.strftime('%T')} {self.name}: {scene.__name__}")
                scene()
                time.sleep(self.chance.uniform(0, 40))
            self.app.close()
        # The audit names what has not ended.
        with contextlib.suppress(AssertionError):
            wait_until(
                lambda: not self.audit().lost and not self.pods(), timeout=5 * LONGEST_TASK, interval=5
            )

    def audit(self):
        return ledger.audit(self.added, list(ledger.read_entries(self.namespace, self.name)), [])

    def figures(self):
        events = Counter(each["reason"] for each in self.namespace.events(self.name))
        return {
            "Lane": self.name,
            "Tasks of a minute or more": self.long_tasks,
            "Rollouts": self.rollouts,
            "Scale-downs": events["ScaledDown"],
            "Missed SIGTERM": events["TerminatingPodConsumes"],
            "Pods left": len(self.pods()),
        }


class CelerySoak:
    def __init__(self, cluster, namespace, seed):
        self.cluster, self.namespace = cluster, namespace
        self.lanes = [Lane(namespace, name, seed) for name in BROKERS]

    def run(self, seconds):
        image = celery_image(self.cluster)
        start_redis(self.cluster, self.namespace, "ledger")
        start_rabbitmq(self.cluster, self.namespace)
        self.namespace.apply(*(each for lane in self.lanes for each in lane.manifests(image)))
        all_ready(self.namespace)
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda lane: lane.run(seconds), self.lanes))
        return [lane.figures() for lane in self.lanes], {lane.name: lane.audit() for lane in self.lanes}
