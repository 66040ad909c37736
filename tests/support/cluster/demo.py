"""Runs the smallest example, and shows what a user would see."""

from tests.support.cluster.kubectl import Namespace
from tests.support.commands import say, step
from tests.support.tools import ROOT
from tests.support.waiting import wait_until

EXAMPLE = "examples/quickstart.yaml"
NAMESPACE = "oxherd-demo"
JOBS_TO_SEE = 3


def show_demo():
    namespace = Namespace(NAMESPACE).create()

    def show(*arguments):
        print(
            f"\n$ kubectl -n {NAMESPACE} {' '.join(arguments)}\n{namespace(*arguments)}", end="", flush=True
        )

    def completed():
        return namespace.get("worker", "mailer").get("status", {}).get("queue", {}).get("completed", 0)

    def runs():
        return namespace.get("jobscheduler", "digest").get("status", {}).get("runs", 0)

    try:
        with step(f"Applying {EXAMPLE} in the restricted namespace {NAMESPACE}"):
            namespace.apply(ROOT / EXAMPLE)
            namespace("wait", "--for=condition=Ready", "oxherd", "--all", "--timeout=180s")
        with step(f"Waiting for {JOBS_TO_SEE} scheduled jobs to complete"):
            # On a cluster that has been up for long, `completed` rests at the example's retention limit.
            goal = runs() + JOBS_TO_SEE
            wait_until(lambda: runs() >= goal and completed() >= JOBS_TO_SEE, timeout=120, interval=1)
    except AssertionError:
        say(namespace.report())
        raise
    show("get", "oxherd")
    show("get", "pods")
    show("logs", "--selector", "oxherd.dev/worker=mailer", "--tail", "6")
    print(f"\nThe Worker's status counts {completed()} completed jobs. The cluster stays up:\n")
    print(f'    eval "$(make -s env)"\n    kubectl -n {NAMESPACE} get workers --watch')
    print("    make clean    # removes it")
