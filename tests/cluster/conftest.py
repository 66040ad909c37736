"""Fixtures for tests on the real cluster: `cluster` for the session, and a `namespace` for each test."""

import os
import re
import secrets

import pytest

from hack.cluster.kubectl import Namespace
from hack.cluster.launcher import Cluster
from hack.commands import locked
from tests.support.cluster.resources import OWNER


@pytest.fixture(scope="session")
def cluster():
    """The running cluster, with the chart installed from today's code."""
    cluster = Cluster().up()
    # A run that was killed leaves its namespaces behind, and their pods would slow this one.
    for found in cluster.kubectl.get("namespaces", selector=OWNER):
        if not is_alive(int(found["metadata"]["labels"][OWNER])):
            Namespace(found["metadata"]["name"]).remove()
    return cluster


def is_alive(pid):
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    return True


@pytest.fixture
def namespace(request, cluster):
    """A namespace of the test's own, with restricted Pod Security enforced."""
    words = re.sub(r"[^a-z0-9]+", "-", request.node.name.lower())[:40].strip("-")
    namespace = Namespace(f"{words}-{secrets.token_hex(3)}").create({OWNER: str(os.getpid())})
    yield namespace
    namespace.remove()


@pytest.fixture(autouse=True)
def _share_the_operator(request):
    """A disruptive test has the operator to itself, even across pytest runs, and leaves it installed."""
    if "cluster" not in request.fixturenames:
        yield
        return
    disruptive = request.node.get_closest_marker("disruptive")
    cluster = request.getfixturevalue("cluster")
    with locked("operator", shared=not disruptive):
        yield
        if disruptive:
            cluster.install_chart()


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.cluster)
    # The time limit is for the test, not for a first build of the images or the wait for a lock.
    if not item.get_closest_marker("timeout"):
        item.add_marker(pytest.mark.timeout(600, func_only=True))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    fixtures = getattr(item, "funcargs", {})
    if report.failed and call.when != "teardown" and (namespace := fixtures.get("namespace")):
        try:
            report.sections.append((f"namespace {namespace.name}", namespace.report()))
            logs = fixtures["cluster"].operator_logs().splitlines()
            about_it = [line for line in logs if namespace.name in line]
            report.sections.append(("the operator's log for it", "\n".join(about_it[-60:])))
            report.sections.append(("the end of the operator's log", "\n".join(logs[-30:])))
        except AssertionError as error:
            report.sections.append(("the cluster could not be examined", str(error)))
    return report
