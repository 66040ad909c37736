"""`oxherd add`, `counts` and `cancel` against a server, with no Kubernetes."""

import asyncio
import json

import pytest

from tests.support.queues import hang, job_in
from tests.support.servers.process import free_port
from tests.support.workers import oxherd


def test_a_job_is_added_with_its_options_and_counted(server, node, queue):
    options = (
        "--name",
        "mail",
        "--data",
        '{"to": "ü"}',
        "--delay",
        "1H 30m",
        "--priority",
        2,
        "--attempts",
        3,
    )
    job = node.job(queue, oxherd("add", queue, *options, "--url", server.url).stdout.strip())
    assert (job["name"], job["data"], job["state"]) == ("mail", {"to": "ü"}, "delayed")
    assert job["opts"] == {"delay": 5_400_000, "priority": 2, "attempts": 3}
    counts = json.loads(oxherd("counts", queue, "-o", "json", OXHERD_URL=server.url).stdout)
    assert (counts["delayed"], counts["waiting"], counts["paused"]) == (1, 0, False)
    assert counts["nextDueAt"].endswith("Z")
    assert "oldestWaitingSince" not in counts


def test_a_file_is_added_in_order_as_windows_saves_it(server, node, queue, tmp_path):
    lines = [json.dumps({"data": n}) for n in range(1200)]
    lines[1] = '{"name": "own", "data": 1, "options": {"attempts": 5, "removeOnComplete": true}}'
    (tmp_path / "jobs.jsonl").write_text("\r\n".join([*lines, "", ""]), encoding="utf-8-sig")
    result = oxherd("add", queue, "--file", tmp_path / "jobs.jsonl", "--attempts", 2, "--url", server.url)
    assert result.stdout == "added 1,200 jobs\n"
    jobs = node.run("return queue(q).getWaiting()", q=queue)
    assert [job["data"] for job in jobs] == list(range(1200))
    assert [(job["name"], job["opts"]["attempts"]) for job in jobs[:2]] == [("default", 2), ("own", 5)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{oops", "line 3: not JSON"),
        ("[]", "line 3: not an object"),
        ('{"to": 1}', "line 3: to: unknown field"),
        ('{"data": NaN}', "line 3: data cannot be written as JSON: NaN is not JSON"),
        ('{"options": {"delay": "soon"}}', "line 3: options.delay: 'soon' is not a duration"),
        ('{"options": {"jobId": "12"}}', "line 3: options.jobId: '12' is a number"),
        ('{"\\u001b[2J": 1}', "line 3: \\x1b[2J: unknown field"),
    ],
)
@pytest.mark.on("redis")
def test_a_bad_line_is_named_with_exactly_what_was_added(server, node, queue, line, message):
    result = oxherd("add", queue, "--file", "-", "--url", server.url, stdin=f"{{}}\n{{}}\n{line}\n{{}}\n")
    assert result.returncode == 1
    assert message in result.stderr
    assert "Added the 2 jobs before it" in result.stderr
    assert node.counts(queue)["waiting"] == 2


@pytest.mark.on("redis")
def test_a_prefix_keeps_queues_apart(server, queue):
    oxherd("add", queue, "--url", server.url, "--set", "prefix=other")
    assert (server.call("LLEN", f"other:{queue}:wait"), server.call("LLEN", f"bull:{queue}:wait")) == (1, 0)


async def test_a_running_job_is_cancelled(server, node, queue, work):
    job_id = node.add(queue)
    assert (
        "no Oxherd worker is running job '1'" in oxherd("cancel", queue, job_id, "--url", server.url).stderr
    )
    await work(hang)
    await job_in(node, queue, job_id, "active")
    assert (await asyncio.to_thread(oxherd, "cancel", queue, job_id, "--url", server.url)).returncode == 0
    assert (await job_in(node, queue, job_id, "failed"))["failedReason"] == "cancelled"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["q", "--url", "redis://:s3cret@127.0.0.1:{port}"], "connection refused"),
        (["q", "--url", "redis://:s3cret@127.0.0.1:99999"], "port from 1 to 65535"),
        (["q", "--url", "s3cret"], "no scheme that names a backend"),
        (["q"], "say which server with --server"),
        (["a:b", "--url", "redis://127.0.0.1:{port}"], "queue 'a:b' is not a name that BullMQ takes"),
        (["q", "--url", "redis://127.0.0.1:{port}", "--set", "prefx=a"], "redis.prefx: unknown field"),
        (
            ["q", "--url", "redis://127.0.0.1:{port}", "--priority", "-1"],
            "--priority: Input should be greater",
        ),
        (["q", "--url", "redis://127.0.0.1:{port}", "--data", "to=me"], "--data: not JSON"),
    ],
)
def test_a_mistake_is_one_line_without_the_password(arguments, message):
    result = oxherd("add", *(argument.format(port=free_port()) for argument in arguments))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr
    assert "s3cret" not in result.stderr


@pytest.mark.parametrize(
    "lines",
    [
        {"redis": '{"name": "\\ud83d"}', "postgres": '{"name": "\\ud83d"}'},
        {"redis": '{"options": {"jobId": "active"}}', "postgres": '{"data": "\\u0000"}'},
    ],
    ids=range(2),
)
def test_a_line_that_only_the_store_refuses_is_named_too(server, node, queue, lines):
    text = f"{{}}\n{{}}\n{lines[server.backend]}\n{{}}\n"
    result = oxherd("add", queue, "--file", "-", "--url", server.url, stdin=text)
    assert result.stderr.startswith("error: line 3: ")
    assert result.stderr.endswith("Added the 2 jobs before it, and none after\n")
    assert node.counts(queue)["waiting"] == 2


@pytest.mark.on("redis")
def test_the_database_may_be_in_the_query_and_the_url_before_the_command(server, queue):
    oxherd("--url", f"{server.url}?db=2", "add", queue)
    assert (
        json.loads(oxherd("counts", queue, "-o", "json", "--url", f"{server.url}/2").stdout)["waiting"] == 1
    )
