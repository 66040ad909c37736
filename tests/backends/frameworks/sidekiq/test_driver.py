"""The sidekiq backend beside real Sidekiq processes and producers."""

import json
import time
from datetime import timedelta

import pytest

from hack.commands import run
from hack.waiting import eventually
from oxherd_backends.contract.errors import BackendError, InvalidJob
from oxherd_backends.contract.jobs import NewJob, Schedule, ScheduleState
from oxherd_backends.contract.options import JobOptions
from oxherd_backends.contract.settings import ServerSettings
from oxherd_backends.frameworks.sidekiq import processes
from tests.support.ruby.sidekiq import Sidekiq, ruby
from tests.support.servers.redis import RedisServer
from tests.support.servers.redis_users import LimitedRedis
from tests.support.watching import signals
from tests.support.workers import OXHERD


class SidekiqRedis(LimitedRedis):
    """The application connects without limits, and Oxherd with the rights on its page."""

    backend, keys, url = "sidekiq", "~*", RedisServer.url

    def start(self):
        super().start().call("ACL", "SETUSER", "oxherd", "+client|tracking")
        return self


@pytest.fixture
def redis(shared):
    server = shared("sidekiq", SidekiqRedis)
    server.call("FLUSHALL")
    return server


@pytest.fixture
def connect(redis, open_for_test):
    def opened(url=None, **options):
        url = url or redis._url_of("oxherd")
        return open_for_test(ServerSettings(backend="sidekiq", url=url, options=options))

    return opened


@pytest.fixture
def backend(connect):
    return connect()


async def counts(backend, queue="mail"):
    return (await backend.observe([queue]))[queue]


async def reaches(backend, queue="mail", **expected):
    async def check():
        found = await counts(backend, queue)
        assert {name: getattr(found, name) for name in expected} == expected
        return found

    return await eventually(check, interval=0.1)


def stored(queue="mail", **fields):
    return json.dumps({"class": "Shop::Echo", "args": [], "queue": queue, **fields}, separators=(",", ":"))


async def test_jobs_from_ruby_count_for_their_own_queue(redis, backend):
    began = time.time()
    ruby(
        redis,
        """2.times { Shop::Echo.set(queue: "mail").perform_async }
        Shop::Echo.set(queue: "mail").perform_in(3600, {"queue" => "reports"})
        Shop::Mail.set(queue: "reports:daily", wait: 60).perform_later
        Sidekiq::Client.push("class" => "Shop::Echo", "args" => [], "queue" => "mail", "at" => 5)""",
    )
    found = await backend.observe(["mail", "reports", "reports:daily"])
    assert {name: (each.waiting, each.delayed, each.due) for name, each in found.items()} == {
        "mail": (2, 2, 1),
        "reports": (0, 0, 0),
        "reports:daily": (0, 1, 0),
    }
    assert began - 0.001 <= found["mail"].oldest_waiting_since / 1000 <= time.time()
    assert began + 60 <= found["reports:daily"].next_due_at / 1000 <= time.time() + 60
    assert (found["mail"].next_due_at, found["reports"].next_due_at) == (5000, None)
    assert found["mail"].hints.lead_ms == 15_000
    assert await backend.discovery.queues() == ["mail", "reports:daily"]


