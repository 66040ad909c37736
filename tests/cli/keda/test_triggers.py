"""What `oxherd from-keda` makes of each kind of trigger."""

import pytest
import yaml

from hack.tools import ROOT
from tests.support.keda import (
    authentication,
    config_map,
    converted,
    deployment,
    in_app,
    one_of_each,
    queues_of,
    redis_list,
    scaled_object,
    trigger,
    variables,
)

pytestmark = pytest.mark.unit

PASSWORD = "hunter2"
FROM_THE_END = {"startFrom": "latest", "storeStart": False}


def test_every_backend_gets_a_valid_worker():
    result = converted(*one_of_each())
    assert len(result.all("Worker")) == len(one_of_each()) - 1
    assert {each["spec"]["backend"] for each in result.all("QueueServer")} == {
        *("redis", "bull", "celery", "sidekiq", "rediskeys", "sql"),
        *("rabbitmq", "kafka", "nats", "sqs", "pubsub", "servicebus"),
    }


@pytest.mark.parametrize(
    ("keys", "flag", "backend", "settings", "queues"),
    [
        (["bull:a:wait", "bull:a:active", "bull:a:prioritized"], None, "redis", None, ["a"]),
        (["bull:a:wait", "bull:b:waiting"], None, "redis", None, ["a", "b"]),
        (["shop:prod:a:wait", "shop:prod:a:delayed"], None, "redis", {"prefix": "shop:prod"}, ["a"]),
        (["bull:a:wait", "bull:a:priority"], None, "bull", None, ["a"]),
        (["bull:a:wait"], "bull", "bull", None, ["a"]),
        (["bull:a:priority"], "bullmq", "redis", None, ["a"]),
        (["celery"], None, "celery", None, ["celery"]),
        (["a", "a\x06\x163", "a\\x06\\x169"], None, "celery", None, ["a"]),
        (["unacked", "a"], None, "celery", None, ["a"]),
        (["shop:a", "shop:unacked"], None, "celery", {"globalKeyprefix": "shop:"}, ["a"]),
        (["a", "a:1", "a:2"], "celery", "celery", {"sep": ":", "prioritySteps": [0, 1, 2]}, ["a"]),
        (["queue:a"], "celery", "celery", None, ["queue:a"]),
        (["schedule", "queue:a", "queue:b:c", "retry"], None, "sidekiq", None, ["a", "b:c"]),
        (["shop:queue:a"], "sidekiq", "sidekiq", {"namespace": "shop"}, ["a"]),
        (["shop:queue:a", "jobs:eu:active"], None, "rediskeys", None, ["shop:queue:a", "jobs:eu:active"]),
        (["celery", "bull:a:wait"], "none", "rediskeys", None, ["celery", "bull:a:wait"]),
    ],
)
def test_redis_keys_tell_the_framework_and_the_queues(keys, flag, backend, settings, queues):
    result = converted(scaled_object(*map(redis_list, keys)), flags=["--framework", flag] if flag else [])
    assert (result.server["backend"], result.server.get(backend)) == (backend, settings)
    assert queues_of(result.worker) == queues


def test_bull_or_bullmq_is_asked_only_where_the_keys_do_not_tell():
    assert converted(scaled_object()).says("cannot be told apart", "--framework bull")
    assert not converted(scaled_object(), flags=["--framework", "BullMQ"]).says("told apart")
    assert not converted(scaled_object(redis_list(), redis_list("bull:emails:prioritized"))).says(
        "told apart"
    )


def test_the_targets_image_suggests_that_a_list_is_celerys():
    result = converted(scaled_object(redis_list("default")), deployment(image="shop/celery-worker"))
    assert result.server["backend"] == "celery"
    assert result.says("taken to be Celery's")


