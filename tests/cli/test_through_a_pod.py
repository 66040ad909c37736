"""`--server` against a real backend and the real service. Only kubectl is made up."""

import contextlib
import json
import os
import signal
import subprocess

import psutil
import pytest

from hack.waiting import wait_until
from tests.support.served_pod import ServedPod
from tests.support.workers import OXHERD, oxherd

pytestmark = pytest.mark.on("redis")


@pytest.fixture
def pod(server, tmp_path):
    with ServedPod(tmp_path, server.settings(), support_roles=True) as started:
        yield started


@pytest.fixture
def run(pod):
    return lambda *words, stdin="": oxherd(*words, "--server=jobs", stdin=stdin, **pod.environment)


@pytest.fixture
def start(pod):
    """Starts the command, which does not outlive the test."""

    def take_interrupts():  # the background jobs of a script ignore them, and so would their children
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def start_command(*words):
        process = subprocess.Popen(
            [OXHERD, *words, "--server=jobs"],
            env=os.environ | pod.environment,
            preexec_fn=take_interrupts,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        stack.callback(stack.enter_context(process).kill)
        return process

    with contextlib.ExitStack() as stack:
        yield start_command


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_output_is_that_of_a_url_for_any_stored_data(server, node, pod, run, queue):
    deep = "[" * 600 + "]" * 600
    data = f'[{10**40}, NaN, -Infinity, 0.10000000000000000001, 1e999, "\\ud83d", {deep}]'
    server.call("HSET", f"bull:{queue}:{node.add(queue)}", "data", data)
    for words in (["show", queue, 1, "-o", "json"], ["jobs", queue], ["show", queue, "\udcff"]):
        through, direct = run(*words), oxherd(*words, "--url", server.url)
        assert (through.stdout, through.stderr) == (direct.stdout, direct.stderr)
        assert words[0] == "jobs" or str(10**40) in direct.stdout or "is not UTF-8" in direct.stderr
    assert not pod.runs("exec")
    assert all(map(has_ended, pod.runs("port-forward")))


def test_a_file_of_jobs_and_a_question_stay_on_this_side(node, run, queue):
    lines = '{"options": {"jobId": "a"}}\n' * 2 + "{}\noops\n"
    assert "Added the 2 jobs before it" in run("add", queue, "--file=-", stdin=lines).stderr
    assert "nothing was changed" in run("drain", queue).stderr
    assert run("drain", queue, stdin="y\n").stdout == "removed 2 jobs\n"


def test_a_change_goes_ahead_if_the_pod_restarts_during_the_question(node, pod, start, queue):
    node.add(queue)
    draining = start("drain", queue)
    assert draining.stderr.readline().startswith("This will remove")
    pod.stop()
    pod.start()
    assert draining.communicate("y\n")[0] == "removed 1 job\n"


def test_a_user_with_too_few_rights_gets_one_line_that_names_them(node, pod, run, queue):
    node.add(queue)
    for rights, words, needed in (
        ([], ["counts", queue], "the Role jobs-support"),
        (["forward"], ["remove", queue, 1, "--yes"], "the Role jobs-mend"),
        (["forward", "jobs-mend-keys"], ["obliterate", queue, "--yes"], "patch Lease jobs-admin-keys"),
    ):
        pod.grant(*rights)
        refused = run(*words)
        assert (refused.returncode, refused.stderr.count("\n"), refused.stdout) == (1, 1, "")
        assert refused.stderr.endswith(f"{needed}\n")
    assert run("remove", queue, 1, "--yes").stdout == "removed job 1\n"


def test_exec_is_the_route_without_the_rights_for_the_service_and_for_other_settings(server, pod, run, queue):
    pod.grant("forward", "exec")
    assert run("add", queue).stdout == "1\n"
    assert json.loads(run("counts", queue, "-o", "json").stdout)["waiting"] == 1
    assert json.loads(run("counts", queue, "-o", "json", "--set=prefix=other").stdout)["waiting"] == 0
    assert len(pod.runs("exec")) == 2


def test_a_change_whose_answer_is_lost_is_not_made_again_by_exec(node, pod, start, queue):
    pod.grant("forward", "jobs-admin-keys", "exec")
    adding = start("add", queue, "--wait")
    wait_until(lambda: node.counts(queue)["waiting"])
    pod.stop()
    assert "outcome is unknown" in adding.communicate()[1]
    assert (node.counts(queue)["waiting"], pod.runs("exec")) == (1, [])


@pytest.mark.parametrize(
    ("verb", "ending"),
    [
        ("port-forward", signal.SIGINT),
        ("port-forward", signal.SIGKILL),
        ("port-forward", "closed pipe"),
        ("exec", signal.SIGTERM),
    ],
)
def test_no_kubectl_outlives_the_command(node, pod, start, queue, verb, ending):
    pod.grant("exec" if verb == "exec" else "forward")
    following = start("events", queue)
    assert following.stderr.readline() == "Waiting for events\n"
    if ending == "closed pipe":
        following.stdout.close()
        node.add(queue)
    else:
        following.send_signal(ending)
    assert "Traceback" not in following.stderr.read()
    [kubectl] = pod.runs(verb)
    wait_until(lambda: has_ended(kubectl))
