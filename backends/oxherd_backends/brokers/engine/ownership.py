"""What Oxherd may do to a queue. All that it creates carries a mark, and anything else is someone else's.

Each driver knows where its broker keeps a mark. What a mark allows is decided here.
"""

import logging
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from oxherd_backends.brokers.engine.broker import Queue

log = logging.getLogger(__name__)


class Setting(NamedTuple):
    """What Oxherd wants in one field of a queue."""

    value: Any
    rule: Literal["retry_limit", "visibility_timeout"] | None = None
    """The delivery rule by which a manifest sets this field, if there is one."""


def values_of(wanted: Mapping[str, Setting]) -> dict[str, Any]:
    return {name: setting.value for name, setting in wanted.items()}


def changes(
    queue: Queue, found: Mapping[str, Any], wanted: Mapping[str, Setting], *, is_marked: bool
) -> dict[str, Any]:
    """The fields to write. Without a mark, those are only the ones that the manifest sets."""
    return {
        name: setting.value
        for name, setting in wanted.items()
        if found.get(name) != setting.value and (is_marked or setting.rule in queue.explicit_rules)
    }


def may_delete(what: str, *, is_marked: bool) -> bool:
    if not is_marked:
        log.warning("keeping %s, since nothing shows that Oxherd created it", what)
    return is_marked


def was_made_by_release(
    found: Mapping[str, Any], as_released: Mapping[str, Any], created_at: float = 0, not_before: float = 0
) -> bool:
    """Whether to give a mark to something that a release provisioned without one.

    Releases also took over what they were merely pointed at. That shows in an earlier time of creation, or
    in a field that they never wrote. Every empty value counts as the same, since brokers omit them.
    """
    return created_at >= not_before and all(
        (found.get(name) or None) == (value or None) for name, value in as_released.items()
    )
