import asyncio

import asyncpg
import pytest

import oxherd
from hack.waiting import eventually
from oxherd import Flow, JobOptions, NewJob, WaitForChildren
from oxherd_backends.bullmq.engine.store import BULK_STEP
from oxherd_backends.contract.jobs import JobRef
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import counts_are, opened
from tests.support.servers.redis_topologies import HiddenShards


def flow(queue, name="page", data=None, children=(), **options):
    return Flow(queue, NewJob(name, data, JobOptions(**options)), children)


async def merge_or_echo(job):
    if job.name == "merge":
        children = await job.children()
        return [
            list(children.values.values()),
            [text.split()[-1] for text in children.ignored_failures.values()],
        ]
    if job.name == "bad":
        raise ValueError(f"page {job.data}")
    return job.data


def pages(queue, count):
    """They finish in another order than they are added, and few of their ids tell that order."""
    return [
        flow(
            queue,
            "bad" if n % 5 == 4 else "page",
            n,
            job_id=f"p{n * 7919 % 10_007}" if n % 3 == 2 else None,
            priority=count - n,
            remove_on_complete=n % 2 == 0,
            ignore_dependency_on_failure=True,
        )
        for n in range(count)
    ]


def merged(count):
    return [[n for n in range(count) if n % 5 != 4], [str(n) for n in range(4, count, 5)]]


@pytest.mark.parametrize("count", [30, BULK_STEP + 1], ids=["small", "large"])
async def test_values_and_failures_are_in_the_order_of_adding(client, queue, work, count):
    root = await client.add_flow(flow(queue, "merge", children=pages(queue, count)))
    assert "oxherd" not in str((await client.job(queue, root)).options)
    await work(merge_or_echo, concurrency=50)
    assert await client.result(queue, root, 60) == merged(count)


@pytest.mark.on("redis", "postgres", "postgres-made-by-node")
async def test_children_that_a_handler_adds_at_once_follow_the_earlier_ones(client, queue, work):
    family = pages(queue, 40)

    async def handle(job):
        if job.name == "merge" and job.data is None:
            await asyncio.gather(*(job.producer.add_flow(each, parent=job) for each in family[2:]))
            await job.update_data("split")
            raise WaitForChildren
        return await merge_or_echo(job)

    root = await client.add_flow(flow(queue, "merge", children=family[:2]))
    await work(handle, concurrency=10)
    assert await client.result(queue, root, 30) == merged(40)


@pytest.mark.on("postgres")
async def test_children_whose_ids_rise_do_not_grow_their_parent(server, backend, client, queue):
    parent = JobRef(queue, await client.add(queue, None))
    for job_id in (*(f"page-{n}" for n in range(12)), *[None] * 12):
        await backend.publish_flow(flow(queue, job_id=job_id), parent)
    [(options,)] = server.call(
        f"SELECT opts::text FROM bullmq.job WHERE queue = '{queue}' AND id = '{parent.id}'"
    )
    assert len(options) < 100


@pytest.mark.parametrize("size", [0, BULK_STEP], ids=["small", "large"])
async def test_a_parent_waits_for_the_children_after_one_that_had_completed(client, queue, work, size):
    worker = await work(merge_or_echo)
    await client.result(queue, await client.add(queue, "first", job_id="z"), 20)
    worker.stop()
    await worker.finished
    children = [flow(queue, job_id="z"), *(flow(queue, data=n) for n in range(size + 1))]
    root = await client.add_flow(flow(queue, "merge", children=children))
    assert (await client.job(queue, root)).state == "waiting-children"
    if not size:
        await work(merge_or_echo)
        assert await client.result(queue, root, 20) == [["first", 0], []]


async def test_the_same_flow_can_be_added_again_after_its_parent_was_removed(client, queue, work):
    await work(merge_or_echo)
    for root, names in ((None, "ba"), (None, "ba"), ("root", "ab"), ("root", "cba")):
        children = [flow(queue, data=name, job_id=name) for name in names]
        added = await client.add_flow(
            flow(queue, "merge", None, children, job_id=root, remove_on_complete=True)
        )
        assert await client.result(queue, added, 20) == [list(names), []]


