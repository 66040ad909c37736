"""`oxherd worker` in a pod that is made for one job, as the real command."""

import contextlib
import signal
import socket

import aiohttp
import pytest
from aiohttp import web

from hack.waiting import eventually
from oxherd import JobOptions, NewJob
from oxherd.handlers.http import CALLBACK_HEADER
from oxherd_backends.contract.job_pods import NO_JOB_YET
from oxherd_backends.contract.jobs import JobRef
from tests.support.claims import OTHER_POD, POD, RUN, claim_next
from tests.support.queues import counts_are
from tests.support.servers.network import LossyNetwork
from tests.support.servers.process import free_port, has_ended
from tests.support.stalls import recover_now
from tests.support.web import application
from tests.support.workers import WorkerProcess, oxherd

on_redis = pytest.mark.on("redis")
ECHO = "async def handle(job): return job.data"
SLEEP = """
import os, pathlib, time
{}def handle(job):
    pathlib.Path("pid.partial").write_text(str(os.getpid()))
    os.rename("pid.partial", "pid")
    time.sleep(600)
"""
IN_A_THREAD, BLOCKING = SLEEP.format(""), SLEEP.format("async ")
# The processes' own clocks, made short. The wait for a job is cut short only on SIGUSR1.
HURRY = """
import signal
from oxherd.runtime import fencing, holder, lock_renewal, one_job
fencing.FENCE_SECONDS = 1
holder.LOCK = lock_renewal.LOCK = type(holder.LOCK)(renew_after=0.05, check_every=0.1)
signal.signal(signal.SIGUSR1, lambda *_: setattr(one_job, "IDLE_SECONDS", 0.3))
"""


