"""What `oxherd from-keda` makes of limits, timings, pauses and cron triggers."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from oxherd_api.worker import WorkerSpec
from oxherd_backends.cron import Cron
from oxherd_operator.scaling.schedules import scheduled_minimum
from tests.support.keda import converted, cron, deployment, redis_list, scaled_object, trigger

pytestmark = pytest.mark.unit

DEFAULTS = {"minReplicas": 0, "maxReplicas": 100, "cooldown": "5m"}


def behavior(**rules):
    return {"advanced": {"horizontalPodAutoscalerConfig": {"behavior": rules}}}


def limit(kind, value, seconds):
    return {"type": kind, "value": value, "periodSeconds": seconds}


def test_kedas_defaults_carry_over():
    result = converted(scaled_object())
    assert result.worker == {
        "serverRef": {"name": result.objects[0]["metadata"]["name"]},
        "queue": "emails",
        "scaleTargetRef": {"name": "mailer"},
        "concurrency": 5,
        "autoscaling": DEFAULTS,
    }
    assert not result.says("not carried over")


@pytest.mark.parametrize(
    ("spec", "autoscaling", "named"),
    [
        ({"minReplicaCount": 2, "maxReplicaCount": "9"}, {"minReplicas": 2, "maxReplicas": 9}, None),
        ({"cooldownPeriod": 0}, {"cooldown": "0s"}, None),
        ({"cooldownPeriod": 30, "minReplicaCount": 1}, {"minReplicas": 1, "cooldown": "30s"}, "for 5m"),
        ({"idleReplicaCount": 0, "minReplicaCount": 1}, {}, None),
        ({"idleReplicaCount": 0, "minReplicaCount": 3}, {}, "spec.minReplicaCount"),
        ({"fallback": {"replicas": 4, "failureThreshold": 3}}, {"fallbackReplicas": 4}, "failureThreshold"),
        ({"fallback": {"replicas": 400}}, {"fallbackReplicas": 100}, "spec.fallback.replicas"),
        ({"fallback": {"replicas": 4, "behavior": "currentReplicas"}}, {}, None),
        (
            {"fallback": {"replicas": 4, "behavior": "currentReplicasIfHigher"}},
            {"fallbackReplicas": 4},
            "spec.fallback.behavior",
        ),
        (behavior(scaleDown={"stabilizationWindowSeconds": 600}), {"cooldown": "10m"}, "the longer"),
        (
            behavior(scaleDown={"stabilizationWindowSeconds": 30}) | {"minReplicaCount": 1},
            {"minReplicas": 1, "cooldown": "30s"},
            None,
        ),
        (behavior(scaleDown={"policies": [limit("Pods", 1, 60)]}), {}, "scaleDown.policies"),
        (
            behavior(scaleUp={"policies": [limit("Pods", 2, 90)], "stabilizationWindowSeconds": 0}),
            {"scaleUp": {"pods": 2, "per": "1m30s"}},
            None,
        ),
        (
            behavior(
                scaleUp={"policies": [limit("Pods", 4, 15), limit("Pods", 5, 60)], "selectPolicy": "Min"}
            ),
            {"scaleUp": {"pods": 5, "per": "1m"}},
            "scaleUp.policies[0]",
        ),
        (behavior(scaleUp={"policies": [limit("Percent", 100, 15)]}), {}, "scaleUp.policies[0]"),
        ({"advanced": {"scalingModifiers": {"formula": "a + b"}}}, {}, "scalingModifiers"),
    ],
)
def test_limits_and_timings(spec, autoscaling, named):
    target = deployment(args=["celery", "worker", "--pool=solo"])
    result = converted(scaled_object(redis_list("celery", listLength="1"), **spec), target)
    assert result.worker["autoscaling"] == DEFAULTS | autoscaling
    assert result.says(named) if named else result.stderr.startswith("Converted 1 of 1")


@pytest.mark.parametrize(
    "source",
    [
        redis_list("jobs"),
        redis_list("celery", "redis-cluster"),
        trigger("redis-streams", address="a:1", stream="s"),
        trigger("rabbitmq", host="amqp://mq", queueName="a"),
        trigger("kafka", bootstrapServers="a:1", consumerGroup="g", topic="t"),
        trigger("postgresql", host="db", query="SELECT count(*) FROM jobs WHERE active"),
        trigger("gcp-pubsub", subscriptionName="projects/shop/subscriptions/mail"),
        trigger("azure-servicebus", namespace="shop", queueName="a"),
    ],
    ids=lambda source: source["type"],
)
def test_with_no_count_of_running_jobs_only_the_users_own_cooldown_is_written(source):
    for spec in ({}, behavior(scaleDown={"stabilizationWindowSeconds": 600})):
        result = converted(scaled_object(source, **spec))
        assert "cooldown" not in result.worker["autoscaling"]
        assert result.says("to do", "set autoscaling.cooldown", "does not scale down")

    result = converted(scaled_object(source, cooldownPeriod=120))
    assert result.worker["autoscaling"]["cooldown"] == "2m"
    assert result.says("check: spec.cooldownPeriod", "longest job")
    assert not result.says("longestJob")


@pytest.mark.parametrize(
    ("source", "is_suggested"),
    [
        (redis_list("bull:a:wait"), True),
        (redis_list("bull:a:priority"), True),
        (redis_list("rq:queue:a"), True),
        (trigger("redis-streams", address="a:1", stream="s", consumerGroup="g"), True),
        (trigger("rabbitmq", host="http://mq:15672", queueName="a"), True),
        (trigger("aws-sqs-queue", queueURL="a", awsRegion="r"), True),
        (redis_list("celery"), False),
        (trigger("rabbitmq", host="amqp://mq", queueName="celery"), False),
        (redis_list("queue:a"), False),
    ],
)
def test_longest_job_is_suggested_where_busy_pods_have_no_names_and_is_never_set(source, is_suggested):
    target = deployment()
    target["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 90
    result = converted(scaled_object(source), target)
    assert result.says("set longestJob", "1m30s") == is_suggested
    assert ("longestJob" in result.worker, result.worker["autoscaling"]["cooldown"]) == (False, "5m")


def test_a_field_that_is_unknown_is_named_wherever_it_is():
    source = scaled_object(
        redis_list(novel="1", activationListLength="3") | {"novel": "1"},
        cron("0 8 * * *", "0 9 * * *") | {"novel": "1"},
        novel=1,
        scaleTargetRef={"name": "mailer", "novel": "1"},
        metadata={"annotations": {"autoscaling.keda.sh/novel": "1"}, "labels": {"team": "mail"}},
        **behavior(scaleUp={"novel": 1}),
    )
    result = converted(source)
    for path in (
        *("spec.novel", "spec.scaleTargetRef.novel", "behavior.scaleUp.novel", "autoscaling.keda.sh/novel"),
        *("triggers[0].novel", "triggers[0].metadata.novel", "triggers[1].novel"),
        *("metadata.labels", "activationListLength"),
    ):
        assert result.says("not carried over", path), path


def test_pauses():
    def paused(name, value, *others):
        return converted(
            scaled_object(metadata={"annotations": {f"autoscaling.keda.sh/{name}": value}}), *others
        )

    assert paused("paused-replicas", "0").worker["suspend"] is True
    assert "suspend" not in paused("paused", "false").worker
    fixed, as_found = paused("paused-replicas", "3"), paused("paused", "true", deployment(replicas=3))
    for result, replicas in ((fixed, 3), (as_found, None)):
        assert (result.worker.get("replicas"), "autoscaling" in result.worker) == (replicas, False)
        assert result.says("To resume", '"maxReplicas": 100')
    assert paused("paused-scale-in", "true").says("not carried over", "paused-scale-in")


def test_a_kind_that_the_chart_must_allow_is_named():
    rollout = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "mailer"}
    result = converted(scaled_object(scaleTargetRef=rollout))
    assert result.worker["scaleTargetRef"] == rollout
    assert result.says("to do", "scaleTargets", "argoproj.io")

    result = converted(scaled_object(scaleTargetRef={"kind": "statefulset", "name": "mailer"}))
    assert result.worker["scaleTargetRef"] == {"kind": "StatefulSet", "name": "mailer"}
    assert not result.says("scaleTargets")


@pytest.mark.parametrize(
    ("start", "end", "windows"),
    [
        ("30 8 * * MON-FRI", "0 18 * * MON-FRI", {"30 8 * * MON-FRI": "9h30m"}),
        ("0 22 * * *", "0 6 * * *", {"0 22 * * *": "8h"}),
        ("0 18 * * 5", "0 8 * * 1", {"0 18 * * 5": "62h"}),
        ("0 22 * * 1-5", "0 6 * * 1-5", {"0 22 * * 1-4": "8h", "0 22 * * 5": "56h"}),
        ("0 8,14 * * *", "0 12,20 * * *", {"0 8 * * *": "4h", "0 14 * * *": "6h"}),
        ("0 0 24 12 *", "0 0 2 1 *", {"0 0 24 12 *": "216h"}),
        (
            "0 0 28 * *",
            "0 0 1 * *",
            {"0 0 28 2 *": "48h", "0 0 28 4,6,9,11 *": "72h", "0 0 28 1,3,5,7-8,10,12 *": "96h"},
        ),
    ],
)
def test_a_cron_trigger_becomes_schedules(start, end, windows):
    result = converted(scaled_object(redis_list(), cron(start, end, "30", "asia/tokyo"), maxReplicaCount=20))
    assert result.worker["autoscaling"]["schedules"] == [
        {"pattern": pattern, "timeZone": "Asia/Tokyo", "duration": duration, "minReplicas": 20}
        for pattern, duration in windows.items()
    ]


def listing(*values):
    return st.sets(st.sampled_from(values), min_size=1, max_size=2).map(lambda some: ",".join(sorted(some)))


PATTERNS = st.builds(
    "{} {} * * {}".format,
    listing("0", "30"),
    listing("0", "6", "17", "23"),
    st.just("*") | listing("0", "1-4", "5", "6"),
)


@settings(max_examples=40)
@given(PATTERNS, PATTERNS)
@example("0 9 * * 1-5", "0 17 * * *")
def test_the_schedules_are_open_exactly_when_keda_is_active(start, end):
    assume(start != end)
    worker = converted(scaled_object(redis_list(), cron(start, end))).worker
    schedules = WorkerSpec.model_validate(worker).autoscaling.schedules
    starts, ends = Cron(start), Cron(end)
    now = datetime(2027, 3, 1, tzinfo=UTC)
    while now < datetime(2027, 3, 9, tzinfo=UTC):
        next_start, next_end = (each.next_after(int(now.timestamp()) * 1000) for each in (starts, ends))
        following = datetime.fromtimestamp(min(next_start, next_end) / 1000, UTC)
        for moment in (now, following - timedelta(seconds=1)):
            assert scheduled_minimum(schedules, moment).pods == (3 if next_end <= next_start else 0)
        now = following


@pytest.mark.parametrize(
    ("source", "note"),
    [
        (cron("0 9 * * 1-5", "0 17 * * *"), "do not alternate"),
        (cron("0 0 28 * *", "0 0 1 * *"), "end of February"),
        (cron("0 22 * 1-3 1-5", "0 6 * 1-3 1-5"), "each gets the longest"),
        (cron("0 22 * * *", "0 6 * * *", timezone="Europe/Berlin"), "spans a clock change"),
        (cron("0 8 * * *", "0 18 * * *", timezone="Europe/Berlin"), None),
        (cron("0 25 * * *", "0 6 * * *"), "metadata.start: hour 25"),
        (cron("0 0 8 * * *", "0 6 * * *"), "five fields"),
        (cron("0 8 * * *", "0 9 * * *", timezone="Mars/Base"), "metadata.timezone"),
        (cron("* * 1-30 * *", "0 0 31 * *"), "match too often"),
    ],
)
def test_a_window_that_is_not_exact_is_named(source, note):
    result = converted(scaled_object(redis_list(), source))
    assert result.says("spec.triggers[1]", note) if note else not result.says("spec.triggers[1]")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (scaled_object(cron("0 8 * * *", "0 9 * * *")), "a Worker needs a queue"),
        (scaled_object() | {"kind": "ScaledJob"}, "spec.jobTargetRef.template.spec.containers is missing"),
        (scaled_object() | {"kind": "Scaledobject"}, "its kind is not ScaledObject"),
        (scaled_object() | {"apiVersion": "keda.k8s.io/v1alpha1"}, "KEDA 1"),
        (scaled_object(minReplicaCount=5, maxReplicaCount=2), "spec.maxReplicaCount"),
        (scaled_object(cooldownPeriod="5m"), "spec.cooldownPeriod must be a whole number"),
    ],
)
def test_an_object_with_no_equivalent_is_named(source, cause):
    result = converted(source)
    assert (result.exit_code, result.objects) == (1, [])
    assert result.says(f"{source['kind']} mailer", "gets no Worker")
    assert result.says("not carried over", cause)