@pytest.mark.on("redis", "postgres", "postgres-made-by-node")
@pytest.mark.parametrize(
    ("first", "again", "result"),
    [
        ({"name": "bad", "remove_on_fail": {"count": 1}}, "page", [[2], []]),
        (
            {"name": "bad", "remove_on_fail": {"count": 1}, "ignore_dependency_on_failure": True},
            "page",
            [[2], []],
        ),
        ({"remove_on_complete": True}, "bad", [[], ["2"]]),
    ],
    ids=["awaited", "ignored", "completed"],
)
async def test_a_removed_child_that_is_added_again_starts_afresh(
    backend, client, queue, work, first, again, result
):
    last = flow(queue, delay="1h", job_id="last")
    root = await client.add_flow(flow(queue, "merge", children=[flow(queue, job_id="a", **first), last]))
    await work(merge_or_echo)
    await counts_are(backend, queue, waiting=0, active=0)
    await client.add(queue, None, name="bad", remove_on_fail={"count": 1})

    async def is_gone():
        return await client.job(queue, "a") is None

    await eventually(is_gone)
    child = flow(queue, again, 2, job_id="a", ignore_dependency_on_failure=True)
    await backend.publish_flow(child, JobRef(queue, root))
    await backend.job_admin.remove(JobRef(queue, "last"))
    assert await client.result(queue, root, 20) == result


async def test_a_later_parent_with_the_same_id_gets_its_children_in_order(client, queue, work):
    async def handle(job):
        if job.name == "merge" and job.data is None:
            for name in "cab":
                await job.producer.add_flow(flow(queue, data=name, job_id=name), parent=job)
            await job.update_data("split")
            raise WaitForChildren
        return await merge_or_echo(job)

    await work(handle)
    for _ in range(2):
        await client.add(queue, None, name="merge", job_id="root", remove_on_complete=True)
        assert await client.result(queue, "root", 20) == [list("cab"), []]


async def test_adding_a_failed_child_again_does_not_start_its_parent_again(backend, client, queue, work):
    async def handle(job):
        if job.name == "merge":
            await job.producer.add_flow(flow(queue, job_id="late", delay="1h"), parent=job)
            raise WaitForChildren
        return await merge_or_echo(job)

    bad = flow(queue, "bad", job_id="bad", continue_parent_on_failure=True)
    root = await client.add_flow(flow(queue, "merge", children=[bad]))
    worker = await work(handle)
    await counts_are(backend, queue, failed=1, delayed=1, waiting_children=1)
    worker.stop()
    await worker.finished
    await backend.publish_flow(bad, JobRef(queue, root))
    assert (await client.job(queue, root)).state == "waiting-children"


async def test_a_child_that_completes_as_it_is_attached_is_not_missed(client, queue, work):
    await work(merge_or_echo, concurrency=10)

    async def adopt(n):
        child = await client.add(queue, n, job_id=f"child-{n}")
        root = await client.add_flow(flow(queue, "merge", children=[flow(queue, job_id=child)]))
        assert await client.result(queue, root, 20) == [[n], []]

    await asyncio.gather(*map(adopt, range(40)))


@pytest.mark.on("postgres")
async def test_a_flow_in_a_transaction_is_ordered_waits_and_is_refused_whole(server, client, queue, work):
    await work(merge_or_echo)
    await client.result(queue, await client.add(queue, "first", job_id="z"), 20)
    children = [flow(queue, job_id="z"), flow(queue, data="second", job_id="a")]
    connection = await asyncpg.connect(server.url)
    async with connection.transaction():
        root = await client.add_flow(flow(queue, "merge", children=children), transaction=connection)
        refused = flow(queue, children=[flow(queue, job_id="new"), flow(queue, job_id="a")], job_id="refused")
        with pytest.raises(oxherd.InvalidJob, match="'a' exists already"):
            await client.add_flow(refused, transaction=connection)
        # This one cannot see the child until it has begun to store its flow.
        rival = flow(queue, children=[flow(queue, job_id="a")], job_id="rival")
        late = asyncio.create_task(client.add_flow(rival))
        await eventually(lambda: server.call("SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"))
    await connection.close()
    with pytest.raises(oxherd.InvalidJob, match="'a' exists already"):
        await late
    assert await client.result(queue, root, 20) == [["first", "second"], []]
    assert [await client.job(queue, each) for each in ("refused", "new", "rival")] == [None] * 3


