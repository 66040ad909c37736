"""SQS with narrow rights, other owners and other accounts."""

import json
from datetime import timedelta

import pytest

from hack.waiting import eventually
from oxherd import NewJob, RetryLater, Unrecoverable
from oxherd_backends.brokers.sqs.dead_letters import MARK_HEADER, MARK_LASTS_MS
from oxherd_backends.contract.errors import (
    AuthenticationFailed,
    BackendError,
    QueueConflict,
    QueueDenied,
    Unavailable,
)
from oxherd_backends.contract.policies import QueuePolicy
from oxherd_backends.helpers.clock import now_ms
from tests.support.queues import listed_jobs, opened, recorder
from tests.support.servers.sqs import KEY_ID
from tests.support.servers.sqs_gate import gate_before
from tests.support.workers import working

pytestmark = pytest.mark.on("sqs")

# As docs/backends/sqs.md lists them.
CONSUME = {"GetQueueUrl", "ReceiveMessage", "DeleteMessage", "ChangeMessageVisibility", "SendMessage"}
COUNT = {"GetQueueUrl", "GetQueueAttributes"}
PROVISION = COUNT | {"CreateQueue", "SetQueueAttributes"}
DELETE = COUNT | {"DeleteQueue", "ListDeadLetterSourceQueues"}
ROLE = "arn:aws:iam::111122223333:role/jobs"


@pytest.fixture
async def gate(server):
    async with gate_before(server) as gate:
        yield gate


def attributes(server, queue):
    found = server.client.get_queue_attributes(QueueUrl=server.queue_url(queue), AttributeNames=["All"])
    return found["Attributes"]


def create(server, name, redrive_to=None):
    policy = redrive_to and {
        "deadLetterTargetArn": attributes(server, redrive_to)["QueueArn"],
        "maxReceiveCount": 9,
    }
    server.client.create_queue(
        QueueName=name, Attributes={"RedrivePolicy": json.dumps(policy)} if policy else {}
    )


def existing(server, prefix):
    urls = server.client.list_queues(QueueNamePrefix=prefix).get("QueueUrls", ())
    return {url.rpartition("/")[2].removeprefix(prefix) for url in urls}


def peek(server, queue):
    return server.client.receive_message(
        QueueUrl=server.queue_url(queue), MessageAttributeNames=["All"], VisibilityTimeout=0
    ).get("Messages")


async def delete(backend, queue):
    async for _ in backend.provisioner.delete_queue(queue):
        pass


async def give_up(job):
    raise Unrecoverable("never")


async def test_the_documented_rights_are_enough(server, gate, queue):
    def grant(rights):
        gate.allows = lambda action, name: action in rights and name in (queue, f"{queue}-dlq")

    async def fail(job):
        raise ValueError("no")

    settings = gate.settings(queues={queue: {"retryLimit": 1}})
    async with opened(gate.settings()) as earlier, opened(settings) as backend:
        grant(PROVISION)
        for each in (earlier, backend):
            await each.provision(queue, QueuePolicy())
        grant(CONSUME)
        await backend.publish(queue, [NewJob()])
        async with working(settings, queue, fail):
            await eventually(lambda: peek(server, f"{queue}-dlq"), interval=0.1)
        assert (await listed_jobs(backend, queue, "failed", 0, 1))[0].failed_reason == "ValueError: no"
        grant(COUNT)
        assert (await backend.observe([queue]))[queue].dead_lettered == 1
        grant(DELETE)
        await delete(backend, queue)
    assert not existing(server, queue)


async def test_a_refusal_stays_with_its_queue_and_names_the_right_or_the_reason(set_up, gate, queue):
    await set_up(), await set_up(other := f"{queue}-2")
    async with opened(gate.settings()) as backend:
        for refusal, kind, text in [
            ((403, "AccessDenied", "an explicit deny"), QueueDenied, r"sqs:SendMessage\. .*explicit deny"),
            ((400, "KMS.AccessDeniedException", "no"), QueueDenied, "kms:GenerateDataKey and kms:Decrypt"),
            ((403, "KmsOptInRequired", "subscribe first"), BackendError, "subscribe first"),
            ((400, "KmsDisabled", "the key is disabled"), BackendError, "the key is disabled"),
            ((403, "OverLimit", "too many in flight"), BackendError, "too many in flight"),
            ((400, "QueueDoesNotExist", "or you do not have access to it"), BackendError, "without sqs:"),
        ]:
            gate.refusal = lambda action, name, refusal=refusal: (
                (action, name) == ("SendMessageBatch", queue) and refusal
            )
            with pytest.raises(kind, match=text) as caught:
                await backend.publish(queue, [NewJob()])
            assert not isinstance(caught.value, Unavailable)
            await backend.publish(other, [NewJob()])


