"""What `oxherd from-keda` makes of a ScaledJob."""

import json

import pytest
import yaml

from tests.support.keda import (
    converted,
    cron,
    from_keda,
    in_app,
    redis_list,
    scaled_job,
    scaled_object,
    trigger,
    variables,
)

pytestmark = pytest.mark.unit

PASSWORD = "hunter2"
SQS = trigger("aws-sqs-queue", queueURL="videos", awsRegion="eu-west-1")


def container_of(result):
    return result.worker["template"]["spec"]["containers"][0]


def test_on_bullmq_the_image_is_kept_and_takes_no_job_until_its_program_is_changed():
    job = {"activeDeadlineSeconds": 7200, "ttlSecondsAfterFinished": 300, "backoffLimit": 2, "parallelism": 1}
    source = scaled_job(
        trigger("redis", addressFromEnv="REDIS", listName="bull:videos:wait", listLength="1"),
        container={"args": ["encode"], "env": variables(REDIS="redis:6379"), "livenessProbe": {"exec": {}}},
        pod={"restartPolicy": "Never", "terminationGracePeriodSeconds": 120},
        job=job,
        maxReplicaCount=30,
    )
    result = converted(source)
    container = {
        "name": "worker",
        "image": "encoder",
        "args": ["encode"],
        "env": variables(REDIS="redis:6379"),
    }
    assert result.server == {"backend": "redis", "connection": {"url": "redis://redis:6379"}}
    assert result.worker == {
        "serverRef": {"name": result.objects[0]["metadata"]["name"]},
        "queue": "videos",
        "suspend": True,
        "timeout": "2h",
        "drainTimeout": "2m",
        "podPerJob": {"maxPods": 30, "keepFinished": "5m"},
        "template": {"spec": {"containers": [container]}},
    }
    assert result.says("to do", "OXHERD_JOB_FILE", "remove suspend")
    assert result.says("backoffLimit", "attempts: 3")
    assert result.says("not carried over", "livenessProbe")
    assert not result.says("parallelism")


@pytest.mark.parametrize(
    "source",
    [
        SQS,
        trigger("rabbitmq", host="amqp://mq", queueName="videos"),
        trigger("nats-jetstream", natsServerMonitoringEndpoint="nats:8222", stream="S", consumer="videos"),
    ],
)
def test_on_a_broker_the_command_becomes_the_handler(source):
    container = {"command": ["python"], "args": ["encode.py"], "readinessProbe": {"exec": {}}}
    result = converted(scaled_job(source, container=container, job={"backoffLimit": 0}))
    assert result.worker["handler"] == {"exec": {"command": ["python", "encode.py"]}}
    assert (result.worker["suspend"], container_of(result)) == (True, {"name": "worker", "image": "encoder"})
    assert result.says("to do", "standard input", "remove suspend")
    assert result.says("to do", "the oxherd command")
    assert result.says("not carried over", "backoffLimit", "queue's own")


def test_a_handlers_command_that_is_incomplete_says_so():
    assert converted(scaled_job(SQS, container={"args": ["-v"]})).says("to do", "ENTRYPOINT")
    assert converted(scaled_job(SQS, container={"command": ["a", "$(B)"]})).says("to do", "$(NAME)")


@pytest.mark.parametrize(
    ("triggers", "cause"),
    [
        ([redis_list("jobs")], "podPerJob cannot run on the backend rediskeys"),
        ([redis_list("celery")], "podPerJob cannot run on the backend celery"),
        ([redis_list("bull:a:priority")], "podPerJob cannot run on the backend bull"),
        ([trigger("kafka", bootstrapServers="a:1", consumerGroup="g", topic="t")], "on the backend kafka"),
        (
            [SQS, trigger("aws-sqs-queue", queueURL="b", awsRegion="eu-west-1")],
            "on sqs, podPerJob takes one queue",
        ),
    ],
)
def test_where_pod_per_job_cannot_run_it_is_refused_by_name(triggers, cause):
    result = converted(scaled_job(*triggers))
    assert (result.exit_code, result.objects) == (1, [])
    assert result.says("not carried over", cause, "Keep the ScaledJob")
    assert not result.says("to do")