@pytest.mark.on("postgres")
async def test_bulk_adds_lock_their_deduplication_ids_in_one_order(server, client, queue):
    def jobs(names):
        return [NewJob(options=JobOptions(deduplication={"id": name})) for name in names]

    async def held_while_waiting(names):
        connection = await asyncpg.connect(server.url)
        async with connection.transaction():
            await client.add_bulk(queue, jobs("b"), transaction=connection)
            adding = asyncio.create_task(client.add_bulk(queue, jobs(names)))
            [(waiter,)] = await eventually(lambda: server.call("SELECT pid FROM pg_locks WHERE NOT granted"))
            held = server.call("SELECT objid FROM pg_locks WHERE pid = $1 AND locktype = 'advisory'", waiter)
        await connection.close()
        await adding
        return sorted(key for (key,) in held)

    assert await held_while_waiting("abc") == await held_while_waiting("cba")


async def test_a_timeout_names_the_failed_job_that_a_parent_waits_for(backend, client, queue, work):
    other = f"{queue}-pages"
    leaves = [flow(other, "bad", n, job_id=f"leaf-{n}") for n in (1, 2)]
    ignored = flow(other, "bad", job_id="a", ignore_dependency_on_failure=True)
    root = await client.add_flow(flow(queue, children=[ignored, flow(queue, children=leaves)]))
    with pytest.raises(TimeoutError, match=r"still waiting-children$"):
        await client.result(queue, root, 0.01)
    await work(merge_or_echo, on=other)
    await counts_are(backend, other, failed=3)
    with pytest.raises(
        TimeoutError, match=f"job 'leaf-1' of queue '{other}', which has failed: .*page 1 .one of 2"
    ):
        await client.result(queue, root, 0.01)


async def test_cleaning_children_takes_nothing_from_their_waiting_parent(backend, client, queue, work):
    children = [flow(queue, data="kept"), flow(queue, "bad", job_id="bad")]
    root = await client.add_flow(flow(queue, "merge", children=children))
    await work(merge_or_echo)
    await counts_are(backend, queue, completed=1, failed=1)
    for state, removed in (("completed", 1), ("failed", 0)):
        assert sum([count async for count in backend.cleanup.clean(queue, state, now_ms())]) == removed
    await backend.job_admin.remove(JobRef(queue, "bad"))
    assert await client.result(queue, root, 20) == [["kept"], []]


@pytest.mark.parametrize("option", ["ignore_dependency_on_failure", "remove_dependency_on_failure"])
async def test_a_retried_child_does_not_start_its_parent_before_the_others(
    backend, client, queue, work, option
):
    async def fail_once(job):
        if not failed:
            failed.append(job.id)
            raise ValueError

    failed, children = [], [flow(queue, **{option: True}), flow(queue, delay="1h")]
    await client.add_flow(flow(f"{queue}-parents", children=children))
    await work(fail_once)
    await counts_are(backend, queue, failed=1)
    await backend.job_admin.retry(JobRef(queue, failed[0]))
    await counts_are(backend, queue, completed=1)
    await counts_are(backend, f"{queue}-parents", waiting_children=1, timeout=1)


@pytest.mark.on("redis-cluster")
@pytest.mark.parametrize("behind_a_proxy", [False, True], ids=["cluster", "proxy"])
async def test_a_flow_over_queues_in_different_slots_is_refused_with_both_names(
    shared, server, behind_a_proxy
):
    settings = server.settings(options={"mode": "cluster", "prefix": "apart"})
    async with opened(
        shared("hidden-shards", HiddenShards).settings() if behind_a_proxy else settings
    ) as backend:
        for adding in (
            backend.publish_flow(flow("{a}", children=[flow("{a}-2"), flow("{b}", job_id="named")])),
            backend.publish_flow(flow("{a}", children=[flow("{b}")] * BULK_STEP)),
            backend.publish_flow(flow("{b}"), JobRef("{a}", "parent")),
            backend.publish_flows([flow("{a}"), flow("{b}")]),
        ):
            with pytest.raises(oxherd.InvalidSettings, match=r"queues '\{a\}' and '\{b\}'.*same hash tag"):
                await adding
        for queue in ("{a}", "{b}"):
            assert (await backend.observe([queue]))[queue].unfinished() == 0
