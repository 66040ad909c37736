"""A cache of the objects of one kind.

Objects are kept as JSON bytes. That takes a fraction of the memory of dicts, parsing one back takes
microseconds, and nobody can change a cached object by accident.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from pydantic_core import from_json, to_json

from oxherd_api.kinds import Json, Key

Listener = Callable[[Json | None, Json | None], None]
"""Called with an object as it was and as it is. None stands for its absence."""


class _Entry(NamedTuple):
    uid: str
    version: int
    body: bytes


def version_of(body: Json) -> int:
    return int(body["metadata"]["resourceVersion"])


class Cache:
    def __init__(self, indexer: Callable[[Json], Iterable[Hashable]] = lambda _: ()) -> None:
        """`indexer` gives the values under which `by_index` finds an object."""
        self._indexer = indexer
        self._entries: dict[Key, _Entry] = {}
        self._index: dict[Hashable, set[Key]] = {}
        self.listeners: list[Listener] = []

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def keys(self) -> list[Key]:
        return list(self._entries)

    def get(self, key: Key) -> Json | None:
        entry = self._entries.get(key)
        return from_json(entry.body) if entry else None

    def bodies(self) -> list[Json]:
        return [from_json(entry.body) for entry in self._entries.values()]

    def index_values(self) -> list[Hashable]:
        return list(self._index)

    def keys_by_index(self, value: Hashable) -> list[Key]:
        return sorted(self._index.get(value, ()))

    def by_index(self, value: Hashable) -> list[Json]:
        return [from_json(self._entries[key].body) for key in self.keys_by_index(value)]

    def put(self, body: Json) -> None:
        key, metadata = Key.of(body), body["metadata"]
        if key in self._entries and self._entries[key].version >= version_of(body):
            return
        metadata.pop("managedFields", None)
        metadata.get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
        self._replace(key, body)

    def refresh(self, body: Json) -> None:
        """Cache the response to a write before the watch delivers it, unless the object was deleted
        meanwhile.
        """
        if self._holds(body):
            self.put(body)

    def remove(self, body: Json) -> None:
        if self._holds(body):
            self._replace(Key.of(body), None)

    def keep_only(self, uids: set[str], listed_at: int) -> None:
        """Drop what a list no longer shows: a deletion during a gap in a watch is never delivered."""
        for key, entry in list(self._entries.items()):
            if entry.uid not in uids and entry.version <= listed_at:
                self._replace(key, None)

    def _holds(self, body: Json) -> bool:
        entry = self._entries.get(Key.of(body))
        return entry is not None and entry.uid == body["metadata"]["uid"]

    def _replace(self, key: Key, new: Json | None) -> None:
        if old := self.get(key):
            del self._entries[key]
            for value in set(self._indexer(old)):
                self._index[value].remove(key)
                if not self._index[value]:
                    del self._index[value]
        if new:
            self._entries[key] = _Entry(new["metadata"]["uid"], version_of(new), to_json(new))
            for value in self._indexer(new):
                self._index.setdefault(value, set()).add(key)
        for listener in self.listeners:
            listener(old, new)