async def test_a_worker_that_may_not_send_works_off_the_sound_jobs(set_up, gate, queue):
    line, done = await set_up(), []
    await line.add("bad", "bad", "sound")
    gate.allows = lambda action, name: action != "SendMessage"

    async def handle(job):
        if job.data == "bad":
            raise Unrecoverable("never")
        done.append(job.data)

    async with working(gate.settings(), queue, handle, concurrency=2):
        await eventually(lambda: done)


async def test_a_queue_that_others_redrive_to_is_not_deleted(server, set_up, queue):
    line = await set_up()
    create(server, f"{queue}-theirs", redrive_to=queue)
    with pytest.raises(QueueConflict, match="holds the dead letters"):
        await delete(line.backend, queue)
    assert existing(server, queue) == {"", "-dlq", "-theirs"}


async def test_without_rights_to_tags_a_queue_is_marked_and_is_kept_only_while_it_holds_jobs(
    server, gate, queue
):
    create(server, f"{queue}-dlq")
    gate.allows = lambda action, name: action in PROVISION | DELETE | CONSUME
    async with opened(gate.settings()) as backend:
        await backend.provision(queue, QueuePolicy())
        await backend.declarations.write_notes(queue, {"a": "north/jobs"})
        assert await backend.declarations.read_notes([queue]) == {queue: {}}
        assert await backend.declarations.doubt(queue) is None
        await backend.publish(queue, [NewJob()])
        assert "sqs:ListQueueTags" in await backend.declarations.doubt(queue)
        await delete(backend, queue)
    assert existing(server, queue) == {"-dlq"}


async def test_a_dead_letter_queue_that_others_use_is_neither_deleted_nor_taken(server, set_up, queue):
    line = await set_up()
    create(server, f"{queue}-theirs", redrive_to=f"{queue}-dlq")
    await delete(line.backend, queue)
    with pytest.raises(QueueConflict, match=f"dead letters of {queue}-theirs"):
        await set_up()
    assert existing(server, queue) == {"-dlq", "-theirs"}


async def test_without_the_right_to_list_sources_only_the_queue_itself_is_deleted(
    server, gate, queue, caplog
):
    gate.allows = lambda action, name: action != "ListDeadLetterSourceQueues"
    async with opened(gate.settings()) as backend:
        await backend.provision(queue, QueuePolicy())
        await delete(backend, queue)
    assert existing(server, queue) == {"-dlq"}
    assert "sqs:ListDeadLetterSourceQueues" in caplog.text


async def test_a_replay_leaves_the_letters_of_other_queues(server, set_up, gate, queue):
    def add_source(answer):
        for each in answer.get("Messages", ()):
            each["Attributes"]["DeadLetterQueueSourceArn"] = f"arn:aws:sqs:eu-west-1:1:{each['Body']}"

    await set_up()
    gate.edit = add_source
    for source in ("theirs", queue):
        await server.send_natively(f"{queue}-dlq", source.encode(), {})
    async with opened(gate.settings()) as backend:
        assert sum([count async for count in backend.dead_letters.retry_failed(queue)]) == 1
    assert [peek(server, name)[0]["Body"] for name in (queue, f"{queue}-dlq")] == [queue, "theirs"]


@pytest.mark.parametrize("suffix", ["", ".fifo"])
async def test_sqs_itself_moves_a_dead_letter_and_a_redriven_one_runs_afresh(
    server, set_up, gate, queue, suffix
):
    line, runs, letters = await set_up(queue + suffix), [], f"{queue}-dlq{suffix}"

    async def handle(job):
        runs.append(job)
        if len(runs) == 1:
            raise Unrecoverable("never")

    await line.add({})
    async with working(gate.settings(), line.queue, handle):
        (letter,) = await eventually(lambda: peek(server, letters), interval=0.1)
        assert len(runs) == 1
        assert not any(letters in each["QueueUrl"] for each in gate.parameters("SendMessageBatch"))
        assert letter["MessageAttributes"]["oxherd-failed-reason"]["StringValue"] == "never"
        # moto has no redrive. It sends the same attributes as a new message, here as if a while later.
        mark = letter["MessageAttributes"][MARK_HEADER]
        mark["StringValue"] = f"{line.queue} {int(mark['StringValue'].split()[1]) - MARK_LASTS_MS}"
        server.client.send_message(
            QueueUrl=server.queue_url(line.queue),
            MessageBody=letter["Body"],
            MessageAttributes=letter["MessageAttributes"],
            **({"MessageGroupId": "default", "MessageDeduplicationId": "redriven"} if suffix else {}),
        )
        first, second = await eventually(lambda: len(runs) == 2 and runs)
    assert (second.id, second.attempt) == (first.id, 1)
    assert not {MARK_HEADER, "oxherd-failed-reason"} & set(second.headers)


@pytest.mark.parametrize("direct", [True, False])
async def test_a_dead_letter_arrives_without_a_redrive_policy(server, set_up, queue, direct):
    line = await set_up(options={"directDeadLetters": direct}, retryLimit=1)
    server.client.set_queue_attributes(QueueUrl=server.queue_url(queue), Attributes={"RedrivePolicy": ""})
    await line.add({})
    await line.work(give_up)
    assert (await line.dead_letters(1))[0].failed_reason == "never"


