"""Names, labels and ownership of children.

A resource's name may have 253 characters and dots; a label, a Service and a StatefulSet allow less.
A name that does not fit is shortened and given a hash, so that two names never give the same result.
"""

import hashlib
import json
import re
from typing import Any

from oxherd_api.kinds import DISRUPTION_BUDGET, Json, Key, Kind
from oxherd_api.queue_server import QueueServer
from oxherd_api.resource import GROUP, AnyResource
from oxherd_api.worker import Worker

MANAGED_BY = {"app.kubernetes.io/managed-by": "oxherd"}
COMPONENT = "app.kubernetes.io/component"
OWNER_LABELS = {Worker.KIND: f"{GROUP}/worker", QueueServer.KIND: f"{GROUP}/queue-server"}
REVISION = f"{GROUP}/revision"
"""An annotation: the digest of a child, or of a pod template, as it was built."""

_LONGEST_LABEL = 63
_LONGEST_HOST = 52  # a StatefulSet's pods get a label with its name and eleven more characters


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _shortened(name: str, length: int) -> str:
    stem = name.replace(".", "-")[: length - 9].rstrip("-")
    return f"{stem}-{digest(name)[:8]}"


def label_value(name: str) -> str:
    return name if len(name) <= _LONGEST_LABEL else _shortened(name, _LONGEST_LABEL)


def child_name(owner: str, suffix: str) -> str:
    room = 253 - len(suffix) - 1
    return f"{owner if len(owner) <= room else _shortened(owner, room)}-{suffix}"


def host_name(owner: str, suffix: str) -> str:
    """A child's name that also has to be a host name."""
    room = _LONGEST_HOST - len(suffix) - 1
    if len(owner) > room or not re.fullmatch("[a-z][-a-z0-9]*", owner):
        owner = _shortened(owner if owner[0].isalpha() else f"x{owner}", room)
    return f"{owner}-{suffix}"


def selector(owner: AnyResource, component: str) -> dict[str, str]:
    return {OWNER_LABELS[owner.KIND]: label_value(owner.name), COMPONENT: component}


def selector_text(labels: dict[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in labels.items())


def child(owner: AnyResource, kind: Kind, name: str, component: str, **fields: Any) -> Json:
    # The digest leaves out the numbers of pods, so that scaling does not change the revision.
    counts = {"replicas": None} | ({"minAvailable": None} if kind == DISRUPTION_BUDGET else {})
    unscaled = fields | {"spec": fields["spec"] | counts} if "spec" in fields else fields
    metadata = {
        "labels": MANAGED_BY | selector(owner, component),
        "annotations": {REVISION: digest(unscaled)},
        "ownerReferences": [owner.reference | {"controller": True}],
    }
    return kind.body(Key(owner.metadata.namespace, name), metadata=metadata, **fields)


def revision(body: Json) -> str | None:
    found: str | None = body["metadata"].get("annotations", {}).get(REVISION)
    return found
