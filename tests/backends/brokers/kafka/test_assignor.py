"""How a group of workers shares a topic's partitions."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.brokers.kafka.assignor import Standing, share_out

pytestmark = pytest.mark.unit

NAMES = st.sampled_from("abcde")


@given(st.lists(st.tuples(NAMES, st.booleans()), max_size=20), st.sets(NAMES, min_size=1), st.sets(NAMES))
def test_no_busy_partition_moves_and_the_group_is_even_once_they_are_free(partitions, members, leaving):
    def owned(name, busy):
        return [n for n, each in enumerate(partitions) if each == (name, busy)]

    everything = range(len(partitions))
    standings = {
        name: Standing(1, owned(name, True), owned(name, False), name in leaving) for name in members
    }
    shares = share_out(everything, standings)
    assert sorted(n for share in shares.values() for n in share.kept + share.on_loan) == list(everything)
    assert all({*owned(name, True)} <= {*share.kept, *share.on_loan} for name, share in shares.items())
    later = share_out(
        everything, {name: Standing(2, (), shares[name].kept, name in leaving) for name in members}
    )
    sizes = [len(later[name].kept) for name in members - leaving or members]
    assert (sum(sizes), max(sizes) - min(sizes) <= 1) == (len(partitions), True)


def test_of_two_claims_on_a_partition_the_later_generations_wins():
    shares = share_out([0, 1], {"stale": Standing(3, [0]), "current": Standing(5, [0])})
    assert (shares["current"].kept, shares["stale"].kept) == ([0], [1])