@pytest.mark.parametrize(
    ("recipe", "keys"),
    [
        ("rq", ["rq:queue:default", "rq:wip:default"]),
        ("laravel-redis", ["laravel_database_queues:default", "laravel_database_queues:default:delayed"]),
    ],
)
def test_rq_and_laravel_get_the_keys_of_their_recipes(recipe, keys):
    server, _ = yaml.safe_load_all((ROOT / f"examples/{recipe}.yaml").read_text())
    result = converted(scaled_object(*map(redis_list, keys)))
    assert (result.server["rediskeys"], result.worker["queue"]) == (server["spec"]["rediskeys"], "default")


def test_concurrency_comes_from_the_trigger_on_waiting_jobs():
    triggers = redis_list("bull:a:active", listLength="1"), redis_list("bull:a:wait", listLength="8")
    assert converted(scaled_object(*triggers)).worker["concurrency"] == 8


def test_sentinels_clusters_and_streams():
    sentinels = {"hosts": "a, b", "ports": "26379,26380", "sentinelMaster": "main", "databaseIndex": 3}
    server = converted(scaled_object(trigger("redis-sentinel", listName="queue:a", **sentinels))).server
    assert server["connection"] == {"url": "redis://a:26379,b:26380/3"}
    assert server["sidekiq"] == {"mode": "sentinel", "masterName": "main"}

    # BullMQ's prefix in a cluster would otherwise default to {bull}.
    server = converted(scaled_object(redis_list("bull:{a}:wait", "redis-cluster"))).server
    assert server["redis"] == {"mode": "cluster", "prefix": "bull"}

    result = converted(scaled_object(redis_list("celery", "redis-cluster")))
    assert result.server["rediskeys"] == {"mode": "cluster", "keys": [{"key": "{queue}"}]}
    assert result.says("celery does not take this kind of server")

    stream = trigger("redis-streams", address="redis:6379", stream="events", consumerGroup="mail", lagCount=7)
    result = converted(scaled_object(stream))
    assert result.server["rediskeys"] == {"keys": [{"key": "{queue}", "type": "stream", "group": "mail"}]}
    assert (result.worker["queue"], result.worker["concurrency"]) == ("events", 7)