async def test_a_worker_of_the_dead_letter_queue_runs_its_letters(set_up, queue):
    line, letters = await set_up(), await set_up(f"{queue}-dlq", provision=False)
    seen, handle = recorder()
    await line.add("failed")
    await line.work(give_up)
    await letters.work(handle)
    assert (await eventually(lambda: seen))[0].headers["oxherd-failed-reason"] == "never"


@pytest.mark.parametrize("numbers", [1, 8])  # with 8, no attribute is left for Oxherd's own
async def test_typed_attributes_outlive_a_retry_the_dead_letters_and_a_replay(
    server, set_up, gate, queue, numbers
):
    line = await set_up(retryLimit=1)
    native = {
        "Content-Type": {"DataType": "String", "StringValue": "application/json"},
        "digest": {"DataType": "Binary.sha", "BinaryValue": b"\xff\x00"},
        **{f"n{each}": {"DataType": "Number.int", "StringValue": "7"} for each in range(numbers)},
    }
    trace = {
        "AWSTraceHeader": {"DataType": "String", "StringValue": "Root=1-5759e988-bd862e3fe1be46a994272793"}
    }
    server.client.send_message(
        QueueUrl=server.queue_url(queue),
        MessageBody="{}",
        MessageAttributes=native,
        MessageSystemAttributes=trace,
        MessageGroupId="tenant",
    )

    async def fail(job):
        raise ValueError("no")

    async with working(gate.settings(queues={queue: {"retryLimit": 1}}), queue, fail):
        await eventually(lambda: peek(server, f"{queue}-dlq"), interval=0.1)
    replay = line.backend.dead_letters.retry_failed(queue)
    assert await anext(replay) == 1
    await replay.aclose()
    assert native.items() <= peek(server, queue)[0]["MessageAttributes"].items()
    (copy,) = gate.parameters("SendMessageBatch")[0]["Entries"]  # moto drops these from a batch
    assert (copy["MessageSystemAttributes"], copy["MessageGroupId"]) == (trace, "tenant")


async def test_a_delay_beyond_a_copys_limit_is_kept_and_spends_no_receive(set_up, monkeypatch):
    monkeypatch.setattr("oxherd_backends.brokers.sqs.receiver.LONGEST_DELAY_MS", 1000)
    line, runs = await set_up(retryLimit=0), []

    async def handle(job):
        runs.append(now_ms())
        if len(runs) == 1:
            raise RetryLater("3s")

    await line.add({})
    await line.work(handle)
    await eventually(lambda: len(runs) == 2)
    assert runs[1] - runs[0] >= 3000


async def test_a_delay_that_sqs_cuts_short_is_logged(set_up, queue, caplog):
    async def handle(job):
        raise RetryLater("13h")

    line = await set_up(f"{queue}.fifo")
    await line.add({})
    await line.work(handle)
    await eventually(lambda: "not 46800 s" in caplog.text)


async def test_another_accounts_queue_is_used_and_never_set_up(set_up, gate, queue):
    await set_up()
    async with opened(gate.settings(options={"accountId": "111122223333"})) as backend:
        await backend.publish(queue, [NewJob()])
        for attempt in (backend.provision(queue, QueuePolicy()), delete(backend, queue)):
            with pytest.raises(QueueConflict, match="provision: false"):
                await attempt
    assert [each["QueueOwnerAWSAccountId"] for each in gate.parameters("GetQueueUrl")] == ["111122223333"]


async def test_a_role_is_assumed_again_before_it_expires(gate, queue):
    gate.role_lasts = timedelta(minutes=5)
    options = {"roleArn": ROLE, "externalId": "north", "accountId": "111122223333"}
    async with opened(gate.settings(options=options)) as backend:
        await backend.describe()
        gate.role_lasts = timedelta(hours=1)
        await backend.provision(queue, QueuePolicy())
    keys = [key for key, _, _ in gate.calls]
    assert keys[:3] == [KEY_ID, "role-1", KEY_ID]
    assert set(keys[3:]) == {"role-2"}
    assert {(each["RoleArn"], each["ExternalId"]) for each in gate.parameters("AssumeRole")} == {
        (ROLE, "north")
    }


async def test_a_refused_role_names_the_right_and_shows_no_signature(gate, caplog):
    async with opened(gate.settings(options={"roleArn": ROLE})) as backend:
        for code, message, text in [
            ("AccessDenied", "not trusted", "sts:AssumeRole.*not trusted"),
            ("SignatureDoesNotMatch", None, "SignatureDoesNotMatch$"),
        ]:
            gate.refusal = lambda action, name, refusal=(403, code, message): refusal
            with pytest.raises(AuthenticationFailed, match=text):
                await backend.describe()
        gate.refusal = lambda action, name: None
        await backend.describe()
    assert "Credential=" not in caplog.text
