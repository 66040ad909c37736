"""What follows for a queue when other QueueServers declare it too."""

from collections.abc import Mapping

from oxherd_api.queue_server import QueueSettings, SharedQueue
from oxherd_backends.contract.errors import QueueConflict
from oxherd_operator.scheduler.declarer import Rivals, digest, names_of

_MOST_LISTED = 200


def settings_digest(queue: QueueSettings) -> str | None:
    """Covers what would be written to the backend. None if the entry only names the queue."""
    settings = queue.model_dump_json(exclude={"name", "shared", "retention"}, exclude_none=True)
    return None if settings == "{}" else digest(settings)


def may_apply(queue: str, settings: str | None, rivals: Rivals) -> bool:
    """Two QueueServers would otherwise undo each other's settings at every pass."""
    if settings is None:
        return not any(rival.settings for rival in rivals.all)
    if first := next((rival for rival in rivals.earlier if rival.settings not in (None, settings)), None):
        raise QueueConflict(
            f"QueueServer {first.server} already declares the queue {queue} on this server, with other "
            "settings: give both the same entry in spec.queues, or each its own prefix, schema or queue names"
        )
    return True


def unintended(rivals: Mapping[str, Rivals]) -> list[SharedQueue]:
    names = sorted(name for name in rivals if rivals[name].all)[:_MOST_LISTED]
    return [SharedQueue(name=name, servers=names_of(rivals[name].all)) for name in names]
