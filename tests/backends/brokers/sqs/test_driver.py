"""What is particular to SQS. A scripted endpoint gives the answers that moto never does."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as HttpServer

from hack.waiting import eventually
from oxherd import NewJob, Unrecoverable
from oxherd_backends.brokers.sqs.driver import PROBE
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    InvalidJob,
    InvalidSettings,
    Unavailable,
    Unreachable,
)
from oxherd_backends.contract.settings import ServerSettings
from tests.support.queues import opened, recorder
from tests.support.servers.process import free_port

pytestmark = pytest.mark.on("sqs")


def settings_for(port, **fields):
    options = {"endpoint": f"http://127.0.0.1:{port}"}
    return ServerSettings(backend="sqs", url="sqs://id:hunter2@eu-west-1", options=options, **fields)


@pytest.fixture
async def scripted():
    """Its `fails(entry)` says which entries of a batch fail, and it refuses the key `stale`."""

    async def answer(request):
        body, signature = json.loads(await request.read()), request.headers["Authorization"]
        if "=stale/" in signature:
            return web.json_response({"__type": "InvalidClientTokenId", "message": signature}, status=403)
        if body.get("QueueName") == PROBE:
            return web.json_response({"__type": "AccessDenied"}, status=403)
        if "Entries" not in body:
            return web.json_response({"QueueUrl": str(request.url)})
        server.batches.append(entries := body["Entries"])
        await server.may_answer.wait()
        failed = [each for each in entries if server.fails(each)]
        stored = [{"Id": e["Id"], "MessageId": e["MessageBody"][:9]} for e in entries if e not in failed]
        failures = [{"Id": each["Id"], "SenderFault": False, "Code": "InternalError"} for each in failed]
        return web.json_response({"Successful": stored, "Failed": failures})

    application = web.Application(client_max_size=2**22)
    application.router.add_post("/", answer)
    async with HttpServer(application, host="127.0.0.1") as server:
        server.batches, server.fails, server.may_answer = [], lambda entry: False, asyncio.Event()
        server.may_answer.set()
        yield server


async def test_a_fifo_queue_keeps_each_groups_order_through_a_retry_and_drops_duplicates(set_up, queue):
    line, done, running = await set_up(f"{queue}.fifo"), {"a": [], "b": []}, set()

    async def handle(job):
        group, number = job.data
        if group in running:
            raise Unrecoverable("two of a group ran at once")
        running.add(group)
        await asyncio.sleep(0.02)
        running.remove(group)
        if number == 1 and job.attempt == 1:
            raise ValueError("once")
        done[group].append(number)

    for _ in range(2):
        await line.add(["a", 0], group={"id": "a"}, job_id="first")
    await line.add(*(["a", number] for number in range(1, 4)), group={"id": "a"})
    await line.add(*(["b", number] for number in range(4)), group={"id": "b"})
    await line.work(handle, concurrency=8)
    await eventually(lambda: done == {"a": [0, 1, 2, 3], "b": [0, 1, 2, 3]})
    with pytest.raises(InvalidJob, match="delay on a FIFO queue"):
        await line.add({}, delay="1s")


async def test_changed_rules_reach_the_queue_and_its_redrive_policy(server, set_up, queue):
    await set_up()
    await set_up(retryLimit=1, visibilityTimeout="7s")
    found = server.client.get_queue_attributes(QueueUrl=server.queue_url(queue), AttributeNames=["All"])
    redrive = json.loads(found["Attributes"]["RedrivePolicy"])
    assert (found["Attributes"]["VisibilityTimeout"], redrive["maxReceiveCount"]) == ("7", 2)
    assert redrive["deadLetterTargetArn"].endswith(f":{queue}-dlq")
    with pytest.raises(InvalidSettings, match="12h"):
        await set_up(visibilityTimeout="13h")


async def test_headers_that_sqs_would_refuse_travel_in_one_attribute(server, set_up, queue):
    line = await set_up()
    headers = {"empty": "", "AWS.own": "x", **{f"h{number}": "x" for number in range(12)}}
    await line.backend.publish(queue, [NewJob(headers=headers)])
    (native,) = server.client.receive_message(
        QueueUrl=server.queue_url(queue), MessageAttributeNames=["All"], VisibilityTimeout=0
    )["Messages"]
    assert len(native["MessageAttributes"]) == 10
    seen, handle = recorder()
    await line.work(handle)
    assert headers.items() <= (await eventually(lambda: seen))[0].headers.items()


async def test_batches_stay_within_the_limits_and_bad_data_sends_nothing(scripted):
    async with opened(settings_for(scripted.port)) as backend:
        for data in (b"", b"\xff", b"\x00", b"x" * 2**20):
            with pytest.raises(InvalidJob, match="sqs cannot take"):
                await backend.publish("jobs", [NewJob(), NewJob(data=data)])
        await backend.publish("jobs", [NewJob()] * 12)
        await backend.publish("jobs", [NewJob(data="x" * 400_000)] * 3)
    assert [len(batch) for batch in scripted.batches] == [10, 2, 2, 1]


async def test_only_the_failed_part_of_a_batch_is_sent_again_and_never_out_of_order(scripted):
    scripted.fails = lambda entry: entry["MessageBody"] == "1" and len(scripted.batches[-1]) > 1
    jobs = [NewJob(data=number) for number in range(3)]
    async with opened(settings_for(scripted.port)) as backend:
        assert await backend.publish("jobs", jobs) == ["0", "1", "2"]
        with pytest.raises(Unavailable, match="stored 2 of 3"):
            await backend.publish("jobs.fifo", jobs)
    assert [len(batch) for batch in scripted.batches] == [3, 1, 3]


async def test_a_refused_key_is_not_shown_and_is_read_again(scripted, tmp_path):
    (key := tmp_path / "key").write_text("stale")
    async with opened(settings_for(scripted.port, secrets={"username": {"path": key}})) as backend:
        with pytest.raises(AuthenticationFailed, match=r"InvalidClientTokenId$"):
            await backend.describe()
        key.write_text("fresh")
        assert (await backend.describe()).version


async def test_a_missing_right_does_not_break_the_calls_under_way(scripted):
    scripted.may_answer.clear()
    async with opened(settings_for(scripted.port)) as backend:
        publishing = asyncio.create_task(backend.publish("jobs", [NewJob()]))
        await eventually(lambda: scripted.batches)
        for _ in range(2):
            await backend.describe()
        scripted.may_answer.set()
        await publishing
    assert len(scripted.batches) == 1


async def test_a_replay_goes_on_past_a_job_that_has_failed_again(server, set_up, queue):
    line, letters = await set_up(), f"{queue}-dlq"
    for body in (b"1", b"2"):
        await server.send_natively(letters, body, {})
    # SQS gives messages in any order. moto must be made to.
    (hidden,) = server.client.receive_message(QueueUrl=(url := server.queue_url(letters)))["Messages"]
    replay = line.backend.dead_letters.retry_failed(queue)
    assert await anext(replay) == 1
    await server.send_natively(letters, b'"again"', {})
    assert await anext(replay) == 0
    server.client.change_message_visibility(
        QueueUrl=url, ReceiptHandle=hidden["ReceiptHandle"], VisibilityTimeout=0
    )
    assert sum([count async for count in replay]) == 1
    assert [each.data for each in await line.dead_letters(1)] == ["again"]


async def test_a_dead_server_is_unreachable():
    async with opened(settings_for(free_port())) as backend:
        with pytest.raises(Unreachable):
            await backend.describe()