@pytest.fixture
def start(server, queue, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(HURRY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("OXHERD_POD_NAME", POD)
    monkeypatch.setenv("OXHERD_TERMINATION_LOG", str(tmp_path / "termination"))
    with contextlib.ExitStack() as stack:

        def run(source, *flags, settings=None):
            return stack.enter_context(
                WorkerProcess(tmp_path, settings or server.settings(), queue, source, *flags)
            )

        yield run


@pytest.fixture
async def ticket(backend, queue):
    """The flags for the first of two jobs."""
    await backend.publish(queue, [NewJob(data={"é": n}, options=JobOptions(attempts=2)) for n in range(2)])
    return f"--ticket={await claim_next(backend, queue)}", f"--run={RUN}"


@pytest.fixture
def record(backend, queue):
    return lambda: backend.job_admin.job(JobRef(queue, "1"))


@pytest.fixture
def witness():
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as listener:
        yield listener


def watching(witness):
    return f"--witness=127.0.0.1:{witness.getsockname()[1]}"


async def exit_code(worker):
    await eventually(lambda: worker.process.poll() is not None)
    return worker.process.returncode


async def terminated(worker):
    assert worker.process.poll() is None
    worker.process.send_signal(signal.SIGTERM)
    return await exit_code(worker)


async def outage_is_survived(network, witness):
    """Until the witness has been asked for longer than the fence takes."""
    network.lose("requests")
    witness.setblocking(False)

    def is_asked():
        with contextlib.suppress(BlockingIOError):
            witness.accept()[0].close()
            return True

    for _ in range(9):
        await eventually(is_asked)


@on_redis
async def test_once_runs_one_job_of_two(backend, queue, start):
    await backend.publish(queue, [NewJob(), NewJob()])
    assert await exit_code(start(ECHO, "--once")) == 0
    await counts_are(backend, queue, timeout=0, completed=1, waiting=1, active=0)


@on_redis
async def test_once_gives_up_on_an_empty_queue_and_is_never_ready(start):
    worker = start(ECHO, "--once")
    answers = {await eventually(lambda: worker.probe("/readyz"))}
    worker.process.send_signal(signal.SIGUSR1)
    await eventually(lambda: answers.add(worker.probe("/readyz")) or worker.process.poll() is not None)
    assert (worker.process.returncode, answers - {None}) == (0, {503})


async def test_a_ticket_runs_its_job_and_no_other(server, backend, queue, start, ticket):
    assert await exit_code(start(ECHO, *ticket)) == 0
    await counts_are(backend, queue, timeout=0, completed=1, waiting=1, active=0)
    assert f"worker:        {POD}\n" in oxherd("show", queue, 1, OXHERD_URL=server.url).stdout


@on_redis
async def test_a_second_pod_runs_nothing_and_a_cancel_ends_the_first(
    backend, queue, start, ticket, record, tmp_path, monkeypatch
):
    first = start(IN_A_THREAD, *ticket)
    await eventually((tmp_path / "pid").exists)
    assert first.probe("/readyz") == 200
    monkeypatch.setenv("OXHERD_POD_NAME", OTHER_POD)
    assert await exit_code(start(ECHO, *ticket)) == 75
    assert await backend.job_admin.cancel(JobRef(queue, "1"))
    assert await exit_code(first) == 0
    assert ((await record()).state, (await record()).failed_reason) == ("failed", "cancelled")


@on_redis
async def test_a_job_that_has_stalled_before_runs_and_a_lost_claim_ends_it(
    server, backend, queue, start, tmp_path
):
    await backend.publish(queue, [NewJob()])
    for _ in range(3):
        await claim_next(backend, queue)
        await recover_now(server, backend, queue)
    worker = start(IN_A_THREAD, f"--ticket={await claim_next(backend, queue)}", f"--run={RUN}")
    await eventually((tmp_path / "pid").exists)
    server.call("SET", f"bull:{queue}:1:lock", "another worker's")
    assert await exit_code(worker) == 0
    assert server.call("GET", f"bull:{queue}:1:lock") == "another worker's"


@on_redis
async def test_the_attempt_times_out(start, ticket, record):
    assert await exit_code(start(IN_A_THREAD, *ticket, "--timeout=200ms")) == 0
    job = await record()
    assert (job.state, job.attempts_made, job.failed_reason[:9]) == ("waiting", 1, "timed out")


@on_redis
async def test_sigterm_hands_the_job_back_after_the_drain(start, ticket, record, tmp_path):
    worker = start(IN_A_THREAD, *ticket, "--drain-timeout=100ms")
    await eventually((tmp_path / "pid").exists)
    assert await terminated(worker) == 0
    assert ((await record()).state, (await record()).attempts_made) == ("waiting", 0)


@on_redis
@pytest.mark.parametrize(
    ("source", "flag", "cause"),
    [
        ("import nowhere", "--timeout=1s", "No module named 'nowhere'"),
        (ECHO, "--witness=localhost", "--witness: 'localhost' is not HOST:PORT"),
        (None, "--job-file=missing/data", "cannot write missing/data"),
    ],
)
async def test_what_cannot_start_says_why_and_settles_nothing(
    start, ticket, record, tmp_path, source, flag, cause
):
    assert await exit_code(start(source, *ticket, flag)) == 78
    assert cause in (tmp_path / "termination").read_text()
    assert (await record()).state == "active"


@on_redis
@pytest.mark.parametrize(
    ("source", "last_words"),
    [("import os; os._exit(9)", NO_JOB_YET), ("import os\ndef handle(job): os._exit(9)", "")],
    ids=["as it loads", "in the job"],
)
async def test_a_crash_shows_whether_the_job_had_been_taken(start, ticket, tmp_path, source, last_words):
    assert await exit_code(start(source, *ticket)) == 9
    assert (tmp_path / "termination").read_text() == last_words


@on_redis
@pytest.mark.parametrize("flags", [(), ("--isolation=process",)], ids=["on the loop", "in a child"])
async def test_an_outage_ends_the_job_only_when_the_witness_is_silent_too(
    server, start, ticket, witness, tmp_path, flags
):
    async with LossyNetwork(server) as network:
        worker = start(BLOCKING, *ticket, watching(witness), *flags, settings=network.settings())
        await eventually((tmp_path / "pid").exists)
        await outage_is_survived(network, witness)
        witness.close()
        assert await exit_code(worker) == 75
    await eventually(lambda: has_ended(int((tmp_path / "pid").read_text())))


@on_redis
async def test_an_application_that_starts_late_or_restarts_gets_the_job_in_the_same_pod(
    start, ticket, record
):
    port, bodies = free_port(), []

    async def respond(request):
        if request.method == "POST":
            bodies.append(await request.json())
        if len(bodies) == 1:
            async with aiohttp.ClientSession() as session:
                await session.post(f"{request.headers[CALLBACK_HEADER]}/data", json="checkpoint")
        return web.json_response("done") if len(bodies) == 3 else web.Response(status=503)

    worker = start(None, *ticket, f"--http=http://127.0.0.1:{port}/jobs")
    await eventually(lambda: any("worker started" in each["message"] for each in worker.logs()))
    assert (worker.probe("/readyz"), (await record()).worker) == (503, RUN)
    async with application(respond, port):
        assert await exit_code(worker) == 0
    assert (bodies, (await record()).result) == ([{"é": 0}, "checkpoint", "checkpoint"], "done")


class TestHolder:
    @pytest.fixture
    def hold(self, start, ticket, tmp_path):
        async def run(*flags, **options):
            holder = start(None, *ticket, f"--job-file={tmp_path / 'data'}", *flags, **options)
            await eventually(lambda: any("holding" in each["message"] for each in holder.logs()))
            return holder

        return run

    async def test_it_writes_the_data_and_leaves_the_job_claimed_also_after_a_restart(
        self, hold, record, tmp_path
    ):
        for _ in range(2):
            holder = await hold()
            assert holder.probe("/livez") == 200
            assert await terminated(holder) == 0
            assert ((await record()).state, (await record()).worker) == ("active", POD)
        file = tmp_path / "data"
        assert (file.read_text().replace(" ", ""), file.stat().st_mode & 0o777) == ('{"é":0}', 0o644)

    @on_redis
    async def test_a_cancel_fails_the_probe_and_the_job(self, server, queue, hold, record):
        holder = await hold()
        assert oxherd("cancel", queue, 1, OXHERD_URL=server.url).returncode == 0

        async def is_cancelled():
            return (await record()).failed_reason == "cancelled"

        await eventually(is_cancelled)
        assert (holder.probe("/livez"), await terminated(holder)) == (503, 0)

    @on_redis
    async def test_a_lost_claim_fails_the_probe_also_after_a_restart(
        self, server, queue, hold, start, ticket, tmp_path
    ):
        holder = await hold()
        server.call("SET", f"bull:{queue}:1:lock", "another worker's")
        for each in (holder, start(None, *ticket, f"--job-file={tmp_path / 'data'}")):
            await eventually(lambda each=each: each.probe("/livez") == 503)
            assert await terminated(each) == 75

    @on_redis
    async def test_the_timeout_counts_from_the_containers_first_probe(self, hold, record, tmp_path):
        holder = await hold("--timeout=1ms")
        assert (tmp_path / "data").exists()
        await eventually(lambda: holder.probe("/livez") == 503)
        assert (await terminated(holder), (await record()).state) == (0, "active")

    @on_redis
    async def test_it_is_fenced_only_when_the_witness_is_silent_too(self, server, hold, witness):
        async with LossyNetwork(server) as network:
            holder = await hold(watching(witness), settings=network.settings())
            await outage_is_survived(network, witness)
            assert holder.probe("/livez") == 200
            witness.close()
            await eventually(lambda: holder.probe("/livez") == 503)
            assert await terminated(holder) == 75
