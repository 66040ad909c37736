"""Labels, revisions and ownership of children."""

from typing import Any

from oxherd_api.kinds import DISRUPTION_BUDGET, Json, Key, Kind
from oxherd_api.names import COMPONENT_LABEL, GROUP, MANAGED_BY, OWNER_LABELS, digest, label_value
from oxherd_api.resource import AnyResource

REVISION = f"{GROUP}/revision"
"""An annotation: the digest of a child, or of a pod template, as it was built."""


def selector(owner: AnyResource, component: str) -> dict[str, str]:
    return {OWNER_LABELS[owner.KIND]: label_value(owner.name), COMPONENT_LABEL: component}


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
