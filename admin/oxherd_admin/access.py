"""How a caller proves its level to a scheduler pod, with no stored credential.

A token in a Secret cannot serve: the operator may read no Secret, so it cannot grant a Role that does.
Instead, each level that changes jobs has an empty Lease. The caller makes a random key, writes the key's
fingerprint into an annotation of that Lease, and shows the key to the pod. Kubernetes' own authorization of
that write thus decides who has the level, and its audit log says who it was.
"""

import hashlib

from oxherd_admin.calls import Level
from oxherd_api.names import GROUP, child_name

PORT = 9753
PROVEN_LEVELS = (Level.ADMIN, Level.MEND)
KEY_ANNOTATION = f"key.{GROUP}/"
"""It is followed by a fingerprint."""


def fingerprint(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:48]  # the name of an annotation has at most 63 characters


def caller_name(key: bytes) -> str:
    """It stands in the pod's log, and as the field manager of the write in the API's audit log."""
    return f"oxherd-{fingerprint(key)[:12]}"


def key_lease(server: str, level: Level) -> str:
    return child_name(server, f"{level.name.lower()}-keys")


def role(server: str, level: Level) -> str:
    return child_name(server, "support" if level is Level.READ else "mend")


def rights_for(server: str, level: Level) -> str:
    if level is Level.ADMIN:
        return (
            f"the rights to forward a port to its scheduler pod and to patch Lease {key_lease(server, level)}"
        )
    return f"the Role {role(server, level)}"
