"""A cache of the objects of one kind.

Objects are kept as JSON bytes. That takes a fraction of the memory of dicts, parsing one back takes
microseconds, and nobody can change a cached object by accident.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, KeysView
from contextlib import contextmanager
from typing import NamedTuple

from pydantic_core import from_json, to_json

from oxherd_api.kinds import Json, Key

Listener = Callable[[Json | None, Json | None], None]
"""Called with an object as it was and as it is. None stands for its absence."""
Indexer = Callable[[Json], Iterable[Hashable]]
"""Gives the values under which `by_index` finds an object."""


class _Entry(NamedTuple):
    uid: str
    version: int
    body: bytes


def version_of(body: Json) -> int:
    return int(body["metadata"]["resourceVersion"])


class Cache:
    def __init__(self, *indexers: Indexer, trim: Callable[[Json], Json] | None = None) -> None:
        """`trim` gives the part of an object that is kept."""
        self.indexers = [*indexers]
        self._trim = trim
        self._entries: dict[Key, _Entry] = {}
        self._index: dict[Hashable, set[Key]] = {}
        self.listeners: list[Listener] = []
        self.removal_listeners: list[Callable[[Json], object]] = []
        """Called with an object that is gone, also if another has taken its name."""

    def __contains__(self, key: Key) -> bool:
        return key in self._entries

    def keys(self) -> list[Key]:
        return list(self._entries)

    def get(self, key: Key) -> Json | None:
        entry = self._entries.get(key)
        return from_json(entry.body) if entry else None

    def bodies(self) -> list[Json]:
        return [from_json(entry.body) for entry in self._entries.values()]

    def index_values(self) -> KeysView[Hashable]:
        return self._index.keys()

    def keys_by_index(self, value: Hashable) -> list[Key]:
        return sorted(self._index.get(value, ()))

    def by_index(self, value: Hashable) -> list[Json]:
        return [from_json(self._entries[key].body) for key in self.keys_by_index(value)]

    @contextmanager
    def replayed_to(self, listener: Listener) -> Iterator[None]:
        """Tell a listener of all that there is, and then of each change."""
        self.listeners.append(listener)
        try:
            for body in self.bodies():
                listener(None, body)
            yield
        finally:
            self.listeners.remove(listener)

    def put(self, body: Json) -> None:
        key = Key.of(body)
        if key in self._entries and self._entries[key].version >= version_of(body):
            return
        body = self._trim(body) if self._trim else body
        body["metadata"].pop("managedFields", None)
        body["metadata"].get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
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

    def keep_only(self, uids: set[str], listed_at: int, namespace: str | None = None) -> None:
        """Drop what a list no longer shows: a deletion during a gap in a watch is never delivered."""
        for key, entry in list(self._entries.items()):
            if entry.uid not in uids and entry.version <= listed_at and namespace in (None, key.namespace):
                self._replace(key, None)

    def _holds(self, body: Json) -> bool:
        entry = self._entries.get(Key.of(body))
        return entry is not None and entry.uid == body["metadata"]["uid"]

    def _replace(self, key: Key, new: Json | None) -> None:
        if old := self.get(key):
            del self._entries[key]
            for value in {value for indexer in self.indexers for value in indexer(old)}:
                self._index[value].remove(key)
                if not self._index[value]:
                    del self._index[value]
        if new:
            self._entries[key] = _Entry(new["metadata"]["uid"], version_of(new), to_json(new))
            for value in (value for indexer in self.indexers for value in indexer(new)):
                self._index.setdefault(value, set()).add(key)
        if old and not self._holds(old):
            for on_removal in self.removal_listeners:
                on_removal(old)
        for listener in self.listeners:
            listener(old, new)
