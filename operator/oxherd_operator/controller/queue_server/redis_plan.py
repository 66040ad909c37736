"""What a managed Redis should have, and what keeps it from running."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from oxherd_api.conditions import DATA_INTACT
from oxherd_api.errors import NotReady, TransientError
from oxherd_api.kinds import VOLUME_CLAIM, Json, Key
from oxherd_api.queue_server import Managed, QueueServer
from oxherd_operator.controller.drift import amount
from oxherd_operator.controller.plan import Caveat, Changes, Patch
from oxherd_operator.controller.rollout import Rollout, rollout_problem, states_of
from oxherd_operator.manifests import managed_redis
from oxherd_operator.manifests.pods import Images

_BETWEEN_LOOKS = timedelta(seconds=3)


@dataclass(frozen=True)
class RedisFacts:
    secret_uid: str
    rollout: Rollout = field(default_factory=Rollout)
    claim: Json | None = None
    refusal: str | None = None
    """Why Kubernetes does not create the pod."""


@dataclass(frozen=True)
class RedisPlan(Changes):
    not_ready: NotReady | None = None
    remark: str = ""
    """The end of the Ready condition's message."""


def plan_redis(server: QueueServer, facts: RedisFacts, images: Images, now: datetime) -> RedisPlan:
    managed, live = server.spec.managed or Managed(), facts.rollout.live
    wanted_class = managed.storage_class_name
    size = facts.claim["status"].get("capacity", {}).get("storage") if facts.claim else None
    redis = managed_redis.stateful_set(
        server,
        images,
        facts.secret_uid,
        int(amount(size or managed.storage)),
        # A StatefulSet's claim template cannot change, so a class that is named later goes on the claim.
        storage_class=_class_of(live["spec"]["volumeClaimTemplates"][0]) if live else wanted_class,
        has_shell=_has_shell(managed_redis.image(server, images), facts.rollout),
    )
    not_ready, patches, remark = rollout_problem(redis, facts.rollout), [], ""
    if not_ready and facts.refusal:
        not_ready = TransientError("PodsRefused", facts.refusal)
    if claim := facts.claim:
        is_pending = claim["status"].get("phase") == "Pending"
        if is_pending and wanted_class and _class_of(claim) is None:
            patches.append(Patch(VOLUME_CLAIM, Key.of(claim), {"spec": {"storageClassName": wanted_class}}))
        elif is_pending and not_ready and not_ready.reason == "Unschedulable":
            not_ready = _volume_problem(claim, wanted_class, not_ready)
        elif wanted_class and _class_of(claim) != wanted_class:
            remark = f". Its volume already existed, and is not of the class {wanted_class}"
    return RedisPlan(
        not_ready,
        remark,
        children=[managed_redis.service(server), redis],
        patches=patches,
        caveats=_repairs(facts.rollout),
        status={"volume_bytes": size and int(amount(size))},
        # Nothing that is watched changes when the pod of a StatefulSet is refused.
        recheck_at=None if facts.rollout.count("replicas") else now + _BETWEEN_LOOKS,
    )


def _class_of(claim: Json) -> str | None:
    name: str | None = claim["spec"].get("storageClassName")
    return name


def _volume_problem(claim: Json, wanted_class: str | None, unschedulable: NotReady) -> NotReady:
    title, has = f"PersistentVolumeClaim {claim['metadata']['name']}", _class_of(claim)
    if has is None:
        message = (
            f"{title} is pending, as the cluster has no default StorageClass: "
            "set spec.managed.storageClassName"
        )
        return TransientError("NoStorageClass", message)
    if wanted_class not in (None, has):
        message = (
            f"{title} is pending with the class {has}, not {wanted_class}. "
            "It holds no data: delete it and the Redis pod"
        )
        return TransientError("VolumePending", message)
    # With WaitForFirstConsumer, a claim is also pending because its pod fits on no node.
    return TransientError(
        unschedulable.reason, f"{unschedulable.message} {title}, of the class {has}, is pending"
    )


def _endings(rollout: Rollout) -> list[tuple[Json, Json]]:
    """Each pod, with each end of its Redis container that it still shows."""
    return [
        (pod, ended)
        for pod in rollout.pods
        for state in states_of(pod, managed_redis.COMPONENT)
        if (ended := state.get("terminated") or state.get("waiting"))
    ]


def _has_shell(image: str, rollout: Rollout) -> bool:
    """The image need have nothing but `redis-server`. Whether it has a shell shows only by trying."""
    if rollout.live is None:
        return True
    template = rollout.live["spec"]["template"]
    if template["metadata"].get("annotations", {}).get(managed_redis.IMAGE_WITHOUT_SHELL) == image:
        return False
    tried = rollout.pods_of(rollout.live) if template["spec"]["containers"][0]["image"] == image else []
    return not any(
        pod in tried and "not found in $PATH" in ended.get("message", "") for pod, ended in _endings(rollout)
    )


def _repairs(rollout: Rollout) -> list[Caveat]:
    return [
        Caveat(DATA_INTACT, "TailDropped", ended.get("message", "").strip())
        for _, ended in _endings(rollout)
        if ended.get("exitCode") == managed_redis.TAIL_DROPPED
    ][:1]
