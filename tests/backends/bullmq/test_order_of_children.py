import random
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oxherd_backends.bullmq.engine.children import digest, in_order, new_id, shortest_record
from oxherd_backends.contract.jobs import JobRef

pytestmark = pytest.mark.unit

IDS = st.one_of(
    st.text(min_size=1, max_size=3), st.integers(0, 20).map("page-{}".format), st.uuids(version=4).map(str)
)


@given(st.lists(st.builds(JobRef, st.sampled_from("ab"), IDS), unique=True), st.randoms())
def test_any_part_of_a_family_comes_back_in_the_order_of_adding(children, chance):
    some = chance.sample(children, chance.randint(0, len(children)))
    assert in_order(some, shortest_record(children), {}) == [each for each in children if each in some]


def test_generated_and_numbered_ids_need_no_record():
    generated = [new_id() for _ in range(10_000)]
    assert {uuid.UUID(each).version for each in generated} == {7}
    for ids in (generated, [f"page-{n}" for n in range(200)]):
        assert shortest_record([JobRef("q", each) for each in ids]) == ""


def test_a_child_that_is_added_again_keeps_its_place():
    record = "".join(digest("q", each) for each in "bab")
    assert [each.id for each in in_order([JobRef("q", "a"), JobRef("q", "b")], record, {})] == ["b", "a"]


def test_random_ids_are_ordered_by_their_clues():
    children = [
        JobRef("q", str(uuid.UUID(int=random.Random(n).getrandbits(128), version=4))) for n in range(9)
    ]
    assert in_order(children[::-1], "", {child: (5, n) for n, child in enumerate(children)}) == children
