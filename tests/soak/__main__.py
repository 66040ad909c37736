"""python -m tests.soak: jobs under faults, and the audit of their ledger."""

import argparse
import itertools
import sys
import time
from functools import partial

import uvloop

from hack.commands import say
from tests.benchmarks.cluster import namespace_of_its_own
from tests.benchmarks.harness import show
from tests.soak.broker_chaos import CLUSTERS, BrokerSoak
from tests.soak.celery_rollouts import CelerySoak
from tests.soak.chaos import Soak
from tests.soak.job_pods import JobPodSoak
from tests.soak.long_jobs import LONG_JOBS
from tests.soak.node_chaos import NodeSoak
from tests.support.cluster.placement import all_nodes
from tests.support.cluster.writers import without_the_lease


def report(options, began, rows):
    title = f"Seed {options.seed}, {time.monotonic() - began:.0f} s"
    show(title, list(rows[0]), [list(row.values()) for row in rows])


def report_audits(options, began, audits):
    """Return their problems."""
    figures = [
        {
            "Lane": lane,
            "Jobs": audit.jobs,
            "Ticks": audit.ticks,
            "Poison jobs": audit.poison_jobs,
            "Lost": len(audit.lost),
            "Wrongly failed": len(audit.wrongly_failed),
            "Doubled ticks": len(audit.doubled_ticks),
            "Repeats in hard faults": audit.excused_repeats,
            "Other repeats": len(audit.unexcused_repeats),
        }
        for lane, audit in audits.items()
    ]
    report(options, began, figures)
    return [each.problems() for each in audits.values() if each.problems()]


def in_kubernetes(options):
    with namespace_of_its_own() as (cluster, namespace):
        soak, began = Soak(cluster, namespace, options.seed).start(), time.monotonic()
        jobs = {"redis": options.jobs, "postgres": options.other_jobs, "http": options.other_jobs // 10}
        soak.run(jobs, options.rounds, pause=5)
        audits = soak.finish(timeout=900)
    return report_audits(options, began, audits)


def outage_figures(outage, backend):
    def seconds(times, *names):
        return f"{max(times[name] for name in names):.1f}" if times.keys() >= set(names) else "never"

    one, two = f"{backend}-one", f"{backend}-two"
    return {
        "Operator leads": seconds(outage.taken_over, "oxherd"),
        "Standby scheduler leads": seconds(outage.taken_over, f"{two}-scheduler"),
        "Job starts, 2 schedulers": seconds(outage.started, two),
        "Job starts, 1 scheduler": seconds(outage.started, one),
        "Marked stale": seconds(outage.marked_stale, one, f"{one}-sleeper"),
    }


def on_nodes(options):
    backends, times, problems = ["redis", "postgres"], [], []
    plan = list(itertools.product(["power_off", "partition"], [False, True]))
    with (
        namespace_of_its_own() as (cluster, namespace),
        NodeSoak(cluster, namespace, backends).running() as soak,
    ):
        began = time.monotonic()
        for _ in range(options.rounds):
            for fault, there in plan:
                say(f"{time.strftime('%T')} {fault}")
                outage = soak.outage(fault, wake_on_failed_node=there)
                case = {"Fault": fault, "Woken on": "failed node" if there else "live node"}
                for backend in backends:
                    times.append(case | {"Backend": backend} | outage_figures(outage, backend))
                    say(f"    {times[-1]}")
                if fault == "partition" and outage.operator_outlived_its_lease():
                    problems.append("the operator still ran when its standby led")
            for node in all_nodes(cluster):
                say(f"{time.strftime('%T')} drain {node}")
                soak.drain(node)
        audits = soak.audit()
        problems += without_the_lease(soak.writes())
    report(options, began, times)
    problems += [row for row in times if "never" in row.values()]
    return problems + report_audits(options, began, audits)


def with_job_pods(options):
    with namespace_of_its_own() as (cluster, namespace):
        began = time.monotonic()
        figures, problems = JobPodSoak(cluster, namespace, options.seed).run(options.pod_jobs)
    report(options, began, [{"": name, "Measured": value} for name, value in figures.items()])
    return problems


def with_celery(options):
    with namespace_of_its_own() as (cluster, namespace):
        began = time.monotonic()
        figures, audits = CelerySoak(cluster, namespace, options.seed).run(options.celery_minutes * 60)
    report(options, began, figures)
    return report_audits(options, began, audits)


def on_broker(name, options):
    began = time.monotonic()
    audit = uvloop.run(BrokerSoak(name, options.seed).run(options.rounds))
    kinds = audit.kinds
    figures = {
        "Broker": name,
        "Faults": audit.faults,
        "Jobs": kinds.total(),
        "Retried": kinds["retry"],
        "Postponed": kinds["later"],
        "Delayed": kinds["delayed"],
        "Lost": len(audit.lost),
        "Repeats": audit.repeats,
        "Refused adds": audit.refused_adds,
    }
    report(options, began, [figures])
    return [{f"lost on {name}": audit.lost}] if audit.lost else []


def with_long_jobs(name, options):
    began = time.monotonic()
    return report_audits(
        options, began, {name: uvloop.run(LONG_JOBS[name](options.seed).run(options.rounds))}
    )


PARTS = {"kubernetes": in_kubernetes, "nodes": on_nodes, "job-pods": with_job_pods, "celery": with_celery}
PARTS |= {name: partial(with_long_jobs, name) for name in LONG_JOBS}
PARTS |= {name: partial(on_broker, name) for name in CLUSTERS}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", action="append", choices=PARTS, help="default: all")
parser.add_argument("--jobs", type=int, default=100_000, help="on Redis")
parser.add_argument("--other-jobs", type=int, default=100_000, help="on PostgreSQL, and a tenth by HTTP")
parser.add_argument("--pod-jobs", type=int, default=200, help="with a pod for each")
parser.add_argument("--celery-minutes", type=float, default=20, help="how long tasks and rollouts go on")
parser.add_argument("--rounds", type=int, default=3, help="how often each fault strikes")
parser.add_argument("--seed", type=int, default=1)
chosen = parser.parse_args()

problems = []
for part in chosen.only or PARTS:
    problems += PARTS[part](chosen)
sys.exit(str(problems)[:5000] if problems else 0)