@pytest.mark.parametrize(
    ("source", "parameters", "connection", "settings", "queue", "concurrency"),
    [
        (
            trigger("rabbitmq", queueName="a", mode="QueueLength", value="2.5"),
            ["host", "ca", "tls"],
            {"urlFrom": in_app("host"), "tls": {"caFrom": in_app("ca")}},
            {"rabbitmq": {"provision": False}},
            "a",
            3,
        ),
        (
            trigger("rabbitmq", host="https://mq:8443/admin/shop", queueName="a", queueLength="4"),
            ["username", "password"],
            {
                "url": "amqps://mq/shop",
                "tls": {},
                "usernameFrom": in_app("username"),
                "passwordFrom": in_app("password"),
            },
            {"rabbitmq": {"provision": False, "managementUrl": "https://mq:8443/admin"}},
            "a",
            4,
        ),
        (
            trigger("rabbitmq", host="amqp://mq/old", vhostName="/", queueName="celery", value="1"),
            [],
            {"url": "amqp://mq/%2F"},
            {"backend": "celery"},
            "celery",
            1,
        ),
        (
            trigger("rabbitmq", host="http://mq:15672/", queueName="celery", value="1"),
            [],
            {"url": "amqp://mq"},
            {"backend": "celery"},
            "celery",
            1,
        ),
        (
            trigger("kafka", bootstrapServers="a:1, b:2", consumerGroup="g", topic="t", sasl="scram_sha512"),
            ["username", "password"],
            {
                "url": "kafka://a:1,b:2",
                "usernameFrom": in_app("username"),
                "passwordFrom": in_app("password"),
            },
            {"kafka": {"provision": False, "group": "g", "saslMechanism": "SCRAM-SHA-512"} | FROM_THE_END},
            "t",
            10,
        ),
        (
            trigger("nats-jetstream", natsServerMonitoringEndpoint="nats:8222", stream="S", consumer="c"),
            [],
            {"url": "nats://nats:4222"},
            {"nats": {"provision": False, "stream": "S"}},
            "c",
            10,
        ),
        (
            trigger("aws-sqs-queue", queueURL="https://sqs.eu-west-1.amazonaws.com/011122223333/a.fifo"),
            ["awsAccessKeyID", "awsSecretAccessKey"],
            {
                "url": "sqs://eu-west-1",
                "usernameFrom": in_app("awsAccessKeyID"),
                "passwordFrom": in_app("awsSecretAccessKey"),
            },
            {"sqs": {"provision": False, "accountId": "011122223333"}},
            "a.fifo",
            5,
        ),
        (
            trigger("gcp-pubsub", subscriptionName="projects/shop/subscriptions/mail"),
            ["GoogleApplicationCredentials"],
            {"url": "pubsub://shop", "passwordFrom": in_app("GoogleApplicationCredentials")},
            {"pubsub": {"provision": False}},
            "mail",
            10,
        ),
        (
            trigger("azure-servicebus", namespace="shop", topicName="t", subscriptionName="s"),
            ["connection"],
            {"url": "servicebus://shop.servicebus.windows.net", "passwordFrom": in_app("connection")},
            {"servicebus": {"provision": False}},
            "t/s",
            5,
        ),
        (
            trigger(
                "postgresql",
                **{"host": "db", "port": 5433, "userName": "a@b", "dbName": "shop", "sslmode": "require"},
                query="SELECT count(*)\nFROM jobs WHERE tags = '{{1}}'",
                targetQueryValue="4",
            ),
            ["password"],
            {"url": "postgres://a%40b@db:5433/shop?sslmode=require", "passwordFrom": in_app("password")},
            {"sql": {"query": "SELECT count(*)\nFROM jobs WHERE tags = '{{1}}'", "pollInterval": "30s"}},
            "mailer",
            4,
        ),
    ],
)
def test_brokers_and_postgresql(source, parameters, connection, settings, queue, concurrency):
    source = source | {"authenticationRef": {"name": "login"}}
    result = converted(scaled_object(source), authentication(*parameters))
    assert result.server == {"backend": next(iter(settings)), "connection": connection} | settings
    assert (result.worker["queue"], result.worker["concurrency"]) == (queue, concurrency)


def test_unsafe_ssl_carries_over_only_where_tls_is_known_to_be_on():
    source = trigger("rabbitmq", host="amqps://mq", queueName="a", unsafeSsl="true")
    assert converted(scaled_object(source)).server["connection"]["tls"] == {"insecureSkipVerify": True}

    source = trigger("rabbitmq", "login", queueName="a", unsafeSsl="true")
    result = converted(scaled_object(source), authentication("host"))
    assert "tls" not in result.server["connection"]
    assert result.says("not carried over", "unsafeSsl")


def test_kafkas_mechanism_is_guessed_only_if_it_is_in_a_secret():
    def mechanism(*parameters, **metadata):
        source = trigger("kafka", "login", bootstrapServers="a:1", consumerGroup="g", topic="t", **metadata)
        result = converted(scaled_object(source), authentication(*parameters))
        return result.server["kafka"].get("saslMechanism"), result.says("set kafka.saslMechanism")

    assert mechanism("sasl", "password") == (None, True)
    assert mechanism("sasl", awsRegion="eu-west-1") == ("AWS_MSK_IAM", False)
    assert mechanism(sasl="scram_sha256", awsRegion="eu-west-1") == ("SCRAM-SHA-256", False)


