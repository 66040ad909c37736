"""Whole passes over a Worker, against a stand-in for the API."""

import pytest

from oxherd_api.kinds import CONFIG_MAP, Key, Kind
from oxherd_api.queue_server import QueueServer
from oxherd_api.worker import Worker
from oxherd_operator.controller.reconciler import Context
from oxherd_operator.controller.worker.reconciler import WorkerReconciler
from oxherd_operator.kube.client import ApiError
from tests.support.kstatus import conditions
from tests.support.manifests import code, queue_server, worker
from tests.support.objects import IMAGES, reported, stored
from tests.support.status_api import StatusApi

pytestmark = pytest.mark.unit

MAILER = Key("shop", "mailer")


class Api(StatusApi):
    manager = "test"
    failure = None

    async def get(self, kind, key):
        if self.failure:
            raise self.failure
        return code()

    async def create(self, event):
        pass


def reconciler_with(api):
    context = Context(api, IMAGES)
    api.by_kind = context.caches.by_kind
    return WorkerReconciler(context), context.caches


@pytest.mark.parametrize(
    ("spec", "failure", "reason"),
    [
        ({"timeout": "999999h"}, None, "InvalidSpec"),
        ({}, ApiError(500, "etcdserver: leader changed"), "ApiError"),
    ],
)
async def test_a_pass_that_fails_does_not_forget_how_many_pods_were_chosen(spec, failure, reason):
    reconciler, caches = reconciler_with(api := Api())
    api.failure = failure
    scaling = {"replicas": 5, "demand": 5, "reason": "Backlog", "message": "busy"}
    caches.by_kind[QueueServer.KIND].put(stored(queue_server(), {"observedGeneration": 1}))
    caches.by_kind[Worker.KIND].put(stored(worker(autoscaling={}, **spec), {"scaling": scaling}))

    await reconciler.reconcile(MAILER)

    status = caches.by_kind[Worker.KIND].get(MAILER)["status"]
    assert (conditions(status)["Ready"]["reason"], status.get("scaling")) == (reason, scaling)


async def test_the_events_of_a_pass_whose_status_write_fails_are_posted_once_by_the_next():
    class FailsOnce(Api):
        async def get(self, kind, key):
            return code() if kind == CONFIG_MAP else None

        async def apply(self, body, subresource=None):
            if subresource is None:
                self.by_kind[Kind.of(body)].put(child := stored(body))
                return child
            if failures:
                raise failures.pop()
            return await super().apply(body, subresource)

        async def create(self, event):
            posted.append(event["reason"])

    failures, posted = [ApiError(500, "etcdserver: leader changed")], []
    reconciler, caches = reconciler_with(FailsOnce())
    scaling = {"replicas": 0, "reason": "Fixed", "message": ""}
    caches.by_kind[QueueServer.KIND].put(stored(queue_server(), {"observedGeneration": 1}))
    ready = reported("Ready", True, "ScaledToZero")
    caches.by_kind[Worker.KIND].put(stored(worker(), {"scaling": scaling, "conditions": [ready]}))

    with pytest.raises(ApiError):
        await reconciler.reconcile(MAILER)
    assert posted == []
    for _ in range(2):
        await reconciler.reconcile(MAILER)
    assert posted == ["Created", "ScaledUp"]
