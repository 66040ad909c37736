"""python -m tests.soak: jobs through the cluster under faults, and the audit of their ledger."""

import argparse
import sys
import time

from tests.benchmarks.cluster import namespace_of_its_own
from tests.benchmarks.harness import show
from tests.soak.chaos import Soak

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--jobs", type=int, default=100_000, help="on each backend")
parser.add_argument("--rounds", type=int, default=3, help="how often each fault strikes")
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()

with namespace_of_its_own() as (cluster, namespace):
    soak, began = Soak(cluster, namespace, options.seed).start(), time.monotonic()
    soak.run(options.jobs, options.rounds, pause=5)
    audits = soak.finish(timeout=900)
    header = ["Backend", "Jobs", "Ticks", "Lost", "Doubled ticks", "Repeats in hard faults", "Other repeats"]
    rows = [
        [
            name,
            a.jobs,
            a.ticks,
            len(a.lost),
            len(a.doubled_ticks),
            a.excused_repeats,
            len(a.unexcused_repeats),
        ]
        for name, a in audits.items()
    ]
    show(f"Seed {options.seed}, {time.monotonic() - began:.0f} s", header, rows)
sys.exit(str(problems) if (problems := [a.problems() for a in audits.values() if a.problems()]) else 0)
