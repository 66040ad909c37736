import gzip
import io

import msgpack
import pytest

from oxherd_backends.bullmq.redis.backups.records import decode_pieces
from oxherd_backends.contract.errors import BackendError
from oxherd_cli.backup_file import BackupReader, BackupWriter, BadBackup, Header, Summary, check

pytestmark = pytest.mark.unit

RECORDS = [b"first", bytes(range(256))]


def written():
    writer = BackupWriter(file := io.BytesIO(), Header(backend="redis"))
    for record in RECORDS:
        writer.write(record)
    writer.finish(Summary(taken_at=1, jobs={"q": 2}))
    return file.getvalue()


def test_it_gives_back_what_was_written():
    reader = BackupReader(io.BytesIO(written()))
    assert (reader.header.backend, list(reader.records()), reader.summary.jobs) == (
        "redis",
        RECORDS,
        {"q": 2},
    )


def test_a_cut_at_any_byte_is_noticed():
    whole = written()
    for length in range(2, len(whole)):
        with pytest.raises(BadBackup, match="cut short"):
            check(io.BytesIO(whole[:length]))


def test_a_change_to_any_byte_after_gzips_header_is_noticed():
    whole = written()
    for place in range(10, len(whole)):
        with pytest.raises(BadBackup):
            check(io.BytesIO(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"REDIS0012\xfa", "not a file that"),
        (gzip.compress(b"-- PostgreSQL database dump\n"), "not a file that"),
        (gzip.decompress(written()), "gzip it again"),
        (gzip.compress(b"oxherd backup 2\n"), "newer version"),
        (gzip.compress(gzip.decompress(written())[:-5]), "cut short"),
        (written() * 2, "more data"),
        (written() + b"wrote it\n", "damaged"),
    ],
    ids=range(8),
)
def test_another_file_is_refused_with_its_cause(content, message):
    with pytest.raises(BadBackup, match=message):
        check(io.BytesIO(content))


@pytest.mark.parametrize(
    "row",
    [[b"q", b"1", b"stream", None, True, [b"a"]], [b"a:b", b"1", b"hash", None, True, []], [b"q"], 7],
    ids=range(4),
)
def test_a_record_of_another_shape_is_refused(row):
    with pytest.raises(BackendError, match="cannot read"):
        decode_pieces(msgpack.packb([row]))
