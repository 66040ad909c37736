from unittest.mock import AsyncMock

import pytest

from oxherd_api.kinds import DEPLOYMENT, Key
from oxherd_operator.controller.worker.targets.ownership import disown_replicas

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(("applier", "is_disowned"), [("helm", True), ("argocd-controller", False)])
async def test_argo_cd_can_go_on_ignoring_the_replicas_as_oxherds(applier, is_disowned):
    client = AsyncMock(manager="oxherd-operator")
    managers = [[applier, "Apply"], ["oxherd-operator", "Update"]]
    await disown_replicas(client, DEPLOYMENT, Key("shop", "billing"), managers)
    assert client.edit.called == is_disowned
