import secrets

from tests.support.cluster.plugin import kubectl_oxherd
from tests.support.cluster.resources import all_ready, node_on, schedules
from tests.support.cluster.waiting import wait_until
from tests.support.manifests import code, job_scheduler, queue_server, worker

JOBS = 500


def test_a_backup_of_one_managed_redis_is_restored_into_a_new_one(namespace, tmp_path):
    plugin, file = kubectl_oxherd(namespace), tmp_path / "jobs.backup"
    new_year = {"pattern": "0 0 1 1 *"}
    namespace.apply(queue_server(), job_scheduler(**new_year), queue_server("fresh"))
    all_ready(namespace)
    with node_on(namespace) as node:
        # Random data, so that the file is far larger than any buffer on its way.
        jobs = [{"name": "job", "data": secrets.token_hex(4000)} for _ in range(JOBS)]
        node.run("await queue('emails').addBulk(jobs)", jobs=jobs)
        delayed = node.job("emails", node.add("emails", delay=3_600_000))
        flow = {"name": "merge", "queueName": "emails", "children": [{"name": "a", "queueName": "emails"}]}
        node.run("await flows().add(flow)", flow=flow)
        planned = schedules(node, "emails")

    taken = plugin("backup", "--server", "jobs", "--file", file)
    assert taken.returncode == 0, taken.stderr
    assert f"Read {JOBS + 4} jobs in 1 queue" in taken.stderr
    namespace.delete("jobscheduler", "digest")

    restored = plugin("restore", "--server", "fresh", "--file", file)
    assert f"restored {JOBS + 4} jobs" in restored.stdout, restored.stderr
    again = plugin("restore", "--server", "fresh", "--file", file)
    assert (again.returncode, "queue emails is not empty" in again.stderr) == (1, True), again.stderr
    unconfirmed = plugin("restore", "--server", "fresh", "--file", file, "--replace")
    assert f"This will remove {JOBS + 4} jobs" in unconfirmed.stderr
    assert (unconfirmed.returncode, "nothing was changed" in unconfirmed.stderr) == (1, True)

    namespace.apply(code(), worker(server="fresh", concurrency=20), job_scheduler(server="fresh", **new_year))
    all_ready(namespace)
    with node_on(namespace, "fresh-redis") as node:
        wait_until(lambda: node.counts("emails")["completed"] == JOBS + 2)
        assert node.job("emails", delayed["id"]) == delayed
        assert schedules(node, "emails") == planned
        assert node.counts("emails")["delayed"] == 2
