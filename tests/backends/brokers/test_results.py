import asyncio
import math

import pytest

from oxherd import Unrecoverable


@pytest.mark.on("imqueue")
async def test_a_result_with_no_json_form_makes_no_dead_letter_where_results_are_not_stored(set_up):
    line, returned = await set_up(), asyncio.Event()

    async def handle(job):
        if job.data == "last":
            raise Unrecoverable("no")
        returned.set()
        return math.inf

    await line.work(handle, concurrency=1)
    await line.add("first")
    await returned.wait()
    await line.add("last")
    assert [letter.data for letter in await line.dead_letters(1)] == ["last"]