@pytest.mark.parametrize(
    ("policy", "settings"), [(None, FROM_THE_END), ("latest", FROM_THE_END), ("earliest", {})]
)
def test_a_kafka_group_with_no_offsets_begins_where_keda_has_it_begin(policy, settings):
    source = trigger(
        "kafka", bootstrapServers="a:1", consumerGroup="$Default", topic="t", offsetResetPolicy=policy
    )
    result = converted(scaled_object(source))
    assert result.server["kafka"] == {"provision": False, "group": "$Default"} | settings
    assert not result.says("not carried over")


@pytest.mark.parametrize(
    ("source", "concurrency"),
    [
        (trigger("rabbitmq", host="amqp://mq", queueName="a"), 20),
        (
            trigger(
                "redis-streams",
                address="a:1",
                stream="s",
                consumerGroup="g",
                lagCount="0",
                pendingEntriesCount="3",
            ),
            3,
        ),
    ],
)
def test_the_target_is_the_one_that_keda_would_use(source, concurrency):
    assert converted(scaled_object(source)).worker["concurrency"] == concurrency


def test_a_parameter_that_is_given_twice_is_read_in_kedas_order():
    target = deployment(env=variables(HOST="from-variable"))
    login = authentication(configMapTargetRef=[{"parameter": "host", "name": "settings", "key": "host"}])

    def url(source):
        result = converted(scaled_object(source), target, login, config_map(host="from-login"))
        return result.server["connection"]["url"]

    assert (
        url(trigger("redis", "login", hostFromEnv="HOST", port="1", listName="a"))
        == "redis://from-variable:1"
    )
    assert url(trigger("postgresql", "login", host="written", query="SELECT 1")) == "postgres://from-login/"


@pytest.mark.parametrize("name", ["q" * 72, "q" * 80, "q" * 75 + ".fifo"])
def test_an_sqs_queue_may_have_the_longest_name(name):
    source = trigger("aws-sqs-queue", queueURL=f"https://sqs.eu-west-1.amazonaws.com/111122223333/{name}")
    assert converted(scaled_object(source)).worker["queue"] == name


@pytest.mark.parametrize(
    ("source", "variable", "url"),
    [
        (
            trigger("rabbitmq", host="http://mq.shop.svc:15672/", queueName="a"),
            f"amqps://me:{PASSWORD}@mq:5999/",
            "amqps://mq.shop.svc:5999",
        ),
        (
            trigger("nats-jetstream", natsServerMonitoringEndpoint="nats:8222", stream="S", consumer="c"),
            "nats://nats:4333",
            "nats://nats:4333",
        ),
    ],
)
def test_the_pods_own_url_tells_the_port_that_keda_does_not_use(source, variable, url):
    target = deployment(env=variables(OTHER="amqp://elsewhere:1", BROKER=variable))
    result = converted(scaled_object(source), target)
    assert result.server["connection"]["url"] == url
    assert not result.says("taken to be on")
    assert PASSWORD not in result.stdout + result.stderr
    assert converted(scaled_object(source)).says("taken to be on")


def test_an_address_that_is_a_variables_name_is_looked_up():
    target = deployment(env=[{"name": "REDIS_HOST", "value": "cache:6379"}])
    result = converted(scaled_object(redis_list(address="REDIS_HOST")), target)
    assert result.server["connection"] == {"url": "redis://cache:6379"}


