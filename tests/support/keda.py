"""KEDA's manifests, and what `oxherd from-keda` makes of them."""

from dataclasses import dataclass

import typer
import yaml
from typer.testing import CliRunner

from oxherd_api.queue_server import QueueServerSpec
from oxherd_api.worker import WorkerSpec
from oxherd_cli.keda import command

SPECS = {"QueueServer": QueueServerSpec, "Worker": WorkerSpec}
APP = typer.Typer(add_completion=False)  # building all of the commands would take most of each test's time
APP.command()(command.from_keda)


def trigger(kind, auth=None, **metadata):
    return {"type": kind, "metadata": metadata} | ({"authenticationRef": {"name": auth}} if auth else {})


def redis_list(key="bull:emails:wait", kind="redis", **metadata):
    return trigger(kind, **{"address": "redis:6379", "listName": key} | metadata)


def cron(start, end, replicas="3", timezone="UTC"):
    return trigger("cron", start=start, end=end, timezone=timezone, desiredReplicas=replicas)


def scaled_object(*triggers, name="mailer", metadata=None, **spec):
    return {
        "apiVersion": "keda.sh/v1alpha1",
        "kind": "ScaledObject",
        "metadata": {"name": name} | (metadata or {}),
        "spec": {"scaleTargetRef": {"name": name}, "triggers": list(triggers or [redis_list()])} | spec,
    }


def scaled_job(*triggers, name="encoder", container=None, pod=None, job=None, metadata=None, **spec):
    pod = {"containers": [{"name": "app", "image": "encoder"} | (container or {})]} | (pod or {})
    return {
        "apiVersion": "keda.sh/v1alpha1",
        "kind": "ScaledJob",
        "metadata": {"name": name} | (metadata or {}),
        "spec": {
            "jobTargetRef": {"template": {"spec": pod}} | (job or {}),
            "triggers": list(triggers or [redis_list(listLength="1")]),
        }
        | spec,
    }


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def queues_of(worker):
    return [worker["queue"]] if "queue" in worker else [each["name"] for each in worker["queues"]]


def authentication(*parameters, name="login", kind="TriggerAuthentication", **spec):
    """Each parameter comes from the key of the same name in the Secret `app`."""
    references = [{"parameter": each, "name": "app", "key": each} for each in parameters]
    spec = {"secretTargetRef": references} | spec
    return {"apiVersion": "keda.sh/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def in_app(key):
    return {"name": "app", "key": key}


def deployment(replicas=0, **container):
    labels = {"app": "mailer"}
    pod = {"containers": [{"name": "app", "image": "mailer"} | container]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "mailer"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def config_map(**data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": data}


@dataclass
class Converted:
    exit_code: int
    stdout: str
    stderr: str

    def __post_init__(self):
        self.objects = list(yaml.safe_load_all(self.stdout))
        for each in self.objects:
            SPECS[each["kind"]].model_validate(each["spec"])

    def all(self, kind):
        return [each for each in self.objects if each["kind"] == kind]

    @property
    def server(self):
        (server,) = self.all("QueueServer")
        return server["spec"]

    @property
    def worker(self):
        (worker,) = self.all("Worker")
        return worker["spec"]

    def says(self, *phrases):
        """Whether a line of standard error has all the phrases, and a comment repeats that line."""
        comments = " ".join(
            word for line in self.stdout.splitlines() if line[:1] == "#" for word in line[1:].split()
        )
        lines = (line for line in self.stderr.splitlines() if all(phrase in line for phrase in phrases))
        return any(" ".join(line.split()) in comments for line in lines)


def from_keda(*arguments, stdin=None):
    result = CliRunner().invoke(APP, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    return Converted(result.exit_code, result.stdout, result.stderr)


def converted(*objects, flags=()):
    return from_keda("-", *flags, stdin=yaml.dump_all(objects, Dumper=yaml.CSafeDumper))


def one_of_each():
    """A ScaledObject for each backend, with every policy among them, and what they refer to."""
    behavior = {"scaleUp": {"policies": [{"type": "Pods", "value": 2, "periodSeconds": 30}]}}
    queue_url = "https://sqs.eu-west-1.amazonaws.com/111122223333/emails"
    triggers = {
        "bullmq": redis_list("{jobs}:emails:wait", "redis-cluster", auth="login", enableTLS="true"),
        "bull": redis_list("bull:emails:priority", "redis-sentinel", sentinelMaster="main", username="a:b"),
        "celery": redis_list("celery", password="hunter2", enableTLS="true", unsafeSsl="true", auth="login"),
        "sidekiq": redis_list("queue:on", databaseIndex="2"),
        "rq": redis_list("rq:queue:y"),
        "laravel": redis_list("shop_database_queues:1e3"),
        "stream": trigger("redis-streams", address="[::1]:6379", stream="events", consumerGroup="0o7"),
        "sql": trigger("postgresql", auth="login", query="SELECT count(*)\nFROM jobs", targetQueryValue="2"),
        "rabbitmq": trigger("rabbitmq", host="https://jobs:p@ss@rabbit:15671/shop", queueName="emails"),
        "kafka": trigger(
            "kafka", "login", bootstrapServers="a:1,b:2", consumerGroup="g", topic="t", tls="enable"
        ),
        "nats": trigger("nats-jetstream", natsServerMonitoringEndpoint="nats:8222", stream="S", consumer="c"),
        "sqs": trigger("aws-sqs-queue", queueURL=queue_url),
        "pubsub": trigger("gcp-pubsub", subscriptionName="projects/shop/subscriptions/emails"),
        "servicebus": trigger("azure-servicebus", "login", topicName="orders", subscriptionName="mail"),
    }
    return [
        authentication("password", "connection", "ca", "cert", "key"),
        *(scaled_object(each, name=name) for name, each in triggers.items()),
        scaled_object(
            redis_list("bull:emails:wait"),
            redis_list("bull:texts:wait"),
            cron("0 22 * * 1-5", "0 6 * * 1-5", "50", "Europe/Berlin"),
            name="policies",
            scaleTargetRef={"kind": "StatefulSet", "name": "mailer"},
            minReplicaCount=1,
            maxReplicaCount=20,
            fallback={"failureThreshold": 3, "replicas": 0},
            advanced={"horizontalPodAutoscalerConfig": {"behavior": behavior}},
        ),
        *(
            scaled_object(
                name=f"paused-{pods}", metadata={"annotations": {"autoscaling.keda.sh/paused-replicas": pods}}
            )
            for pods in "02"
        ),
        scaled_object(name="paused", metadata={"annotations": {"autoscaling.keda.sh/paused": "true"}}),
        scaled_job(
            container={"env": variables(LEVEL="3", PASSWORD="hunter2"), "ports": [{"containerPort": 80}]},
            pod={"terminationGracePeriodSeconds": 60, "securityContext": {"runAsNonRoot": True}},
            job={"activeDeadlineSeconds": 600, "ttlSecondsAfterFinished": 0},
        ),
        scaled_job(triggers["sqs"], name="resizer", container={"command": ["resize"], "args": ["-q", "9"]}),
    ]
