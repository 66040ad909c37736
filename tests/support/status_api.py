"""A stand-in for the one API call that the scheduler and the sidecar make: applying a status."""

from oxherd_api.kinds import Key, Kind
from oxherd_operator.kube.client import ApiError
from tests.support.objects import next_version


class StatusApi:
    """With a single author, an apply replaces the status."""

    def __init__(self, stores=None):
        self.by_kind = stores or {}
        self.writes = []

    async def apply(self, body, subresource):
        assert subresource == "status"
        live = self.by_kind[Kind.of(body)].get(Key.of(body))
        version = live["metadata"]["resourceVersion"]
        if body["metadata"].get("resourceVersion", version) != version:
            raise ApiError(409, "the object has been modified")
        self.writes.append(body)
        return live | {
            "status": body["status"],
            "metadata": live["metadata"] | {"resourceVersion": next_version()},
        }