def test_a_flag_says_that_a_rabbitmq_queue_is_celerys():
    source = scaled_object(trigger("rabbitmq", host="amqp://mq", queueName="billing", value="1"))
    assert converted(source).server["backend"] == "rabbitmq"
    assert converted(source, flags=["--framework", "celery"]).server["backend"] == "celery"


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (trigger("cpu", value="80"), "has no backend for this trigger"),
        (redis_list(address="other:6379"), "needs another QueueServer"),
        (redis_list("bull:emails:failed"), "failed jobs ask for no pod"),
        (redis_list(listLength="many"), "listLength must be a number above 0"),
        (trigger("redis", address="redis:6379"), "listName is missing"),
        (trigger("rabbitmq", host="http://mq", queueName="a.*", useRegex="true"), "useRegex"),
        (trigger("kafka", bootstrapServers="a:1", consumerGroup="g"), "it has no topic"),
        (trigger("kafka", bootstrapServers="a:1", consumerGroup="g", topic="t", sasl="gssapi"), "sasl"),
        (trigger("kafka", bootstrapServers="a:1", consumerGroup="g" * 256, topic="t"), "kafka.group"),
        (trigger("gcp-pubsub", topicName="t"), "it watches a topic"),
        (trigger("aws-sqs-queue", queueURLFromEnv="QUEUE_URL"), "variable QUEUE_URL of Deployment mailer"),
    ],
)
def test_a_trigger_with_no_equivalent_is_named_and_the_others_are_kept(other, cause):
    result = converted(scaled_object(redis_list(), other))
    assert result.says(f"not carried over: spec.triggers[1] ({other['type']})", cause)
    assert (result.exit_code, result.worker["queue"]) == (0, "emails")


def test_variables_come_from_the_targets_container():
    source = trigger(
        "redis", addressFromEnv="ADDRESS", usernameFromEnv="APP_USER", passwordFromEnv="KEY", listName="a"
    )
    target = deployment(
        envFrom=[{"secretRef": {"name": "app"}, "prefix": "APP_"}, {"configMapRef": {"name": "settings"}}],
        env=[
            {"name": "PORT", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "port"}}},
            {"name": "ADDRESS", "value": "$(HOST):$(PORT)"},
            {"name": "KEY", "valueFrom": {"secretKeyRef": in_app("key")}},
        ],
    )
    target["spec"]["template"]["spec"]["containers"].insert(0, {"name": "proxy"})
    reference = {"name": "mailer", "envSourceContainerName": "app"}
    result = converted(
        scaled_object(source, scaleTargetRef=reference), target, config_map(HOST="redis", port="7000")
    )
    assert result.server["connection"] == {
        "url": "redis://redis:7000",
        "usernameFrom": in_app("USER"),
        "passwordFrom": in_app("key"),
    }
    assert result.says("APP_USER is taken to be key USER of Secret app")


def test_what_cannot_be_seen_is_left_to_a_new_secret():
    source = trigger("redis", "login", listName="a", databaseIndex="2", usernameFromEnv="USER")
    vault = {"secrets": [{"parameter": "password", "path": "kv", "key": "redis"}]}
    result = converted(scaled_object(source), authentication("address", hashiCorpVault=vault))
    secret = f"{result.worker['serverRef']['name']}-connection"
    assert result.server["connection"] == {
        f"{key}From": {"name": secret, "key": key} for key in ("url", "username", "password")
    }
    assert result.says(f"to do: create Secret {secret}", "url: redis://<key address of Secret app>/2")
    assert result.says("the key password", "hashiCorpVault")
    assert result.says("to do: Deployment mailer is not in the input")


def test_authentications_that_need_a_persons_work_say_so():
    assert converted(scaled_object(redis_list(auth="login"))).says("to do", "login is not in the input")

    kind = "ClusterTriggerAuthentication"
    source = scaled_object(redis_list() | {"authenticationRef": {"name": "login", "kind": kind}})
    result = converted(source, authentication("password", "pin", kind=kind, podIdentity={"provider": "aws"}))
    assert result.server["connection"]["passwordFrom"] == in_app("password")
    assert result.says("to do", "copy Secret app from KEDA's namespace")
    assert result.says("to do", "pod identity aws", "serviceAccountName")
    assert result.says("not carried over: parameter pin")


def postgresql(connection):
    return trigger("postgresql", connection=connection, query="SELECT 1", targetQueryValue="1")


