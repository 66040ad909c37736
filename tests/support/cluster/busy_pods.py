"""Keeping a Worker's pods busy, finding them and evicting them."""

import json

from tests.support.cluster.resources import status
from tests.support.cluster.waiting import wait_until

HOLDER = """
import os, time

def handle(job):
    while job.data.get("hold") and not os.path.exists("/tmp/release"):
        time.sleep(0.1)
"""


def busy_pods(namespace, name="mailer"):
    return {pod["name"] for pod in status(namespace, f"worker/{name}").get("busyPods", [])}


def held_by(namespace, count, name="mailer"):
    return wait_until(lambda: len(pods := busy_pods(namespace, name)) == count and sorted(pods))


def evict(namespace, pod):
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{namespace.name}/pods/{pod}/eviction"
    return namespace("create", "--raw", path, "--filename=-", stdin=json.dumps(body))
