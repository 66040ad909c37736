"""The images that cluster tests run beside Oxherd's own. As a program, this builds them all."""

import shutil
from pathlib import Path

from hack.cluster.launcher import Cluster
from hack.commands import locked, plain_errors
from hack.tools import CACHE, tool
from tests.support.celery.image import celery_image
from tests.support.cluster.packages import copy_packages
from tests.support.cluster.release import RELEASES, released_checkout
from tests.support.manifests import EXAMPLES
from tests.support.peer import NODE_FOLDER
from tests.support.ruby.sidekiq import sidekiq_image

SHOP = "import os\ndef ship(job): return os.environ['REGION']\n"


def _build(cluster, name, base, instructions, files=None):
    folder = CACHE / "contexts" / name
    with locked(f"context-{name}"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "Containerfile").write_text(f"ARG BASE\nFROM ${{BASE}}\n{instructions}\n")
        for file, content in (files or {}).items():
            (folder / file).write_bytes(content)
        return cluster.build_image(folder, base)


def shop_image(cluster, base=None):
    """A user's image on a worker image, with the handler `shop:ship`."""
    return _build(cluster, "shop", base, "WORKDIR /srv\nCOPY shop.py /srv/", {"shop.py": SHOP.encode()})


def newer_worker_image(cluster):
    return _build(cluster, "newer", None, "ENV NEWER=1")


def nats_image(cluster):
    files = {"nats-server": Path(tool("nats-server")).read_bytes()}
    return _build(
        cluster, "nats", cluster.images.redis, "COPY --chmod=755 nats-server /usr/local/bin/", files
    )


def sqs_image(cluster):
    """moto, on the worker image, which has those of its dependencies that are compiled."""
    folder = CACHE / "contexts/sqs"
    with locked("context-sqs"):
        if not (folder / "Containerfile").exists():
            in_the_base = ("botocore", "cryptography", "requests", "PyYAML")
            copy_packages(folder / "moto", "moto", "flask", "flask-cors", without=in_the_base)
            instructions = "COPY moto /moto\nENV PYTHONPATH=/moto AWS_EC2_METADATA_DISABLED=true"
            (folder / "Containerfile").write_text(f"ARG BASE\nFROM ${{BASE}}\n{instructions}\n")
        return cluster.build_image(folder)


def node_worker_image(cluster):
    """examples/node-worker, with the packages that the tests have installed already."""
    folder = CACHE / "contexts/node-worker"
    with locked("context-node-worker"):
        shutil.copytree(EXAMPLES / "node-worker", folder, dirs_exist_ok=True)
        shutil.copytree(NODE_FOLDER / "node_modules", folder / "node_modules", dirs_exist_ok=True)
        return cluster.build_image(folder, base=cluster.base_image("nodejs"))


def django_image(cluster):
    return cluster.build_image(EXAMPLES / "django")


def build_all(cluster):
    for name in ("postgres", "rabbitmq"):
        cluster.base_image(name)
    for build in (
        shop_image,
        newer_worker_image,
        nats_image,
        sqs_image,
        node_worker_image,
        celery_image,
        django_image,
        sidekiq_image,
    ):
        build(cluster)
    for release in RELEASES:
        shop_image(cluster, cluster.build_images(released_checkout(release)).worker)


if __name__ == "__main__":
    with plain_errors():
        build_all(Cluster().up())
