"""How a long queue takes a burst of reports: `python -m benchmarks.burst`.

It starts PostgreSQL, Redis, nginx, the site and the tick on loopback. The devices are simulated:
they speak the real routes, and train nothing.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.support.joining import join
from tests.support.servers.deployment import deployment


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.burst", description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="that wait")
    parser.add_argument("--devices", type=int, default=100)
    parser.add_argument("--reports", type=int, default=30, help="sent at once")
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
        seconds, waits = crowd.burst(given.reports, given.downloads)
        print(
            f"{given.reports} reports at once, beside {given.downloads} stalled downloads, are "
            f"taken in {seconds:.1f} s. Of {len(waits)} heartbeats meanwhile, the median waits "
            f"{1000 * waits[len(waits) // 2]:.0f} ms and the slowest {1000 * waits[-1]:.0f} ms"
        )


if __name__ == "__main__":
    main()