@pytest.mark.parametrize(
    ("spec", "policy", "named"),
    [
        ({}, {}, None),
        ({"maxReplicaCount": 900}, {"maxPods": 500}, "spec.maxReplicaCount"),
        ({"minReplicaCount": 0}, {}, None),
        ({"minReplicaCount": 2}, {}, "spec.minReplicaCount"),
        ({"successfulJobsHistoryLimit": 0, "failedJobsHistoryLimit": 0}, {"keepFinished": "0s"}, None),
        ({"successfulJobsHistoryLimit": 0, "failedJobsHistoryLimit": 5}, {}, "spec.failedJobsHistoryLimit"),
        ({"scalingStrategy": {"strategy": "accurate"}}, {}, "spec.scalingStrategy"),
        ({"job": {"completions": 4}}, {}, "spec.jobTargetRef.completions"),
        ({"job": {"novel": 4}}, {}, "spec.jobTargetRef.novel"),
    ],
)
def test_limits_and_history(spec, policy, named):
    result = converted(scaled_job(**spec))
    assert result.worker["podPerJob"] == {"maxPods": 100} | policy
    assert result.says(named) if named else not result.says("not carried over")


def test_what_changes_the_number_of_pods_is_named():
    paused = {"annotations": {"autoscaling.keda.sh/paused": "true"}}
    result = converted(scaled_job(redis_list(), cron("0 8 * * *", "0 9 * * *"), metadata=paused))
    assert result.says("one Job for every 5 jobs")
    assert result.says("not carried over: spec.triggers[1] (cron)")
    assert result.says("autoscaling.keda.sh/paused")


def test_the_container_that_does_the_job_is_renamed_and_the_others_are_kept():
    limit = {
        "name": "CPUS",
        "valueFrom": {"resourceFieldRef": {"containerName": "app", "resource": "limits.cpu"}},
    }
    containers = [{"name": "proxy", "image": "proxy"}, {"name": "app", "image": "encoder", "env": [limit]}]
    source = scaled_job(
        pod={"containers": containers, "securityContext": {"runAsUser": 0}},
        envSourceContainerName="app",
        metadata={"labels": {"kueue.x-k8s.io/queue-name": "gpus"}},
    )
    source["spec"]["jobTargetRef"]["template"]["metadata"] = {"name": "a", "creationTimestamp": None}
    result = converted(source)
    template = result.worker["template"]
    proxy, worker = template["spec"]["containers"]
    assert (proxy, worker["name"]) == (containers[0], "worker")
    assert worker["env"][0]["valueFrom"]["resourceFieldRef"]["containerName"] == "worker"
    assert template["metadata"] == {"labels": {"kueue.x-k8s.io/queue-name": "gpus"}}
    assert template["spec"]["securityContext"] == {"runAsUser": 0, "runAsNonRoot": False}
    assert result.says("container app is taken to do the job")


