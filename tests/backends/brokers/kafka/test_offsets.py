"""What a Kafka worker commits, and what it makes of the commits of others."""

from unittest.mock import AsyncMock, Mock

import pytest
from aiokafka import TopicPartition
from aiokafka.structs import ConsumerRecord, OffsetAndMetadata
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.brokers.engine.broker import Queue
from oxherd_backends.brokers.engine.history import History
from oxherd_backends.brokers.kafka.checkpoint import Checkpoint, ranges_of
from oxherd_backends.brokers.kafka.limits import Limits
from oxherd_backends.brokers.kafka.member import Member
from oxherd_backends.brokers.kafka.offsets import Offsets
from oxherd_backends.helpers.clock import now_ms

pytestmark = pytest.mark.unit


@given(st.lists(st.integers(0, 60), unique=True, min_size=1))
def test_a_commit_reaches_the_first_unfinished_offset_and_never_passes_it(finishing):
    offsets = Offsets()
    assert offsets.committable() is None
    for offset in sorted(finishing):
        offsets.begin(offset)
    for done, offset in enumerate(finishing, 1):
        offsets.finish(offset)
        assert offsets.committable() == min(finishing[done:], default=max(finishing) + 1)


def test_a_checkpoint_without_delays_is_read_whole():
    stored = 'oxherd:{"until":600,"suspects":[[5,7]],"stalls":[[5,1]],"running":[[5,6]],"alone":5,"given":7}'
    found = Checkpoint.take_over(5, stored)
    assert (found.history_of(5), found.wait_ms(5)) == (History(shared_deaths=2, stalls=2), 0)


def test_the_fullest_checkpoint_fits_a_brokers_limit_and_shortens_no_delay():
    offsets, due_at = range(10**12, 10**12 + 2000, 2), now_ms() + 3_600_000
    ranges = ranges_of(offsets)
    full = Checkpoint(offsets.stop, ranges, dict.fromkeys(offsets, 9), dict.fromkeys(offsets, due_at))
    full.attempts = dict.fromkeys(offsets, 99)
    assert len(stored := full.write(offsets.start, ranges, offsets.start, offsets.stop)) <= 4096
    assert all(map(Checkpoint.take_over(offsets.start, stored).wait_ms, offsets))


@pytest.mark.parametrize(("stored", "is_lost"), [((0, ""), False), ((1, ""), True)])
async def test_a_worker_that_missed_a_rebalance_keeps_its_job_unless_the_offsets_have_moved(stored, is_lost):
    partition, lost, consumer = TopicPartition("jobs", 0), [], Mock()
    member = Member(Queue("jobs", 4, 0, 6000, True), 1, Limits(), Mock(), lambda job, _: lost.append(job))
    member._consumer = consumer

    async def assign(generation, committed):
        found = AsyncMock(return_value={partition: OffsetAndMetadata(*committed)})
        consumer._coordinator = Mock(generation=generation, fetch_committed_offsets=found)
        await member.on_partitions_assigned([partition])
        return member._lanes[partition]

    lane = await assign(1, (0, ""))
    lane.add([ConsumerRecord("jobs", 0, 0, 1, 0, None, b"", None, 0, 0, ())])
    job = lane.give()
    assert (await assign(3, stored) is not lane) == is_lost
    assert lost == [job] * is_lost
