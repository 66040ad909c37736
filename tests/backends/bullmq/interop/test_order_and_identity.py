from hack.waiting import eventually
from tests.support.queues import counts_are


async def test_data_and_result_cross_over_unchanged(sides):
    value = {"text": 'ü 🐂 "quoted" \\ \n', "numbers": [0, -1.5, 2**53 - 1], "none": None, "nested": [{}, []]}
    job_id = await sides.add("greet", {"result": value})
    await sides.work()
    job = await sides.ends(job_id, "completed")
    assert (job["name"], job["returnvalue"], job["attemptsMade"]) == ("greet", value, 1)
    assert job["timestamp"] <= job["processedOn"] <= job["finishedOn"]


async def test_lifo_jobs_run_first_then_plain_ones_then_by_priority(sides):
    await sides.add("low", priority=10)
    await sides.add("high", priority=1)
    await sides.add("also high", priority=1)
    await sides.add("plain")
    await sides.add("also plain")
    await sides.add("lifo", lifo=True)
    await sides.work()
    await counts_are(sides.backend, sides.queue, completed=6)
    assert sides.names() == ["lifo", "plain", "also plain", "high", "also high", "low"]


async def test_delayed_jobs_run_in_the_order_of_their_times_and_never_early(sides):
    delays, due_at = {"late": 1000, "soon": 200}, {}
    ids = {name: await sides.add(name, delay=delay) for name, delay in delays.items()}
    await sides.work()
    for name, job_id in ids.items():
        job = await sides.ends(job_id, "completed")
        due_at[name] = job["timestamp"] + delays[name]
        assert job["processedOn"] >= due_at[name]
    assert sides.names() == sorted(due_at, key=due_at.get)


async def test_a_job_id_is_added_once(sides):
    assert [await sides.add(name, jobId="order-1") for name in ("first", "second")] == ["order-1"] * 2
    await sides.work()
    assert (await sides.ends("order-1", "completed"))["name"] == "first"
    await counts_are(sides.backend, sides.queue, completed=1, waiting=0)


async def test_a_deduplication_id_is_held_until_its_job_finishes(sides):
    first = await sides.add("first", deduplication={"id": "d"})
    assert await sides.add("duplicate", deduplication={"id": "d"}) == first
    await sides.work()
    await sides.ends(first, "completed")
    await sides.ends(await sides.add("after", deduplication={"id": "d"}), "completed")
    assert sides.names() == ["first", "after"]


async def test_a_deduplication_id_with_a_ttl_outlives_its_job(sides):
    options = {"deduplication": {"id": "d", "ttl": 600_000}}
    await sides.work()
    first = await sides.add(**options)
    await sides.ends(first, "completed")
    assert await sides.add(**options) == first


async def test_a_duplicate_can_replace_a_delayed_job(sides):
    options = {"id": "d", "ttl": 600_000, "extend": True, "replace": True}
    await sides.add("old", delay=600_000, deduplication=options)
    new = await sides.add("new", delay=1, deduplication=options)
    await sides.work()
    await sides.ends(new, "completed")
    await counts_are(sides.backend, sides.queue, completed=1, delayed=0)


async def test_counts_equal_those_of_node(sides):
    await sides.add(data={"failures": 1})
    await sides.add()
    await sides.add(delay=600_000)
    await sides.add_flow({"name": "parent", "children": [{"name": "slow", "data": {"sleep": 600_000}}]})
    await sides.work()
    await eventually(lambda: "slow" in sides.names())
    await sides.add()
    await sides.add(priority=2)
    ours = await counts_are(sides.backend, sides.queue, waiting=2, active=1)
    theirs = sides.node.counts(sides.queue)
    assert ours.waiting == theirs["waiting"] + theirs["prioritized"]
    for state in ("active", "delayed", "completed", "failed", "waiting-children"):
        assert getattr(ours, state.replace("-", "_")) == theirs[state] == 1
