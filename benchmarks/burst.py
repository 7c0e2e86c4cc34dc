"""How a long queue takes a burst of reports: `python -m benchmarks.burst`.

It starts PostgreSQL, Redis, nginx, the site and the tick on loopback. The devices are simulated:
they speak the real routes at a worker's own pace, have no broker, and train nothing.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.support.joining import join
from tests.support.servers.deployment import deployment


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.burst", description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="that wait")
    parser.add_argument("--devices", type=int, default=1000, help="each a machine of its own")
    parser.add_argument("--seconds", type=float, default=60, help="for which they work")
    parser.add_argument("--run-minutes", type=float, default=10, help="after which a run ends")
    parser.add_argument("--reports", type=int, default=30, help="sent at once besides, half-way")
    parser.add_argument("--downloads", type=int, default=50, help="that stall meanwhile")
    parser.add_argument("--alone", action="store_true", help="one `consortium serve`, no nginx")
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="consortium-") as folder,
        deployment(Path(folder), nginx=not given.alone, CONSORTIUM_LEASE_SECONDS=3600) as site,
    ):
        site.tick.stop()
        join(site)
        from benchmarks.support.burst_site import Crowd

        crowd = Crowd(site)
        for share in (10, 1):
            crowd.grow(given.runs // share, given.devices // share)
            queries, seconds = crowd.queue_page()
            print(
                f"{given.runs // share:,} runs, {given.devices // share} devices: a cold /queue/ "
                f"makes {queries} queries in {seconds:.2f} s",
                flush=True,
            )
        held = sorted(1000 * crowd.lock_seconds_of_a_report() for _ in range(20))
        print(
            "A report, with the offer that follows it, holds the lock for "
            f"{held[len(held) // 2]:.0f} ms (median of {len(held)}; the longest {held[-1]:.0f} ms)",
            flush=True,
        )
        crowd.start_tick()
        ends = round(given.devices * given.seconds / 60 / given.run_minutes)
        waits = crowd.work(given.seconds, ends, given.reports, given.downloads)
        print(
            f"In {given.seconds:g} s, {ends} runs end one by one and {given.reports} at once, "
            f"beside {given.downloads} stalled downloads. Milliseconds:\n"
            f"{'':32}{'count':>8}{'median':>8}{'95th':>8}{'most':>8}"
        )
        for name, seconds in waits.items():
            figures = 1000 * np.percentile(seconds, [50, 95, 100])
            print(f"{name:32}{len(seconds):8,}" + "".join(f"{each:8,.0f}" for each in figures))


if __name__ == "__main__":
    main()
