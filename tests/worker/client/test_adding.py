import asyncio
import dataclasses
import inspect
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider
from pydantic import BaseModel, ConfigDict, Field, SecretStr, computed_field

import oxherd
from hack.waiting import wait_until
from oxherd import Flow, Job, JobOptions, NewJob
from oxherd.client.values import Options
from oxherd_operator.manifests import own_image
from tests.support.manifests import queue_server, worker
from tests.support.objects import parsed
from tests.support.queues import opened
from tests.support.servers.catalog import SERVERS
from tests.support.servers.process import free_port
from tests.support.web import call


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")
    placed_at: datetime = Field(alias="placedAt")
    price: Decimal

    @computed_field
    def double(self) -> Decimal:
        return 2 * self.price


class Renamed(BaseModel):
    count: int = Field(0, serialization_alias="n")


@dataclasses.dataclass
class Parcel:
    sizes: tuple[int, ...]
    order: Order


ORDER = Order(placedAt=datetime(2026, 1, 2, tzinfo=UTC), price=Decimal("1.10"))


def test_both_clients_have_the_same_methods_and_take_every_option():
    def methods(kind):
        public = {name: each for name, each in vars(kind).items() if not name.startswith("_")}
        return {name: list(inspect.signature(each).parameters.values()) for name, each in public.items()}

    assert methods(oxherd.Client) == methods(oxherd.SyncClient)
    assert set(Options.__annotations__) == set(JobOptions.model_fields)


@pytest.mark.parametrize("value", [ORDER, Renamed(count=3), Parcel((1, 2), ORDER)], ids=type)
async def test_a_model_comes_out_as_it_went_in(client, queue, work, value):
    async def handle(job: Job[type(value)]):
        return job.data == value

    await work(handle)
    assert await client.result(queue, await client.add(queue, value), "20s") is True


@pytest.mark.on("redis")
async def test_mistakes_name_their_field_and_add_nothing(client, queue):
    class Login(BaseModel):
        password: SecretStr

    for data, options, saying in [
        ({}, {"attempts": 0}, "attempts: "),
        ({}, {"dealy": "5s"}, "dealy: unknown field"),
        ({}, {"delay": 5}, 'delay: 5 has no unit: write "5s" or "5ms"'),
        (object(), {}, "data cannot be written as JSON"),
        (Login(password="hunter2"), {}, "secret field"),
    ]:
        with pytest.raises(oxherd.InvalidJob, match=saying):
            await client.add(queue, data, **options)
    with pytest.raises(oxherd.InvalidJob, match="must be a NewJob"):
        await client.add_bulk(queue, [NewJob(), {"to": "a"}])
    with pytest.raises(oxherd.Unsupported, match="redis cannot add a job inside your transaction"):
        await client.add(queue, {}, transaction=object())
    assert (await client.counts(queue)).unfinished() == 0


async def test_node_reads_the_options_and_the_callers_trace(sync_client, node, queue):
    with TracerProvider().get_tracer("test").start_as_current_span("request") as span:
        job_id = sync_client.add(
            queue, [1], name="a", options=JobOptions(attempts=2, priority=9), priority=3, delay="1h"
        )
    job = node.job(queue, job_id)
    assert (job["name"], job["data"], job["state"]) == ("a", [1], "delayed")
    assert [job["opts"][name] for name in ("attempts", "priority", "delay")] == [2, 3, 3_600_000]
    trace_id = format(span.get_span_context().trace_id, "032x")
    assert trace_id in json.loads(job["opts"]["telemetry"]["metadata"])["traceparent"]


async def test_several_trees_are_added_whole_or_not_at_all(client, queue):
    def tree(child_id):
        return Flow(queue, NewJob("root"), [Flow(queue, NewJob("child", {}, JobOptions(job_id=child_id)))])

    roots = await client.add_flow([tree("a"), tree("b")])
    assert [(await client.job(queue, each)).parent.id for each in "ab"] == roots
    for trees in (
        tree("a"),
        [tree("c"), tree("a")],
        [tree("c"), tree("c")],
        [tree("c"), Flow("a:b", NewJob())],
    ):
        with pytest.raises(oxherd.InvalidJob):
            await client.add_flow(trees)
    assert (await client.counts(queue)).unfinished() == 4
    assert await client.add_flow([]) == []


OPTIONS = st.builds(
    JobOptions,
    priority=st.none() | st.integers(0, 3),
    delay=st.sampled_from([None, 0, "1h"]),
    lifo=st.none() | st.booleans(),
    attempts=st.none() | st.integers(1, 3),
    job_id=st.sampled_from([None, "a", "b"]),
)


@pytest.mark.on("postgres", "postgres-upgraded-by-node")
def test_a_bulk_leaves_the_rows_and_events_of_bullmqs_own_function(server, queue):
    def stored(name):
        same = "to_jsonb(job) - '{queue,seq,added_at_ms,process_at_ms}'::text[], process_at_ms - added_at_ms"
        jobs = server.call(f"SELECT {same} FROM job WHERE queue = $1 ORDER BY seq", name)
        told = "event, data - 'delay', data ? 'delay'"
        events = server.call(f"SELECT {told} FROM event WHERE queue = $1 ORDER BY id", name)
        # BullMQ's functions for several jobs report no duplicates either.
        return list(map(tuple, jobs)), [tuple(each) for each in events if each[0] != "duplicated"]

    turns = iter(range(1000))

    @settings(max_examples=15)
    @given(st.lists(st.builds(NewJob, st.text("a'é"), st.lists(st.integers(0, 9)), OPTIONS), min_size=2))
    def check(jobs):
        ours, theirs = f"{queue}-{next(turns)}", f"{queue}-{next(turns)}"

        async def add():
            async with opened(server.settings()) as backend:
                singly = [(await backend.publish(theirs, [job]))[0] for job in jobs]
                assert await backend.publish(ours, jobs) == singly

        asyncio.run(add())
        assert stored(ours) == stored(theirs)

    check()


