"""Telling from a Redis key which framework wrote it, and which queue it belongs to."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from oxherd_cli.keda.celery_keys import SHARED_KEYS, read_celery_key
from oxherd_cli.keda.clues import Clues
from oxherd_cli.keda.fields import Json
from oxherd_cli.keda.notes import Notes, Unconvertible

_BULL = re.compile(
    r"(?P<prefix>.+):(?P<queue>[^:]+):(?P<state>wait|waiting|paused|active|delayed|priority|prioritized"
    r"|waiting-children|marker|failed|completed)"
)
_ONLY_BULLMQ = {"prioritized", "waiting-children", "marker"}
_N8N_QUEUE = "jobs"
_RQ = re.compile(r"rq:(?P<state>queue|wip|scheduled):(?P<queue>.+?)(:intermediate)?")
_LARAVEL = re.compile(r"(?P<prefix>.*?)queues:(?P<queue>.+?)(:(?P<state>delayed|reserved|notify))?")
_SIDEKIQ = re.compile(r"(?:(?P<namespace>.+?):)??queue:(?P<queue>.+)")
_SHARED_KEYS = dict.fromkeys(SHARED_KEYS, "celery") | dict.fromkeys(("schedule", "retry"), "sidekiq")
_SCHEDULED = {"type": "sortedSet", "count": "delayed", "scores": "seconds"}
_RQ_KEYS = [
    {"key": "rq:queue:{queue}"},
    {"key": "rq:ready:{queue}", "type": "sortedSet"},
    {"key": "rq:queue:{queue}:intermediate", "count": "active"},
    {"key": "rq:wip:{queue}", "type": "sortedSet", "count": "active"},
    {"key": "rq:scheduled:{queue}", **_SCHEDULED},
    {"key": "rq:failed:{queue}", "type": "sortedSet", "count": "failed"},
]


@dataclass(frozen=True)
class Layout:
    backend: str
    queue: str
    settings: Json = field(default_factory=dict)
    holds_waiting_jobs: bool = True
    plain_keys: list[Json] | None = None
    """What `rediskeys` can count of it, on a server that its own backend does not support."""
    framework: str | None = None
    """Whose keys they are, if the backend is not named after it."""


def recognise(key: str, clues: Clues, notes: Notes) -> Layout:
    readers: list[Callable[[str, Clues, Notes], Layout | None]] = [_bull, _rq, _laravel, _sidekiq, _celery]
    if clues.running("celery"):
        readers = [_celery]
    elif "celery" in clues.flags and "sidekiq" not in clues.flags and not clues.program:
        readers = [_bull, _celery]
    for reader in () if "none" in clues.flags else readers:
        if layout := reader(key, clues, notes):
            return layout
    notes.check(
        "a key of no known framework is counted as a list, so running jobs are not seen. For another type, "
        "set rediskeys.keys. If it is Celery's, pass --framework celery"
    )
    return Layout("rediskeys", key)


def is_shared_key(key: str, backend: str | None = None) -> bool:
    """Whether a key holds jobs of all of a framework's queues, so that its backend reads it anyway."""
    owner = _SHARED_KEYS.get(key.rpartition(":")[2])
    return owner is not None and backend in (None, owner)


def _bull(key: str, clues: Clues, notes: Notes) -> Layout | None:
    if not (found := _BULL.fullmatch(key)):
        return None
    prefix, queue, state = found["prefix"], found["queue"], found["state"]
    siblings = (_BULL.fullmatch(other) for other in clues.keys)
    states = {other["state"] for other in siblings if other and other["prefix"] == prefix}
    n8n = clues.running("bull")
    if not (n8n or "bull" in prefix.lower() or states & {"wait", *_ONLY_BULLMQ}):
        return None
    if state in ("failed", "completed"):
        raise Unconvertible(f"{state} jobs ask for no pod")
    if state == "waiting":
        notes.check("Bull and BullMQ have no key that ends in :waiting, so KEDA saw no jobs. Oxherd does")
    if n8n and queue == _N8N_QUEUE and n8n.prefix and n8n.prefix != prefix:
        prefix = n8n.prefix
        notes.check("the key does not begin with n8n's QUEUE_BULL_PREFIX, so KEDA saw no jobs. Oxherd does")
    settings = {"prefix": prefix}
    holds_waiting_jobs = state in ("wait", "waiting")
    if not _is_old_bull(states, clues, notes):
        return Layout("redis", queue, settings, holds_waiting_jobs)
    keys = [{"key": f"{prefix}:{{queue}}:wait"}, {"key": f"{prefix}:{{queue}}:active", "count": "active"}]
    return Layout("bull", queue, settings, holds_waiting_jobs, keys)


def _is_old_bull(states: set[str], clues: Clues, notes: Notes) -> bool:
    if "bullmq" in clues.flags:
        if clues.running("bull"):
            notes.check(f"{clues.workload} runs n8n, which uses Bull, but --framework bullmq overrules that")
        return False
    if clues.running("bull"):
        return True
    if states & _ONLY_BULLMQ:
        return False
    if "bull" in clues.flags:
        return True
    if clues.workload.mentions("bullmq"):
        return False
    if "priority" in states:
        notes.check("the key :priority is taken to be Bull's. For an old BullMQ, pass --framework bullmq")
        return True
    notes.check(
        "Bull and BullMQ cannot be told apart by these keys, and BullMQ is assumed. "
        "If the application uses the package bull, pass --framework bull"
    )
    return False


def _rq(key: str, clues: Clues, notes: Notes) -> Layout | None:
    found = _RQ.fullmatch(key)
    return found and Layout(
        "rediskeys", found["queue"], {"keys": _RQ_KEYS}, found["state"] == "queue", framework="rq"
    )


def _laravel(key: str, clues: Clues, notes: Notes) -> Layout | None:
    if not (found := _LARAVEL.fullmatch(key)):
        return None
    waiting = f"{found['prefix']}queues:{{queue}}"
    keys = [
        {"key": waiting},
        {"key": f"{waiting}:reserved", "type": "sortedSet", "count": "active"},
        {"key": f"{waiting}:delayed", **_SCHEDULED},
    ]
    return Layout("rediskeys", found["queue"], {"keys": keys}, found["state"] is None, framework="laravel")


def _sidekiq(key: str, clues: Clues, notes: Notes) -> Layout | None:
    if not (found := _SIDEKIQ.fullmatch(key)):
        return None
    if not clues.says("sidekiq") and not clues.workload.mentions("sidekiq"):
        if found["namespace"] or clues.workload.mentions("celery"):
            return None
        notes.check("keys that begin with queue: are taken to be Sidekiq's. If not, pass --framework none")
    keys = [{"key": key.removesuffix(found["queue"]) + "{queue}"}]
    return Layout("sidekiq", found["queue"], {"namespace": found["namespace"]}, plain_keys=keys)


def _celery(key: str, clues: Clues, notes: Notes) -> Layout | None:
    if not (found := read_celery_key(key, clues, notes)):
        return None
    queue, settings = found
    return Layout(
        "celery", queue, settings, plain_keys=[{"key": (settings["globalKeyprefix"] or "") + "{queue}"}]
    )
