"""A simulated week of the queue: how much device time goes on loading models, and the ledger.

The server's own code takes the submissions, orders the audits and offers every run, on SQLite and
a clock that is moved on. The GPUs are simulated, by the assumptions in `support/week_site.py`.
"""

import argparse

from benchmarks.support.joining import embedded_site


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.week", description=__doc__)
    parser.add_argument("--vendors", type=int, default=20)
    parser.add_argument("--models", type=int, default=2, help="that each submits in the week")
    parser.add_argument("--gpus", type=int, default=2, help="of each of three workers")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with embedded_site():
        from benchmarks.support.week_site import play

        print(play(given.vendors, given.models, given.gpus, given.seed))


if __name__ == "__main__":
    main()
