"""Taking Celery's Redis keys apart: a prefix, a queue's name, and a priority."""

import re

from oxherd_cli.keda.clues import Clues
from oxherd_cli.keda.fields import Json
from oxherd_cli.keda.notes import Notes

SHARED_KEYS = ("unacked", "unacked_index")
# Outside double quotes, YAML leaves the escapes of Celery's separator as they are.
_PRIORITY = re.compile(r"(?P<queue>.+)(\x06\x16|\\x06\\x16|(?P<colon>:))(?P<step>[0-9])")
_USUAL_STEPS = {0, 3, 6, 9}
_DEFAULT_QUEUE = "celery"
_USUAL_ENDS = (":", "}")


def is_celery(queue: str, clues: Clues, notes: Notes) -> bool:
    if "none" in clues.flags or clues.says("celery"):
        return "none" not in clues.flags
    if any("celery" in name for name in (queue, *clues.keys)) or clues.workload.mentions("celery"):
        notes.check("the queues are taken to be Celery's. If they are not, pass --framework none")
        return True
    return False


def read_celery_key(key: str, clues: Clues, notes: Notes) -> tuple[str, Json] | None:
    """The key's queue and the backend's settings, if it is Celery's."""
    program = clues.running("celery")
    named = program.queues if program else ()
    priorities = {
        other: found
        for other in clues.keys
        if (found := _PRIORITY.fullmatch(other))
        and other not in named
        and (not found["colon"] or found["queue"] in clues.keys or found["queue"].endswith(named))
    }
    has_colons = any(found["colon"] for found in priorities.values())
    unacked = next((other for other in clues.keys if other.rpartition(":")[2] in SHARED_KEYS), None)
    if not (unacked or (priorities and not has_colons) or is_celery(key, clues, notes)):
        return None
    lists = {other: priorities[other]["queue"] if other in priorities else other for other in clues.keys}
    prefix = (
        unacked.rpartition("unacked")[0] if unacked else _prefix([*lists.values()] or [key], clues, notes)
    )
    settings: Json = {"globalKeyprefix": prefix or None, "sep": ":" if has_colons else None}
    if not (steps := {int(found["step"]) for found in priorities.values()}) <= _USUAL_STEPS:
        settings["prioritySteps"] = sorted({0, *steps})
    return lists.get(key, key).removeprefix(prefix), settings


def _prefix(lists: list[str], clues: Clues, notes: Notes) -> str:
    """The application's global_keyprefix. With a wrong one, Oxherd's questions reach no worker."""
    program = clues.running("celery")
    named, stated = (program.queues, program.prefix) if program else ((), None)

    def shared(*prefixes: str) -> str:
        return next((each for each in prefixes if all(_begins(name, each) for name in lists)), "")

    def before(*queues: str) -> list[str]:
        ends = sorted(queues, key=len, reverse=True)
        starts = (name.removesuffix(end) for end in ends for name in lists if name.endswith(end))
        return [start for start in starts if start and not start[-1].isalnum()]

    if set(lists) & set(named):
        return ""
    if stated and (prefix := shared(f"{stated}:", stated)):
        return prefix
    if (prefix := shared(*before(*named))).endswith(_USUAL_ENDS):
        return prefix
    if program and program.names_all_queues and not prefix:
        return ""
    if prefix or (prefix := shared(*before(_DEFAULT_QUEUE))).endswith(_USUAL_ENDS):
        notes.check(
            f"{prefix} is taken to be the prefix of Celery's keys. If the application sets no "
            "global_keyprefix, remove celery.globalKeyprefix and put it back into each queue's name"
        )
        return prefix
    if possible := prefix or shared(*re.findall(r"^[^:}]+(?:\}:?|:)", lists[0])):
        notes.check(
            f"each key is taken to be a queue's whole name. If {possible} is the application's "
            "global_keyprefix, move it to celery.globalKeyprefix, or running tasks are not seen"
        )
    return ""


def _begins(name: str, prefix: str) -> bool:
    return name.startswith(prefix) and name != prefix
