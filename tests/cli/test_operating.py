"""The `oxherd` command as someone on call uses it."""

import json
import subprocess

import pytest
import yaml

from hack.waiting import wait_until
from tests.support.workers import OXHERD, WorkerProcess, oxherd

on_redis = pytest.mark.on("redis")
ESCAPE = "\x1b[2J\x9b\u202e"
HANDLER = """
    async def handle(job):
        await job.log(job.name)
        if job.data == "bad":
            raise ValueError(job.name)
        return job.data
"""


@pytest.fixture
def run(server):
    return lambda *arguments, stdin="": oxherd(*arguments, stdin=stdin, OXHERD_URL=server.url)


def test_from_a_failure_to_its_cause_and_its_retry_with_no_escape_reaching_the_terminal(
    server, node, run, queue, tmp_path
):
    events = [OXHERD, "events", queue, "--url", server.url]
    with subprocess.Popen(events, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as following:
        try:
            following.stderr.readline()
            with WorkerProcess(tmp_path, server.settings(), queue, HANDLER):
                failed = run("add", queue, "--name", ESCAPE, "--data", '"bad"', "--wait")
            lines = [following.stdout.readline()]
            while " failed " not in lines[-1]:
                lines.append(following.stdout.readline())
        finally:
            following.kill()
    assert (failed.returncode, "job 1 failed" in failed.stderr) == (1, True)
    listed, shown, top = run("dead-letters", queue), run("show", queue, 1), run("top", queue)
    assert "Traceback" in shown.stdout
    assert top.stdout.splitlines()[1].split()[:5] == [queue, "0", "0", "0", "1"]
    as_yaml = run("show", queue, 1, "-o", "yaml").stdout
    assert yaml.safe_load(as_yaml)["logs"] == [ESCAPE]
    for text in (failed.stderr, listed.stdout, shown.stdout, as_yaml, "".join(lines)):
        assert "[2J" in text
        assert not set(text) & {"\x1b", "\x9b", "\u202e"}

    refused = run("retry", queue, "--all")
    assert (refused.returncode, "run 1 failed job" in refused.stderr, node.counts(queue)["failed"]) == (
        1,
        True,
        1,
    )
    assert run("retry", queue, "--all", stdin="Y\r\n").stdout == "retried 1 job\n"
    assert run("obliterate", queue, "--yes").returncode == 0
    assert node.counts(queue)["waiting"] == 0


def test_add_waits_for_the_result_of_a_job_that_is_removed_as_it_finishes(server, queue, tmp_path):
    settings = server.settings(defaults={"removeOnComplete": True})
    with WorkerProcess(tmp_path, settings, queue, HANDLER):
        result = oxherd(
            "add", queue, "--data", '{"a": [1]}', "--wait", OXHERD_SETTINGS=settings.model_dump_json()
        )
    assert json.loads(result.stdout) == {"a": [1]}


@on_redis
def test_a_flow_is_added_from_yaml_and_shown_as_a_tree_from_any_of_its_jobs(run, queue):
    flow = f"queue: {queue}\nname: merge\nchildren:\n- {{name: page, options: {{jobId: p1}}}}\n"
    root = run("add-flow", "--file", "-", stdin=flow).stdout.strip()
    tree = f"flow:\n  {queue}/{root} merge (waiting-children)\n    {queue}/p1 page (waiting)\n"
    assert run("show", queue, "p1").stdout.endswith(tree)
    assert "remove 2 jobs" in run("remove", queue, root, "--yes").stderr


@on_redis
@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("show", "a", "\udcff"), "is not UTF-8"), (("add", "a", "--timeout", "5s"), "--timeout needs --wait")],
    ids=range(2),
)
def test_a_bad_argument_is_one_line(run, arguments, message):
    result = run(*arguments)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert message in result.stderr


BOMB = "a: &a0 x\n" + "".join(f"b{n}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


@on_redis
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a", "queue: the top job needs one"),
        ("queue: a\nchildren: [{options: {delay: soon}}]", "children.0.options.delay"),
        ("queue: a\n name: [", "line 2"),
        ("queue: a\nchildren: [{}]\nchildren: [{}]", "line 3: 'children' is given twice"),
        ("queue: a\ndata: !!bool x", "line 2: the only tag"),
        (BOMB, "aliases expand"),
        ("[" * 5000, "nested too deeply"),
    ],
    ids=range(7),
)
def test_a_bad_flow_file_is_one_line(run, text, message):
    result = run("add-flow", "--file", "-", stdin=text)
    assert (result.returncode, result.stderr.count("\n"), message in result.stderr) == (1, 1, True), (
        result.stderr
    )


@on_redis
def test_each_remaining_command_does_what_it_says(node, run, queue):
    job_id = node.add(queue, delay=60_000)
    node.run("await queue(q).upsertJobScheduler('hourly', {pattern: '0 * * * *'})", q=queue)
    assert run("change", queue, job_id, "--priority", 4, "--delay", "2h").returncode == 0
    assert run("promote", queue, job_id).returncode == 0
    assert node.job(queue, job_id)["state"] == "prioritized"
    assert json.loads(run("schedulers", queue, "-o", "json").stdout)[0]["schedule"] == "0 * * * *"
    run("run-now", queue, "hourly")
    assert "More with --page 2" in run("jobs", queue, "--limit", 1).stderr
    run("pause", queue)
    assert [queue, "2", "0", "1", "0", "0", "true"] in [
        line.split() for line in run("queues").stdout.splitlines()
    ]
    assert run("drain", queue, "--yes").stdout == "removed 2 jobs\n"
    run("resume", queue)
    node.work(queue)
    node.add(queue)
    wait_until(lambda: node.counts(queue)["completed"])
    assert run("clean", queue, "--older-than", "1h").stdout == "removed 0 jobs\n"
    assert run("clean", queue, "--yes").returncode == 0
    assert node.counts(queue)["completed"] == 0


@on_redis
def test_clean_says_why_it_keeps_a_failed_child(server, node, run, queue, tmp_path):
    run("add-flow", "--file", "-", stdin=f"queue: {queue}\nchildren: [{{queue: {queue}, data: bad}}]")
    node.add(queue, data="bad")
    with WorkerProcess(tmp_path, server.settings(), queue, HANDLER):
        wait_until(lambda: node.counts(queue)["failed"] == 2)
    cleaned = run("clean", queue, "--state", "failed", "--yes")
    assert "remove up to 2 failed jobs" in cleaned.stderr
    assert cleaned.stdout.startswith("removed 1 job\nkept 1 job: a failed child stays while its parent")


@on_redis
def test_yaml_changes_no_value_that_only_looks_like_a_number_a_date_or_a_boolean(node, run, queue):
    data = "{<<: {on: NO}, at: 12:30, zip: 01234, day: 2027-01-01 10:00:00, all: [1e3, -2, 0.5, True, ~]}"
    root = run("add-flow", "--file", "-", stdin=f"queue: {queue}\ndata: {data}").stdout.strip()
    texts = {"on": "NO", "at": "12:30", "zip": "01234", "day": "2027-01-01 10:00:00"}
    assert node.job(queue, root)["data"] == texts | {"all": [1000, -2, 0.5, True, None]}