def test_one_client_serves_one_event_loop_after_another(in_a_pod, queue):
    client = oxherd.connect()
    assert [asyncio.run(client.add(queue, n)) for n in range(3)] == ["1", "2", "3"]


def test_threads_share_the_sync_client(sync_client, queue):
    with ThreadPoolExecutor(16) as threads:
        ids = list(threads.map(lambda n: sync_client.add(queue, n), range(200)))
        assert [job.data for job in threads.map(lambda each: sync_client.job(queue, each), ids)] == [
            *range(200)
        ]


SITE = """
import os, oxherd
client = oxherd.connect_sync()
client.add(os.environ["QUEUE"], "before the fork")

def app(environ, start_response):
    queue, number = os.environ["QUEUE"], environ["QUERY_STRING"]
    data = client.job(queue, client.add(queue, number)).data
    start_response("200 OK", [])
    return [f"[{os.getpid()}, {data}]".encode()]
"""


def test_the_sync_client_survives_gunicorns_preload(in_a_pod, sync_client, queue, tmp_path):
    (tmp_path / "web.py").write_text(SITE)
    url = f"127.0.0.1:{free_port()}"
    flags = ["--preload", "--workers=2", "--threads=4", "--max-requests=20", f"--bind={url}", "web:app"]
    environment = os.environ | {"QUEUE": queue, "HOME": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-m", "gunicorn", *flags], cwd=tmp_path, env=environment) as site:
        try:
            wait_until(lambda: call(f"http://{url}/?0")[0] == 200)
            answers = [call(f"http://{url}/?{n}")[1] for n in range(80)]
        finally:
            site.terminate()
    assert [number for _, number in answers] == [*range(80)]
    assert len({process for process, _ in answers}) > 2
    assert (site.returncode, sync_client.counts(queue).waiting) == (0, 82)


async def test_errors_say_whether_the_job_may_have_been_added(server_kind, queue):
    with SERVERS[server_kind]() as server:
        async with oxherd.connect(server.url, timeout=3) as hasty, oxherd.connect(server.url) as client:
            job_id = await client.add(queue, 1)
            await hasty.add(queue, 2)
            waiting = asyncio.create_task(client.result(queue, job_id))
            server.freeze()
            with pytest.raises(oxherd.AddInDoubt, match=r"within 3 s\. The job may have been added"):
                await hasty.add(queue, 3)
            with pytest.raises(oxherd.Unavailable):
                await waiting
            server.thaw()
            server.kill()
            async with oxherd.connect(server.url) as late:
                with pytest.raises(oxherd.Unavailable, match=r"refused\. The job was not added") as refusal:
                    await late.add(queue, 4)
            assert not isinstance(refusal.value, oxherd.AddInDoubt)


async def test_an_own_images_variables_name_the_server(server, queue, monkeypatch):
    block = {"redis": {"prefix": "other"}, "postgres": {"schema": "other"}}[server.backend]
    if server.backend == "postgres":
        await asyncio.to_thread(server.migrate, "oxherd", "other")
    connection = {"url": server.url.replace(f":{server.password}@", "@")}
    if server.password:
        connection["passwordFrom"] = {"name": "access", "key": "password"}
    manifest = queue_server(backend=server.backend, connection=connection, **{server.backend: block})
    for each in own_image.environment(parsed(worker(queue=queue)), parsed(manifest)):
        monkeypatch.setenv(each["name"], each.get("value") or server.password)
    async with oxherd.connect() as client, oxherd.connect(server.url, settings=block) as same:
        assert (await same.job(queue, await client.add(queue, 7))).data == 7
    async with oxherd.connect(server.url) as elsewhere:
        assert (await elsewhere.counts(queue)).waiting == 0


async def test_a_url_file_is_read_at_each_connect(server, queue, tmp_path, monkeypatch):
    (file := tmp_path / "url").write_text(f"{server.url.partition(':')[0]}://127.0.0.1:{free_port()}\n")
    monkeypatch.setenv("OXHERD_URL_FILE", str(file))
    async with oxherd.connect() as client:
        with pytest.raises(oxherd.Unavailable):
            await client.add(queue, 1)
        file.write_text(server.url)
        assert await client.add(queue, 1) == "1"


def test_bad_settings_are_refused_at_once_without_the_password():
    for url, arguments, saying in [
        (None, {}, "set OXHERD_URL"),
        ("user:hunter2@localhost", {}, "no scheme"),
        ("redis://:hunter2@localhost", {"settings": {"prefx": "a"}}, "redis.prefx: unknown field"),
    ]:
        with pytest.raises(oxherd.InvalidSettings, match=saying) as refusal:
            oxherd.connect(url, **arguments)
        assert "hunter2" not in str(refusal.value)
