"""The application in shop.py as an image, with the Celery that the tests have installed already,
and as a team's own Deployment.
"""

import shutil
from pathlib import Path

from hack.commands import locked
from hack.tools import CACHE
from tests.support.cluster.packages import copy_packages

CONTAINERFILE = """ARG BASE
FROM ${BASE}
COPY app /app
WORKDIR /app
ENV PYTHONUNBUFFERED=1
RUN python -m compileall -q /app
ENTRYPOINT ["python", "-m", "celery", "--app=shop"]
"""


def celery_image(cluster):
    """All its packages are pure Python, so they run on the image's version too."""
    folder = CACHE / "contexts/celery"
    with locked("context-celery"):
        shutil.rmtree(folder, ignore_errors=True)
        copy_packages(folder / "app", "celery", "redis", "packaging")  # kombu needs both for Redis
        shutil.copy2(Path(__file__).with_name("shop.py"), folder / "app")
        (folder / "Containerfile").write_text(CONTAINERFILE)
        return cluster.build_image(folder, base=cluster.base_image("python"))


def celery_deployment(image, name="billing", grace=30, **container):
    """Its broker's URL is in the Secret `app`, unless `container` says otherwise."""
    container = {
        "name": "celery",
        "image": image,
        "args": ["worker", "--concurrency=2", "--without-heartbeat", "--without-mingle"],
        "envFrom": [{"secretRef": {"name": "app"}}],
        "resources": {"requests": {"cpu": "100m"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    } | container
    user = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    labels = {"app": name}
    pod = {"containers": [container], "securityContext": user, "terminationGracePeriodSeconds": grace}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": f"{name}-worker"},
        "spec": spec,
    }
