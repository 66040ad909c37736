"""The names that a job can have, if it is to get a pod."""

import pytest

from oxherd import NewJob
from oxherd_operator.scheduler.dispatch.claims import ClaimedJobs
from tests.support.queues import listed_jobs


@pytest.mark.on("redis")
@pytest.mark.parametrize("has_handler", [True, False])
async def test_a_long_name_fails_a_job_only_if_an_image_would_get_it_cut(backend, queue, has_handler):
    names = ["n" * 255, "n" * 256, "two\nlines"]
    await backend.publish(queue, [NewJob(name) for name in names])
    claims = ClaimedJobs("mailer", lambda: backend, (), lambda: None, lambda: has_handler)
    for _ in names:
        await claims.add(await claims.consumer(queue).poll(), is_admitted=True)
    await claims.close()
    claimed = [each.job_name for each in claims.by_name.values()]
    reasons = [each.failed_reason for each in await listed_jobs(backend, queue, "failed", 0, 9)]
    if has_handler:
        assert (claimed, reasons) == ([names[0], "n" * 254 + "…", "two…"], [])
    else:
        assert claimed == names[:1]
        assert reasons == ["the job's name must be one line of at most 255 characters, to get a pod"] * 2