def test_the_templates_values_keep_the_types_that_kubernetes_reads():
    pod = """{hostIPC: no, priority: 10, nodeSelector: {gpu: "true"}, serviceAccountName: "123",
        volumes: [{name: a, emptyDir: {}}, {name: b, secret: {defaultMode: 0440, optional: true}}],
        containers: [{name: worker, image: a, args: ["1", "", "0o7"], resources: {limits: {cpu: 0.5}},
                      env: [{name: A, value: "0123"}, {name: B, value: ""}]}]}"""
    text = yaml.safe_dump(scaled_job(job={"template": {"spec": "POD"}})).replace("POD", pod)
    for form in (text, json.dumps(yaml.safe_load(text))):
        assert from_keda(stdin=form).worker["template"]["spec"] == yaml.safe_load(pod)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", PASSWORD),
        ("apiKey", PASSWORD),
        ("NAMED_BY_THE_TRIGGER", PASSWORD),
        ("BROKER", f"amqp://me:{PASSWORD}@mq"),
        ("BROKER", f"me:{PASSWORD}@tcp(db:3306)/shop"),
        ("BROKER", f"amqp://me:${PASSWORD}@mq"),
        ("STORE", f"Endpoint=sb://a/;SharedAccessKey={PASSWORD}"),
        ("OPTIONS", f'{{"password": "{PASSWORD}"}}'),
        ("STRIPE", f"sk_live_4eC39HqLyjWDarjtT1{PASSWORD}"),
    ],
)
def test_a_variable_that_may_hold_a_credential_moves_to_a_secret(name, value):
    harmless = [
        *variables(URL="redis://:$(PASS)@redis", TOKEN_FILE="/run/token", USE_AUTH="true", QUEUE_KEY="a:b"),
        {"name": "PASS", "valueFrom": {"secretKeyRef": in_app("pass")}},
    ]
    source = redis_list(passwordFromEnv="NAMED_BY_THE_TRIGGER")
    result = converted(scaled_job(source, container={"env": [*variables(**{name: value}), *harmless]}))
    moved = {"name": name, "valueFrom": {"secretKeyRef": {"name": "encoder-variables", "key": name}}}
    assert container_of(result)["env"] == [moved, *harmless]
    assert result.says("to do", "create Secret encoder-variables", name)
    assert PASSWORD not in result.stdout + result.stderr


@pytest.mark.parametrize("source", [redis_list(), SQS])
@pytest.mark.parametrize(
    "container",
    [
        {"command": ["encode", f"--api-token={PASSWORD}"]},
        {"command": ["encode", "--password"], "args": [PASSWORD]},
        {"command": ["sh", "-c", f"encode --password {PASSWORD}"]},
        {"command": ["sh", "-c", f"encode ${{DB_PASS:-{PASSWORD}}}"]},
        {"command": ["sh", "-c", f"redis-cli -h redis -a {PASSWORD} ping"]},
        {"command": ["sh", "-c", f"curl -H 'Authorization: Bearer {PASSWORD}' a"]},
        {"lifecycle": {"preStop": {"httpGet": {"httpHeaders": [{"name": "X-Api-Key", "value": PASSWORD}]}}}},
    ],
)
def test_a_credential_elsewhere_in_the_template_is_left_out(source, container):
    result = converted(scaled_job(source, container=container))
    assert PASSWORD not in result.stdout + result.stderr
    assert result.says("to do", "spec.jobTargetRef.template.spec.containers[0]", "may hold a credential")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (scaled_job(container={"image": None}), "containers[0].image is missing"),
        (scaled_job(container={"image": "a:${TAG}"}), "image has the placeholder ${TAG}"),
        (scaled_job(container={"args": "encode"}), "containers[0].args must be a list"),
        (scaled_job(maxReplicaCount=0), "spec.maxReplicaCount must be at least 1"),
        (scaled_job(envSourceContainerName="b"), "spec.envSourceContainerName names no container"),
        (scaled_job(job={"activeDeadlineSeconds": "1h"}), "activeDeadlineSeconds must be a whole number"),
        (scaled_job(pod={"a": b"\xff"}), "template.spec.a has a YAML tag"),
    ],
)
def test_bad_input_gets_its_field_and_cause(source, cause):
    result = converted(source)
    assert (result.exit_code, result.objects) == (1, [])
    assert result.says(cause)


def test_a_template_that_contains_itself_is_refused():
    text = yaml.safe_dump(scaled_job(pod={"a": "LOOP"})).replace("LOOP", "&a [*a]")
    assert from_keda(stdin=text).says("nested too deeply")


def test_a_scaled_job_and_a_scaled_object_cannot_share_a_workers_name():
    result = converted(scaled_object(name="encoder"), scaled_job())
    assert "scaleTargetRef" in result.worker
    assert result.says("ScaledObject has the same name")
