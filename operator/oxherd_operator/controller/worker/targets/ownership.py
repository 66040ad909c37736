"""Giving up the ownership of a target's replicas.

Server-side apply, as in Helm 4, refuses to change a field that another manager owns. With Oxherd's entry gone
from `managedFields`, a chart that names `replicas` still upgrades. Argo CD needs no such help, since it
forces its changes, and its `managedFieldsManagers` ignores the replicas only while Oxherd owns them.
"""

from http import HTTPStatus

from oxherd_api.kinds import DEPLOYMENT, STATEFUL_SET, Json, Key, Kind
from oxherd_operator.kube.client import Client, ignoring

_ARGO_CD = "argocd-controller"


def managers_of(body: Json) -> list[list[str]]:
    return [[each["manager"], each["operation"]] for each in body["metadata"].get("managedFields", [])]


async def disown_replicas(client: Client, kind: Kind, key: Key, managers: list[list[str]]) -> None:
    ours = [client.manager, "Update"]
    may_patch = kind in (DEPLOYMENT, STATEFUL_SET)
    appliers = {manager for manager, operation in managers if operation == "Apply"}
    if not (may_patch and ours in managers and appliers) or _ARGO_CD in appliers:
        return
    path = f"/metadata/managedFields/{managers.index(ours)}"
    is_ours = {"op": "test", "path": f"{path}/manager", "value": client.manager}
    # If the list has changed since it was read, that change brings another pass.
    with ignoring(HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.NOT_FOUND):
        await client.edit(kind, key, [is_ours, {"op": "remove", "path": path}])
