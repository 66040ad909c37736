"""The names and labels by which the command finds what the operator has made.

This module imports no pydantic, so that the command can use it and still start quickly.

A resource's name may have 253 characters and dots; a label, a Service and a StatefulSet allow less.
A name that does not fit is shortened and given a hash, so that two names never give the same result.
"""

import hashlib
import json
import re
from typing import Any

from oxherd_api.kinds import Kind

GROUP = "oxherd.dev"
VERSION = "v1alpha1"
QUEUE_SERVER = Kind(f"{GROUP}/{VERSION}", "QueueServer")
WORKER = Kind(f"{GROUP}/{VERSION}", "Worker")
JOB_SCHEDULER = Kind(f"{GROUP}/{VERSION}", "JobScheduler")

MANAGED_BY = {"app.kubernetes.io/managed-by": "oxherd"}
OWNER_LABELS = {WORKER: f"{GROUP}/worker", QUEUE_SERVER: f"{GROUP}/queue-server"}
COMPONENT_LABEL = "app.kubernetes.io/component"
SCHEDULER_COMPONENT = "scheduler"
JOB_COMPONENT = "job"

WORKER_CONTAINER = "worker"
SCHEDULER_CONTAINER = "scheduler"
SIDECAR_CONTAINER = "status-sidecar"

LONGEST_NAME = 253
LONGEST_LABEL = 63
NAME_PATTERN = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"
_LONGEST_HOST = 52  # a StatefulSet's pods get a label with its name and eleven more characters


def is_object_name(name: str) -> bool:
    return len(name) <= LONGEST_NAME and re.fullmatch(NAME_PATTERN, name) is not None


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _shortened(name: str, length: int) -> str:
    stem = name.replace(".", "-")[: length - 9].rstrip("-")
    return f"{stem}-{digest(name)[:8]}"


def label_value(name: str) -> str:
    return name if len(name) <= LONGEST_LABEL else _shortened(name, LONGEST_LABEL)


def child_name(owner: str, suffix: str) -> str:
    room = LONGEST_NAME - len(suffix) - 1
    return f"{owner if len(owner) <= room else _shortened(owner, room)}-{suffix}"


def host_name(owner: str, suffix: str) -> str:
    """A child's name that also has to be a host name."""
    room = _LONGEST_HOST - len(suffix) - 1
    if len(owner) > room or not re.fullmatch("[a-z][-a-z0-9]*", owner):
        owner = _shortened(owner if owner[0].isalpha() else f"x{owner}", room)
    return f"{owner}-{suffix}"


def selector_text(labels: dict[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in labels.items())