async def test_sidekiq_runs_retries_and_buries_published_jobs(redis, connect):
    backend, arguments = connect(namespace="shop"), [7, "zoë\n", {"queue": None}, 2**60]
    jids = await backend.publish(
        "mail",
        [
            NewJob("Shop::Echo", arguments),
            NewJob("Shop::Echo", ["later"], JobOptions(delay=timedelta(seconds=1))),
            NewJob("Shop::Mail", {"activeJob": ["ann", {"lang": "en"}]}),
            NewJob("Shop::NotDeployedYet"),
            NewJob("Shop::FailWithoutRetries"),
            NewJob("Shop::FailingMail", {"activeJob": []}),
            NewJob("Shop::NotDeployedYet", options=JobOptions(attempts=2)),
            NewJob("Shop::Fail", options=JobOptions(attempts=2)),
        ],
    )
    latency = ruby(redis, "Sidekiq::Queue.all.to_h { |queue| [queue.name, queue.latency] }", "shop")
    assert 0 < latency["mail"] < 60
    with Sidekiq(redis, "mail", namespace="shop") as sidekiq:
        await eventually(lambda: len(sidekiq.heard("echo")) == 2)
        assert sorted(sidekiq.heard("echo"), key=len) == [[jids[1], "later"], [jids[0], *arguments]]
        assert await eventually(lambda: sidekiq.heard("mail")) == [[jids[2], "ann", {"lang": "en"}]]
        await reaches(backend, waiting=0, active=0, delayed=2, due=0, failed=3)
    for name, expected in {"dead": jids[3:6], "retry": jids[6:]}.items():
        held = {json.loads(each)["jid"] for each in redis.call("ZRANGE", f"shop:{name}", 0, -1)}
        assert held == set(expected)
    assert (await counts(connect())).delayed == 0


async def test_running_jobs_count_and_name_their_pod_until_it_is_dead(redis, backend):
    with Sidekiq(redis, "mail", "reports", host="pod-7") as sidekiq:
        await eventually(lambda: redis.call("INFO", "clients")["blocked_clients"] == 4)
        async with signals(backend, "mail", "reports", "idle") as reported:
            before, began = await counts(backend), int(time.time())
            await backend.publish("mail", [NewJob("Shop::Hold", ["never"])])

            async def has_noticed():
                return (await counts(backend)).flow_since(before)[0]

            await eventually(has_noticed)
            found = await reaches(backend, waiting=0, active=1)
            assert found.hints.added == 1  # no list ever showed the job
            await eventually(lambda: "reports" in reported)
            assert reported == {"mail", "reports"}
        assert found.hints.busy.keys() == {"pod-7"}
        assert began <= found.hints.busy["pod-7"] / 1000 <= time.time()
        assert (await counts(backend, "reports")).active == 0
        assert await backend.discovery.workers(["reports", "idle"]) == {"reports": {"pod-7"}, "idle": set()}
        sidekiq.kill()
    [identity] = redis.call("SMEMBERS", "processes")
    assert 0 < redis.call("TTL", identity) <= 60
    redis.call("PEXPIRE", identity, 1)
    assert (await reaches(backend, active=0)).hints.busy == {}


async def hears(backend, *hosts):
    async def check():
        hints = (await counts(backend)).hints
        assert [each.host for each in hints.heard] == list(hosts)
        return hints

    return await eventually(check, interval=0.1)


async def test_a_dismissed_process_finishes_its_job_and_takes_no_other(redis, connect):
    backend = connect(namespace="shop")
    await hears(backend)
    await backend.publish("mail", [NewJob("Shop::Hold", ["released"])])
    with Sidekiq(redis, "mail", host="pod-7", namespace="shop") as sidekiq:
        await eventually(lambda: sidekiq.heard("started"))
        redis.call("SADD", "shop:processes", "pod-77:1:ab")
        redis.call("HSET", "shop:pod-77:1:ab", "beat", time.time())
        await hears(backend, "pod-7")
        await backend.worker_control.dismiss("pod-7")
        await hears(backend)
        assert "pod-7" in (await counts(backend)).hints.busy
        await backend.publish("mail", [NewJob("Shop::Echo")])
        redis.call("SET", "shop:released", 1)
        await eventually(lambda: not sidekiq.answers())
        assert (len(sidekiq.heard("finished")), sidekiq.heard("echo")) == (1, [])
    assert redis.call("KEYS", "*-signals") == []


