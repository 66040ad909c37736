"""The file that `oxherd backup` writes.

It is gzip, whose checksum shows damage. Inside are a line that names the format, and then MessagePack: a
header, the backend's records, and a summary. A file without the summary is from a backup that did not finish.
"""

import gzip
import zlib
from collections.abc import Iterator
from typing import IO, Any, TypeVar

import msgpack
from pydantic import BaseModel, ValidationError

_FORMAT = b"oxherd backup "
_VERSION = b"1\n"
_LARGEST_RECORD = 2**30  # Redis takes values of up to half of that
_NOT_A_BACKUP = "it is not a file that `oxherd backup` wrote. If it was unpacked, gzip it again"
_CUT = "it is cut short, so the backup or a copy of it did not finish"
_DAMAGED = "it is damaged"

ModelT = TypeVar("ModelT", bound=BaseModel)


class BadBackup(Exception):
    """The message says what is wrong with the file."""


class Header(BaseModel):
    backend: str


class Summary(BaseModel):
    taken_at: int
    jobs: dict[str, int]
    """How many each queue has."""


class BackupWriter:
    def __init__(self, file: IO[bytes], header: Header) -> None:
        self._file = file
        # Not GzipFile, which would write a valid end after a failure too.
        self._gzip = zlib.compressobj(level=1, wbits=16 + zlib.MAX_WBITS)
        self._start = _FORMAT + _VERSION + msgpack.packb(header.model_dump())

    def write(self, item: bytes | dict[str, Any]) -> None:
        start, self._start = self._start, b""
        self._file.write(self._gzip.compress(start + msgpack.packb(item)))

    def finish(self, summary: Summary) -> None:
        self.write(summary.model_dump())
        self._file.write(self._gzip.flush())
        self._file.flush()


class BackupReader:
    summary: Summary
    """Set once `records` has been read to its end."""

    def __init__(self, file: IO[bytes]) -> None:
        self._items = _items(file)
        self.header = _parsed(Header, next(self._items, None))

    def records(self) -> Iterator[bytes]:
        """If it ends without `BadBackup`, the file was whole."""
        while isinstance(item := next(self._items, None), bytes):
            yield item
        summary = _parsed(Summary, item)
        for _ in self._items:
            raise BadBackup("it has more data after the end of the backup")
        self.summary = summary


def check(file: IO[bytes]) -> Summary:
    reader = BackupReader(file)
    for _ in reader.records():
        pass
    return reader.summary


def _parsed(model: type[ModelT], item: object) -> ModelT:
    try:
        return model.model_validate(item)
    except ValidationError:
        raise BadBackup(_CUT if item is None else _DAMAGED) from None


def _items(file: IO[bytes]) -> Iterator[object]:
    line = b""
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as unzipped:
            if not (line := unzipped.readline(32)).startswith(_FORMAT):
                raise BadBackup(_NOT_A_BACKUP if line else "it is empty")
            if line != _FORMAT + _VERSION:
                raise BadBackup("a newer version of Oxherd wrote it")
            yield from msgpack.Unpacker(unzipped, max_buffer_size=_LARGEST_RECORD)
    except EOFError:
        raise BadBackup(_CUT) from None
    except (gzip.BadGzipFile, zlib.error, ValueError, msgpack.UnpackException):
        raise BadBackup(_DAMAGED if line else _NOT_A_BACKUP) from None