@pytest.mark.parametrize(
    ("source", "url"),
    [
        (redis_list(password=PASSWORD), "redis://redis:6379"),
        (redis_list(passwordFromEnv=PASSWORD), "redis://redis:6379"),
        (redis_list(passwordFromEnv="WRITTEN"), "redis://redis:6379"),
        (redis_list(passwordFromEnv="IN_CONFIG_MAP"), "redis://redis:6379"),
        (redis_list(address=f"redis://{PASSWORD}@redis:6379/1"), "redis://redis:6379/1"),
        (redis_list(address=f"me:p@/#{PASSWORD}@redis:6379"), "redis://me@redis:6379"),
        (redis_list(address=f"redis:6380,password={PASSWORD},ssl=True"), None),
        (trigger("rabbitmq", host=f"amqp://me:{PASSWORD}@mq//", queueName="a"), "amqp://me@mq/%2F"),
        (trigger("rabbitmq", host=f"amqp://me:${{{PASSWORD}}}@mq", queueName="a"), "amqp://me@mq"),
        (trigger("rabbitmq", host=f"amqp://me:{PASSWORD}", queueName="a"), None),
        (
            postgresql(f"postgresql://db/shop?password=a@{PASSWORD}&sslmode=disable"),
            "postgres://db/shop?sslmode=disable",
        ),
        (postgresql(f"host=db user=me password='a {PASSWORD}' dbname=shop"), "postgres://me@db/shop"),
        (postgresql(f"postgres://db/shop?sslpassword=a@{PASSWORD}"), None),
        (postgresql(f"postgres://db/shop;password={PASSWORD}"), None),
        (postgresql(f"host=db dbname=shop;password={PASSWORD}"), None),
        (
            trigger(
                "azure-servicebus", connection=f"Endpoint=sb://a.b/;SharedAccessKey={PASSWORD}", queueName="a"
            ),
            "servicebus://a.b",
        ),
        (trigger("aws-sqs-queue", queueURL="a", awsRegion="r", awsEndpoint=f"http://a:{PASSWORD}@b"), None),
        (trigger("mysql", connectionString=PASSWORD), None),
    ],
)
def test_a_password_is_never_printed(source, url):
    applied = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": PASSWORD, "a": PASSWORD}}
    result = converted(
        scaled_object(source, metadata=applied),
        deployment(
            env=[{"name": "WRITTEN", "value": PASSWORD}], envFrom=[{"configMapRef": {"name": "settings"}}]
        ),
        config_map(IN_CONFIG_MAP=PASSWORD),
    )
    assert PASSWORD not in result.stdout + result.stderr
    if url:
        assert result.server["connection"]["url"] == url
        assert result.says("to do: create Secret", "the key password")
    else:
        assert result.says("not carried over: spec.triggers[0]")


def test_a_secret_in_the_input_gives_only_the_names_of_its_keys():
    secret = {"kind": "Secret", "metadata": {"name": "app"}, "stringData": {"ADDRESS": f"{PASSWORD}:6379"}}
    target = deployment(envFrom=[{"secretRef": {"name": name}} for name in ("app", "other")])
    result = converted(
        scaled_object(trigger("redis", addressFromEnv="ADDRESS", listName="a")), target, secret
    )
    assert result.says("redis://<key ADDRESS of Secret app>")
    assert PASSWORD not in result.stdout + result.stderr


def test_workers_share_a_server_within_a_namespace_and_across_runs():
    def source(name, namespace, address="redis:6379"):
        return scaled_object(
            redis_list(f"queue:{name}", address=address), name=name, metadata={"namespace": namespace}
        )

    result = converted(
        source("a", "one"), source("b", "one"), source("c", "one", "other:1"), source("d", "two")
    )
    a, b, c, _ = (each["spec"]["serverRef"]["name"] for each in result.all("Worker"))
    assert a == b != c
    servers = [
        (each["metadata"]["namespace"], each["metadata"]["name"]) for each in result.all("QueueServer")
    ]
    assert servers == [("one", a), ("one", c), ("two", a)]
    assert converted(source("e", "one")).worker["serverRef"]["name"] == a