async def test_a_process_whose_heartbeat_is_overdue_may_be_busy(redis, backend, monkeypatch):
    heartbeat(redis, "a:1:ab")
    hints = await hears(backend, "a")
    assert (hints.heard[0].at, hints.busy) == (int(float(redis.call("HGET", "a:1:ab", "beat")) * 1000), {})
    with monkeypatch.context() as patch:
        patch.setattr(processes, "OVERDUE_MS", 500)
        assert (await hears(backend)).busy.keys() == {"a"}
    redis.call("HSET", "a:1:ab", "beat", 1000)  # its clock is far behind
    await eventually(lambda: has_beat(backend, 1_000_000))


async def has_beat(backend, at):
    return (await counts(backend)).hints.heard == (("a", at),)


def heartbeat(redis, identity, *running):
    """As Sidekiq 8 writes it."""
    info = {"hostname": identity.split(":")[0], "capsules": {"default": {"weights": {"mail": 0, "sms": 0}}}}
    for thread, (queue, run_at) in enumerate(running):
        work = {"queue": queue, "payload": stored(queue), "run_at": run_at}
        redis.call("HSET", f"{identity}:work", thread, json.dumps(work))
    redis.call("SADD", "processes", identity)
    redis.call("HSET", identity, "info", json.dumps(info), "busy", len(running), "beat", time.time())


async def test_the_formats_of_sidekiq_8_are_read(redis, backend):
    redis.call("LPUSH", "queue:mail", stored(enqueued_at=1_790_000_000_123), stored(enqueued_at=1.8e9))
    heartbeat(redis, "a:1:ab", ("mail", 1_790_000_005), ("mail", 1_790_000_003), ("sms", 1_790_000_002))
    heartbeat(redis, "b:1:cd", ("mail", 1_790_000_009))
    found = await counts(backend)
    assert (found.oldest_waiting_since, found.active) == (1_790_000_000_123, 3)
    assert found.hints.busy == {"a": 1_790_000_002_000, "b": 1_790_000_009_000}


def pass_through(redis, queue, database=0):
    with redis.client() as client, client.pipeline() as together:
        together.select(database).lpush(f"queue:{queue}", stored(queue)).rpop(f"queue:{queue}").execute()


async def test_traffic_in_another_database_is_not_ours(redis, backend):
    heartbeat(redis, "a:1:ab")
    async with signals(backend, "mail", "sms", "marker") as reported:
        pass_through(redis, "mail", database=1)
        for _ in range(3):  # three more looks, after which the notice is forgotten
            redis.call("LPUSH", "queue:marker", stored())
            await eventually(lambda: reported == {"marker"})
            reported.clear()
        pass_through(redis, "sms")
        await eventually(lambda: reported == {"sms"})


async def test_tracking_resumes_after_its_connection_is_cut(redis, backend):
    heartbeat(redis, "a:1:ab")
    async with signals(backend, "mail") as reported:
        [tracker] = [each for each in redis.call("CLIENT LIST") if "t" in each["flags"]]
        redis.call("CLIENT KILL", "ID", tracker["id"])
        await eventually(lambda: pass_through(redis, "mail") or reported, interval=0.3)
    assert (await counts(backend)).hints.added


async def test_a_server_that_refuses_tracking_is_still_watched(redis, connect):
    redis.call("ACL", "SETUSER", "plain", "on", ">secret", "~*", *redis.commands["Count"])
    heartbeat(redis, "a:1:ab")
    async with signals(connect(redis._url_of("plain")), "mail") as reported:
        redis.call("LPUSH", "queue:mail", stored())
        await eventually(lambda: reported)


@pytest.mark.parametrize("key", ["queue:mail", "schedule", "retry"])
async def test_a_job_signals_only_its_own_queue(redis, backend, key):
    redis.call("ZADD", "retry", 1, stored("other"))
    async with signals(backend, "mail", "other", "idle") as reported:
        redis.call(*(("LPUSH", key) if key == "queue:mail" else ("ZADD", key, time.time() + 60)), stored())
        await eventually(lambda: reported)
        assert reported == {"mail"}


