"""Brokers that run in a test's namespace, with the user `jobs` and the password `secret`."""

from tests.support.cluster.images import nats_image
from tests.support.cluster.resources import start_server


def start_nats(cluster, namespace):
    image = nats_image(cluster)
    config = {"nats.conf": "jetstream {store_dir: /data}\nauthorization {user: jobs, password: secret}"}
    start_server(
        namespace,
        "nats",
        4222,
        {"image": image, "command": ["nats-server", "-c", "/config/nats.conf"]},
        config,
    )


def start_rabbitmq(cluster, namespace):
    variables = {
        "HOME": "/data",
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_CONFIG_FILE": "/config/rabbitmq.conf",
        "RABBITMQ_ENABLED_PLUGINS_FILE": "/config/plugins",
        "RABBITMQ_MNESIA_BASE": "/data/mnesia",
        "RABBITMQ_LOG_BASE": "/data/logs",
    }
    config = {
        "rabbitmq.conf": "default_user = jobs\ndefault_pass = secret\nlog.console = true\n",
        "plugins": "[rabbitmq_management].",
    }
    container = {
        "image": cluster.base_image("rabbitmq"),
        "env": [{"name": k, "value": v} for k, v in variables.items()],
    }
    start_server(namespace, "rabbitmq", 5672, container, config, more_ports=[15672])
