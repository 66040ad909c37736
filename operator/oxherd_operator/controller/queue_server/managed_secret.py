"""The managed Redis's Secret, kept in place by an operator that may only create Secrets.

Every other verb would return a Secret's content. So the Secret owns a marker, a ConfigMap that the
operator can watch. When the Secret is deleted, garbage collection takes the marker, and a new Secret
is made. It has a new password, and its UID in the pod templates restarts Redis with that.

The reply to the creation can be lost, or the operator can end before it reads it. So the QueueServer
gets an annotation first, which says that the Secret to come is its own. A Secret whose UID was never
learnt can own no marker, and a dry run of its creation tells from time to time whether it still exists.
"""

import secrets
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import NamedTuple

from oxherd_api.errors import TransientError
from oxherd_api.kinds import CONFIG_MAP, STATEFUL_SET, Json
from oxherd_api.names import GROUP
from oxherd_api.queue_server import QueueServer
from oxherd_operator.controller.caches import Caches
from oxherd_operator.kube.client import Client, ignoring
from oxherd_operator.manifests import managed_redis

# If someone has replaced the Secret, a marker that names the old one is garbage-collected at once. This
# interval keeps that from becoming a tight loop.
_BETWEEN_MARKERS = timedelta(seconds=30)
_BETWEEN_DRY_RUNS = timedelta(seconds=30)
RECORD = f"{GROUP}/managed-secret"
"""The annotation: the UID of the QueueServer, a slash, and that of its Secret."""
_UNKNOWN = "unknown-"


class ManagedSecret(NamedTuple):
    uid: str
    is_new: bool = False
    recheck_at: datetime | None = None


class ManagedSecrets:
    def __init__(self, client: Client, caches: Caches) -> None:
        self._client = client
        self._caches = caches
        self._next_marker_at: dict[str, datetime] = {}
        self._servers = caches.by_kind[QueueServer.KIND]
        self._servers.removal_listeners.append(
            lambda gone: self._next_marker_at.pop(gone["metadata"]["uid"], None)
        )

    async def ensure(self, server: QueueServer, now: datetime) -> ManagedSecret:
        owner = server.metadata.uid
        markers = [marker.get("data", {}) for marker in self._caches.children(server, CONFIG_MAP)]
        for marker in markers:
            if marker.get("serverUid") == owner:
                return ManagedSecret(marker["secretUid"])
        secret = managed_redis.secret(server, secrets.token_hex(24))
        if await self._create(secret, dry_run=True):
            await self._record(server, _UNKNOWN + secrets.token_hex(8))
            made = await self._create(secret)
            await self._record(server, made["metadata"]["uid"] if made else None)
            if made:
                await self._create(managed_redis.secret_marker(server, made["metadata"]["uid"]))
                return ManagedSecret(made["metadata"]["uid"], is_new=True)
        uid = self._recorded(server) or self._uid_in_use(server)
        if uid.startswith(_UNKNOWN):
            return ManagedSecret(uid, recheck_at=now + _BETWEEN_DRY_RUNS)
        if now < self._next_marker_at.get(owner, now):
            return ManagedSecret(uid, recheck_at=self._next_marker_at[owner])
        if await self._create(managed_redis.secret_marker(server, uid)):
            self._next_marker_at[owner] = now + _BETWEEN_MARKERS
        return ManagedSecret(uid)

    async def _record(self, server: QueueServer, uid: str | None) -> None:
        patch = {"metadata": {"annotations": {RECORD: uid and f"{server.metadata.uid}/{uid}"}}}
        self._servers.refresh(await self._client.merge(server.KIND, server.key, patch))

    def _recorded(self, server: QueueServer) -> str | None:
        """A record that came with a copied manifest names another QueueServer, and counts for nothing."""
        metadata = (self._servers.get(server.key) or {}).get("metadata", {})
        owner, _, uid = metadata.get("annotations", {}).get(RECORD, "").partition("/")
        return str(uid) if owner == server.metadata.uid else None

    def _uid_in_use(self, server: QueueServer) -> str:
        if redis := self._caches.rollout(server, STATEFUL_SET, managed_redis.name(server)).live:
            annotations = redis["spec"]["template"]["metadata"].get("annotations", {})
            if uid := annotations.get(managed_redis.SECRET_UID):
                return str(uid)
        # The error is transient because the Secret may belong to a QueueServer that has just been deleted.
        raise TransientError(
            "NameTaken",
            f"Secret {managed_redis.secret_name(server)} exists and is not this QueueServer's: "
            "delete it, name the QueueServer otherwise, or set spec.connection to use an existing Redis",
        )

    async def _create(self, body: Json, dry_run: bool = False) -> Json | None:
        """Returns the created object, or None if one of that name already exists."""
        with ignoring(HTTPStatus.CONFLICT):
            return await self._client.create(body, dry_run=dry_run)
        return None