async def test_foreign_data_does_not_break_counting(redis, backend):
    junk = ["", "[]", "7", "{", b"\xff\xfe", '{"queue":7}', b'{"queue":"\xff"}', "[" * 5000]
    junk += [stored("x", enqueued_at="soon"), stored("x", enqueued_at=1e300)]
    for each in junk:
        redis.call("ZADD", "schedule", 1, each)
        redis.call("RPUSH", "queue:mail", each)
        redis.call("HSET", "a:1:ab:work", each, each)
        assert (await counts(backend)).oldest_waiting_since is None
    redis.call("ZADD", "schedule", "inf", stored(n=1), 1e18, stored(n=2), "-inf", stored("old"))
    redis.call("HSET", "a:1:ab", "beat", "x", "info", '{"queues":[{}],"capsules":[1],"hostname":[]}')
    redis.call("HSET", "a:1:ab:work", "t", '{"queue":"mail","run_at":"nan"}')
    redis.call("SADD", "processes", "a:1:ab", "queue:mail", b"\xff")
    redis.call("SET", "dead", "another application's")
    found = await reaches(backend, waiting=len(junk), active=1, delayed=1, due=0, next_due_at=None, failed=0)
    assert found.hints.busy.keys() == {"a"}
    assert (await counts(backend, "old")).due == 1
    assert await backend.discovery.queues() == ["mail", "old", "x"]


async def test_a_key_of_another_type_fails_only_its_own_queue(redis, backend):
    redis.call("SET", "queue:broken", 1)
    with pytest.raises(BackendError, match="WRONGTYPE"):
        await counts(backend, "broken")
    async with signals(backend, "broken", "mail") as reported:
        await backend.publish("mail", [NewJob("Shop::Echo")])
        await eventually(lambda: reported == {"mail"})


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (NewJob(), "must be its Ruby class"),
        (NewJob("Shop::Echo", {"to": "ann"}), "array of its arguments"),
        (NewJob("Shop::Echo", {"activeJob": [], "queue": "x"}), "array of its arguments"),
        (NewJob("Shop::Echo", options=JobOptions(priority=1)), "cannot take the job option priority"),
    ],
)
async def test_a_bad_job_is_refused_with_its_whole_batch(redis, backend, job, message):
    with pytest.raises(InvalidJob, match=message):
        await backend.publish("mail", [NewJob("Shop::Echo"), job])
    assert redis.call("DBSIZE") == 0


async def test_a_tick_that_fires_twice_adds_one_job(redis, backend):
    schedule = Schedule("digest", NewJob("Shop::Echo", [1]), every_ms=3_600_000)
    planned = await backend.scheduler.keep_schedule("mail", schedule, ScheduleState())
    for _ in range(2):
        assert (await backend.scheduler.keep_schedule("mail", schedule, planned)).runs == 1
    [job] = map(json.loads, redis.call("LRANGE", "queue:mail", 0, -1))
    assert (job["class"], job["args"], len(bytes.fromhex(job["jid"]))) == ("Shop::Echo", [1], 12)


async def test_a_schedule_without_a_class_is_refused_before_it_is_due(backend):
    schedule = Schedule("nightly", NewJob("nightly"), pattern="0 3 * * *")
    with pytest.raises(InvalidJob, match="must be its Ruby class"):
        await backend.scheduler.keep_schedule("mail", schedule, ScheduleState())


def test_the_commands_add_count_and_list(redis):
    def oxherd(*words):
        return run(OXHERD, *words, "--url", redis._url_of("oxherd"), "--backend", "sidekiq")

    jid = oxherd("add", "mail", "--name", "Shop::Echo", "--data", "[1]").strip()
    assert json.loads(redis.call("LINDEX", "queue:mail", 0))["jid"] == jid
    assert json.loads(oxherd("counts", "mail", "-o", "json"))["waiting"] == 1
    assert oxherd("top").splitlines()[1].split()[:3] == ["mail", "1", "0"]
