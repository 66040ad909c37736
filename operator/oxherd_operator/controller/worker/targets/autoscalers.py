"""The HPAs and ScaledObjects on Workers' targets.

They are listed, not watched: KEDA's CRD comes and goes, and nothing is kept of those on other workloads.
"""

from collections.abc import Callable
from http import HTTPStatus

from oxherd_api.kinds import HORIZONTAL_POD_AUTOSCALER, SCALED_OBJECT
from oxherd_operator.controller.worker.targets.identity import TargetId
from oxherd_operator.kube.client import Client, ignoring


async def find_autoscalers(
    client: Client, namespace: str, is_named: Callable[[TargetId], bool]
) -> dict[TargetId, str]:
    """The kind and name of what scales each target. A ScaledObject is named before the HPA that it made."""
    found: dict[TargetId, str] = {}
    for kind in (SCALED_OBJECT, HORIZONTAL_POD_AUTOSCALER):
        with ignoring(HTTPStatus.NOT_FOUND):
            async for page in client.pages(kind, namespace, {}):
                for body in page["items"] or ():
                    target = TargetId.parse(namespace, body.get("spec", {}).get("scaleTargetRef", {}))
                    if is_named(target):
                        found.setdefault(target, f"{kind.name} {body['metadata']['name']}")
    return found
