"""Inject faults, at seeded random moments, into real web, tick and worker processes.

Everything runs on loopback, on servers started for the purpose. Needs Linux. Prints one JSON
object, and fails if a submission was lost, a run counted twice or set back, a process orphaned, an
output changed or a vendor charged.
"""

import argparse
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.faults.relay import relay
from benchmarks.support.joining import join
from tests.support.servers.deployment import deployment
from tests.support.stand_ins.hub import stand_in_hub
from tests.support.stand_ins.mail_server import mail_server

SETTINGS = {
    "CONSORTIUM_LEASE_SECONDS": 8,
    "CONSORTIUM_TICK_SECONDS": 2,
    "CONSORTIUM_CHECKPOINT_MINUTES": 0.05,
    "CONSORTIUM_READS_PER_MINUTE": 0,
    "CONSORTIUM_WRITES_PER_MINUTE": 0,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=100, help="how many (default: %(default)s)")
    parser.add_argument("--only", nargs="+", metavar="KIND", help="these, once each, in this order")
    parser.add_argument("--without", nargs="+", default=[], metavar="KIND", help="all but these")
    parser.add_argument("--tasks", type=int, default=2, help="runs in each submission")
    parser.add_argument("--embedded", action="store_true", help="no PostgreSQL, Redis or nginx")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its servers are stopped.
    with (
        tempfile.TemporaryDirectory(prefix="consortium-faults-") as folder,
        stand_in_hub() as hub,
        mail_server() as postbox,
        deployment(
            Path(folder),
            embedded=arguments.embedded,
            nginx=not arguments.embedded,
            HF_ENDPOINT=hub.url,
            EMAIL_URL=postbox.url,
            **SETTINGS,
        ) as site,
        relay(site.port) as between,
        relay(between.server_address[1]) as proxy,
    ):
        join(site)
        from benchmarks.faults import kinds
        from benchmarks.faults.verdict import verdict
        from benchmarks.faults.world import World

        draw = random.Random(arguments.seed)
        possible = kinds.possible(arguments.embedded)
        if unknown := {*(arguments.only or ()), *arguments.without} - set(possible):
            parser.error(f"no fault {min(unknown)} here; choose from {', '.join(possible)}")
        wanted = [name for name in possible if name not in arguments.without]
        plan = arguments.only or schedule(wanted, arguments.faults, draw)
        world = World(site, hub, postbox, between, proxy, draw, arguments.tasks)
        for number, name in enumerate(plan, start=1):
            print(f"{time.strftime('%X')} {number}/{len(plan)} {name}", file=sys.stderr, flush=True)
            possible[name](world)
            world.release_brakes()
        world.finish()
        counts, problems = verdict(world)
        if any(problems.values()):
            print(site.logs(), file=sys.stderr)
    print(json.dumps({"faults": len(plan), "kinds": Counter(plan), **counts, **problems}, indent=2))
    return int(any(problems.values()))


def schedule(names: list[str], count: int, draw: random.Random) -> list[str]:
    """Shuffled rounds, so that every kind comes about equally often."""
    plan: list[str] = []
    while len(plan) < count:
        plan += draw.sample(names, len(names))
    return plan[:count]


if __name__ == "__main__":
    sys.exit(main())
