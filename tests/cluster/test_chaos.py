import json

import pytest

from tests.soak.chaos import Soak
from tests.support.cluster.resources import node_on


@pytest.mark.disruptive
def test_each_fault_once_loses_only_the_job_that_the_test_removes(cluster, namespace):
    soak = Soak(cluster, namespace, seed=1).start()
    soak.oxherd(
        "redis",
        "add",
        "on-redis",
        "--file=-",
        stdin=json.dumps({"options": {"jobId": "victim", "delay": "1m"}}),
    )
    soak.added["redis"].append("victim")
    with node_on(namespace, "on-redis-redis") as node:
        assert node.run("return queue('on-redis').remove('victim')") == 1

    soak.run(jobs=5000, rounds=1, pause=0)
    audits = soak.finish(timeout=150)
    assert {name: audit.problems() for name, audit in audits.items()} == {
        "redis": {"lost": ["victim"]},
        "postgres": {},
    }
    assert all(audit.ticks for audit in audits.values())
