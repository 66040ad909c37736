import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oxherd_api.errors import TerminalError
from oxherd_api.names import child_name, host_name, label_value
from oxherd_backends.contract.settings import ServerSettings
from oxherd_operator.manifests import connection, managed_redis, own_image, scheduler_pod, worker_pods
from oxherd_operator.manifests.metadata import revision
from tests.support.manifests import queue_server, worker, worker_container
from tests.support.objects import IMAGES, parsed

pytestmark = pytest.mark.unit

LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
SUBDOMAIN = rf"{LABEL}(\.{LABEL})*"
names = st.builds(
    lambda padding, name: ("a" * padding + name)[-253:].lstrip("-."),
    st.sampled_from([0, 40, 55, 235, 250]),
    st.from_regex(SUBDOMAIN, fullmatch=True),
)


def deployment(server=None, digest="code", replicas=1, **spec):
    return worker_pods.deployment(
        parsed(worker(**spec)), parsed(server or queue_server()), IMAGES, replicas, digest
    )


def pod(**spec):
    return deployment(**spec)["spec"]["template"]["spec"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(names, names)
def test_any_name_gives_valid_names_that_no_other_name_gives(one, other):
    for derive, pattern, longest in [
        (label_value, "[a-z0-9]([-.a-z0-9]*[a-z0-9])?", 63),
        (lambda name: child_name(name, "scheduler"), SUBDOMAIN, 253),
        (lambda name: host_name(name, "redis"), "[a-z][-a-z0-9]*[a-z0-9]", 52),
    ]:
        assert re.fullmatch(pattern, derive(one))
        assert len(derive(one)) <= longest
        assert (derive(one) == derive(other)) == (one == other)


def test_the_worker_is_told_its_settings_and_given_time_to_drain():
    spec = pod(queue="-$(HOME)", concurrency=8, timeout="90s", drainTimeout="1500ms")
    assert spec["containers"][0]["args"] == [
        *("worker", "--function=app:handle", "--concurrency=8", "--timeout=1m30s", "--drain-timeout=1s500ms"),
        *("--probe-port=9750", "--app-dir=/var/run/oxherd/handler", "--", "-$$(HOME)"),
    ]
    assert spec["terminationGracePeriodSeconds"] == 17


def test_credentials_reach_a_pod_as_optional_files_that_say_what_is_missing():
    connection = {"url": "redis://redis", "passwordFrom": {"name": "auth", "key": "pw"}}
    spec = pod(server=queue_server(connection=connection, redis={"prefix": "app"}))
    given_settings = ServerSettings.model_validate_json(spec["containers"][0]["env"][0]["value"])
    assert (given_settings.url, given_settings.options) == ("redis://redis", {"prefix": "app"})
    assert re.search('auth .*"pw" .*spec.connection.passwordFrom', given_settings.secrets["password"].missing)
    source = {"name": "auth", "optional": True, "items": [{"key": "pw", "path": "password"}]}
    assert spec["volumes"][0]["projected"]["sources"] == [{"secret": source}]


@pytest.mark.parametrize("tls", [{}, {"insecureSkipVerify": False}, {"insecureSkipVerify": True}], ids=str)
def test_pods_skip_verification_only_when_the_queue_server_says_so(tls):
    server = parsed(queue_server(connection={"url": "rediss://redis.example.com", "tls": tls}))
    names = [each["name"] for each in own_image.environment(parsed(worker()), server)]
    assert ("OXHERD_TLS_INSECURE_SKIP_VERIFY" in names) == any(tls.values())
    assert ('"tlsInsecureSkipVerify":true' in connection.settings_text(server)) == any(tls.values())


def test_a_template_is_merged_over_the_pod():
    template = worker_container(
        image="mine",
        env=[{"name": "OXHERD_POD_NAME", "value": "fixed"}],
        ports=[{"containerPort": 9750}],
        volumeMounts=[{"name": "big", "mountPath": "/tmp"}],
        resources={"limits": {"memory": "32Mi"}},
        securityContext={"readOnlyRootFilesystem": False},
        livenessProbe={"exec": {"command": ["true"]}},
        readinessProbe={"periodSeconds": 9},
    )
    template["spec"]["containers"].append({"name": "proxy", "image": "theirs"})
    consumer, proxy = pod(template=template)["containers"]
    assert proxy == {"name": "proxy", "image": "theirs"}
    assert (consumer["image"], consumer["resources"]) == ("mine", {"limits": {"memory": "32Mi"}})
    assert {"name": "OXHERD_POD_NAME", "value": "fixed"} in consumer["env"]
    assert [mount["name"] for mount in consumer["volumeMounts"] if mount["mountPath"] == "/tmp"] == ["big"]
    assert consumer["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert consumer["livenessProbe"] == {"exec": {"command": ["true"]}}
    assert (consumer["readinessProbe"]["periodSeconds"], consumer["readinessProbe"]["httpGet"]["port"]) == (
        9,
        9751,
    )


@pytest.mark.parametrize(("theirs", "expected"), [(30, 315), (900, 900)])
def test_a_templates_grace_period_never_cuts_the_drain_short(theirs, expected):
    spec = pod(drainTimeout="5m", template={"spec": {"terminationGracePeriodSeconds": theirs}})
    assert spec["terminationGracePeriodSeconds"] == expected


def test_a_templates_pull_secrets_join_those_that_our_image_needs():
    resource = parsed(worker(template={"spec": {"imagePullSecrets": [{"name": "theirs"}, {}]}}))
    images = replace(IMAGES, pull_secrets=("ours",))
    spec = worker_pods.deployment(resource, parsed(queue_server()), images, 1, "code")["spec"]
    assert spec["template"]["spec"]["imagePullSecrets"] == [{"name": "ours"}, {"name": "theirs"}, {}]


def test_a_volume_with_one_of_our_names_is_refused_by_its_field():
    with pytest.raises(TerminalError, match=r"spec\.template\.spec\.volumes\[0\]\.name"):
        pod(template={"spec": {"volumes": [{"name": "oxherd-credentials", "emptyDir": {}}]}})


def test_pods_roll_with_their_code_and_not_with_their_number():
    def pods(**changes):
        return revision(deployment(**changes)["spec"]["template"])

    assert pods() == pods(replicas=5) != pods(digest="edited")


def test_the_managed_password_is_in_the_secret_and_nowhere_else():
    server = parsed(queue_server())
    secret = managed_redis.secret(server, "hunter2")
    assert secret["stringData"]["url"] == "redis://default:hunter2@jobs-redis.shop.svc:6379"
    assert secret["metadata"] == managed_redis.secret(server, "other")["metadata"]
    assert "requirepass" not in json.dumps(managed_redis.stateful_set(server, IMAGES, "uid", 2**30))


def test_a_scheduler_pod_with_the_users_service_account_gets_the_role():
    server = parsed(queue_server(schedulerTemplate={"spec": {"serviceAccountName": "mine"}}))
    assert scheduler_pod.access(server)[2]["subjects"][0]["name"] == "mine"
