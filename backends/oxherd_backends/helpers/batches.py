"""Dividing work into calls of a bounded size."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def batches(items: Sequence[T], most: int) -> Iterator[Sequence[T]]:
    return (items[start : start + most] for start in range(0, len(items), most))


def batches_by_size(
    items: Iterable[T], most: int, largest: int, size_of: Callable[[T], int]
) -> Iterator[list[T]]:
    """The sizes in a batch add up to `largest` at most, unless it has one item only."""
    batch: list[T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if batch and (len(batch) == most or total + size > largest):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch
