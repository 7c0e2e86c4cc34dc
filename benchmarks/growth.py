"""What ten times the size costs: `python -m benchmarks.growth`.

Each thing is done at one size and at ten times that, in one run. The cost is CPU time, the least of
three tries, and for `calibrate` that of the whole command. It exits 1 if a ratio is over 12.
"""

import os
import resource
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.support.joining import embedded_site
from tests.support.environment import ROOT

MOST = 12
HOST = {"host": "127.0.0.1"}


def seconds(work, tries=3):
    def spent():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def once():
        before = spent()
        work()
        return spent() - before

    return min(once() for _ in range(tries))


def calibrate(rows):
    """A table in which nine rows of ten have every task."""
    random = np.random.default_rng(0)
    scores = (random.uniform(0.3, 0.8, (rows, 1)) + random.normal(0, 0.02, (rows, 8))).round(4)
    lines = [
        ",".join([f"m{n}", "" if n % 10 == 9 else str(row[0]), *map(str, row[1:])])
        for n, row in enumerate(scores)
    ]
    table = Path(os.environ["CONSORTIUM_HOME"], "scores.csv")
    table.write_text("\n".join(["model,a,b,c,d,e,f,g,h", *lines]))
    command = [sys.executable, "-m", "consortium", "calibrate", table, "--reference=m0"]
    command += ["--old=a,b,c,d,e", "--new=b,c,d,e,f,g,h"]
    return seconds(lambda: subprocess.check_output(command, cwd=ROOT)), ""


def request(address, cold=False):
    from django.core.cache import cache
    from django.test import Client

    def get():
        if cold:
            cache.clear()
        response = Client(headers=HOST).get(address)
        assert response.status_code == 200
        return response

    size = len(get().content)
    return seconds(get), f"{size / 1e3:,.0f} kB"


def organisations(form):
    def measure(results):
        from benchmarks.support import load_site
        from consortium.suites.models import SuiteVersion

        slug = f"of-{results}"
        if not (suite := SuiteVersion.objects.filter(slug=slug).first()):
            load_site.fill(suite := load_site.found_suite(slug), results)
        submitter = suite.results.exclude(organisation=None).first().organisation
        return request(form.format(submitter.slug))

    return measure


def items(cold):
    def measure(size):
        from tests.support import factories

        task = factories.make_task(train=size)
        factories.make_suite(tasks=[task], reference_skill=None)
        return request(f"/tasks/{task.digest}/train/?page={size // 50}", cold)

    return measure


def preview(models):
    """Drawing 100 of a task's 10,000 items, with the pool read from the database."""
    from benchmarks.support import load_site
    from consortium.previews import pools
    from consortium.stats.estimates.estimator import Estimator

    asked, task = load_site.pool_of(models, items=10_000)

    def select():
        Estimator(pools.pool_for(asked, task)).select(100, np.random.default_rng(0))

    cost = seconds(select)
    tracemalloc.start()
    select()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return cost, f"{peak / 1e6:,.0f} MB"


CASES = [
    ("calibrate, rows", calibrate, (11, 60, 600)),
    ("an organisation's page, results", organisations("/organisations/{}/"), (1000,)),
    ("its route, results", organisations("/api/v1/organisations/{}/results"), (1000,)),
    ("25 items, of a split of", items(cold=False), (5000,)),
    ("the same, a process's first time", items(cold=True), (5000,)),
    ("a preview's items, published models", preview, (100,)),
]


def main():
    with embedded_site():
        ratios = []
        for name, measure, sizes in CASES:
            for size in sizes:
                (small, _), (large, note) = measure(size), measure(10 * size)
                ratios.append(large / small)
                print(
                    f"{name:<36}{size:>6,}: {small:6.3f} s  {10 * size:>6,}: {large:6.3f} s  "
                    f"{large / small:4.1f} times  {note}",
                    flush=True,
                )
    return max(ratios) > MOST


if __name__ == "__main__":
    sys.exit(main())
