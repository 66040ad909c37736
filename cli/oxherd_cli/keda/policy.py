"""A ScaledObject's limits, timings and pauses, as a Worker's `autoscaling`."""

import json
from datetime import timedelta

from oxherd_backends.helpers.durations import format_duration
from oxherd_cli.keda.fields import Fields, Json
from oxherd_cli.keda.notes import Notes, Unconvertible
from oxherd_cli.keda.server import Server

DEFAULT_MAX_REPLICAS = 100
_DEFAULT_COOLDOWN_SECONDS = _DEFAULT_WINDOW_SECONDS = 300
_LONGEST_SECONDS = 3650 * 86_400
PAUSED, _PAUSED_REPLICAS = "autoscaling.keda.sh/paused", "autoscaling.keda.sh/paused-replicas"


def seconds(count: int) -> str:
    return format_duration(timedelta(seconds=min(count, _LONGEST_SECONDS)))


def autoscaling_of(spec: Fields, schedules: list[Json], server: Server, notes: Notes) -> Json:
    while_active = spec.count("minReplicaCount") or 0
    most = spec.count("maxReplicaCount")
    most = DEFAULT_MAX_REPLICAS if most is None else most
    if most < max(while_active, 1):
        raise Unconvertible(f"{spec.at('maxReplicaCount')} must be at least 1, and at least minReplicaCount")
    idle = spec.count("idleReplicaCount")
    fewest = while_active if idle is None else min(idle, while_active)
    if while_active > max(fewest, 1):
        notes.dropped(
            spec.at("minReplicaCount"),
            f"idleReplicaCount is the minimum. With jobs, the Worker may have fewer than {while_active} pods",
        )
    behavior = spec.child("advanced").child("horizontalPodAutoscalerConfig").child("behavior")
    autoscaling = {
        "minReplicas": fewest,
        "maxReplicas": most,
        "cooldown": _cooldown(
            spec, behavior.child("scaleDown"), fewest == 0 or idle is not None, server, notes
        ),
        "fallbackReplicas": _fallback(spec.child("fallback"), fewest, most, notes),
        "scaleUp": _scale_up(behavior.child("scaleUp"), notes),
        "schedules": [
            each | {"minReplicas": min(max(each["minReplicas"], while_active), most)} for each in schedules
        ],
    }
    return {name: value for name, value in autoscaling.items() if value not in (None, [])}


def _cooldown(spec: Fields, scale_down: Fields, sleeps: bool, server: Server, notes: Notes) -> str | None:
    """KEDA waits cooldownPeriod for the last pod, and the HPA's window for the others."""
    period, window = spec.count("cooldownPeriod"), scale_down.count("stabilizationWindowSeconds")
    if scale_down.text("selectPolicy") == "Disabled":
        notes.dropped(scale_down.at("selectPolicy"), "Oxherd always scales down")
    if not server.counts_running_jobs():
        _ask_for_the_longest_job(spec, server, notes)
        if period is None:  # there, a cooldown is a promise that only the user can make
            return None
    if period is not None and period < _DEFAULT_WINDOW_SECONDS and window is None and not sleeps:
        notes.check(
            "KEDA used it only on the way to zero, and kept these pods for 5m. cooldown applies to every pod",
            field=spec.at("cooldownPeriod"),
        )
    if period is None and (sleeps or window is None):
        period = _DEFAULT_COOLDOWN_SECONDS
    if period is not None and window is not None and period != window:
        notes.check(
            "one cooldown applies to every pod. It is the longer of this and cooldownPeriod",
            field=scale_down.at("stabilizationWindowSeconds"),
        )
    return seconds(max(period or 0, window or 0))


def _ask_for_the_longest_job(spec: Fields, server: Server, notes: Notes) -> None:
    cause = {
        "rabbitmq": "unless it reaches RabbitMQ's management API, Oxherd cannot see running jobs",
        "sql": "unless the query has a column named active, Oxherd cannot see running jobs",
        "rediskeys": "Oxherd cannot see running jobs in these keys",
    }.get(server.backend, f"on {server.backend}, Oxherd cannot tell running jobs from waiting ones")
    if "cooldownPeriod" in spec:
        notes.check(
            f"{cause}. It then relies on cooldown, which must be longer than the longest job",
            field=spec.at("cooldownPeriod"),
        )
    else:
        notes.to_do(
            f"set autoscaling.cooldown to longer than the longest job: {cause}, and then does not scale down "
            "without one"
        )


def _fallback(fallback: Fields, fewest: int, most: int, notes: Notes) -> int | None:
    replicas, behavior = fallback.count("replicas"), fallback.text("behavior") or "static"
    if replicas is None or behavior == "currentReplicas":  # which is what Oxherd does by default
        return None
    if behavior != "static":
        notes.dropped(
            fallback.at("behavior"),
            "fallbackReplicas adds pods up to its number, and removes only those that are known to be idle",
        )
    if not fewest <= replicas <= most:
        notes.check("it was moved to between minReplicas and maxReplicas", field=fallback.at("replicas"))
    return min(max(replicas, fewest), most)


def _scale_up(rules: Fields, notes: Notes) -> Json | None:
    if rules.count("stabilizationWindowSeconds"):
        notes.dropped(rules.at("stabilizationWindowSeconds"), "Oxherd does not wait before it scales up")
    if (selection := rules.text("selectPolicy")) == "Disabled":
        notes.dropped(rules.at("selectPolicy"), "to stop scaling up, lower maxReplicas")
    policies, limits = rules.children("policies"), {}
    for policy in policies:
        kind, value, period = policy.text("type"), policy.count("value"), policy.count("periodSeconds")
        if kind == "Pods" and value and period:
            limits[policy.path] = (value, period)
    choose = min if selection == "Min" else max
    chosen = choose(limits, key=lambda path: limits[path][0] / limits[path][1], default=None)
    for policy in policies:
        if policy.path != chosen:
            notes.dropped(policy.path, "scaleUp takes one limit, as a number of pods")
    return {"pods": limits[chosen][0], "per": seconds(limits[chosen][1])} if chosen else None


def is_paused(annotations: Fields) -> bool:
    return (annotations.raw(PAUSED) or "false").lower() not in ("false", "f", "0")


def with_pause(annotations: Fields, autoscaling: Json, notes: Notes) -> Json:
    """The fields of a Worker's spec that say how many pods it has."""
    replicas = annotations.count(_PAUSED_REPLICAS)
    if not is_paused(annotations) and replicas is None:
        return {"autoscaling": autoscaling}
    resumed = f"autoscaling: {json.dumps(autoscaling)}"
    if replicas is None:
        notes.check(
            f"the Worker keeps the pods that it finds. To resume, add {resumed}", field=annotations.at(PAUSED)
        )
        return {}
    if replicas == 0:
        notes.check("the Worker has no pods until you remove suspend", field=annotations.at(_PAUSED_REPLICAS))
        return {"autoscaling": autoscaling, "suspend": True}
    notes.check(
        f"the Worker keeps {replicas} pods. To resume, replace replicas with {resumed}",
        field=annotations.at(_PAUSED_REPLICAS),
    )
    return {"replicas": replicas}
