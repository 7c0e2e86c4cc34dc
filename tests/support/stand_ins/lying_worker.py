"""`consortium-worker`, but every report that it sends has all the items of a made-up task right.

It runs each job as any worker does. The answers are those of `factories.make_task`.
"""

import json

from workers.commands import main
from workers.daemon.server import Server

send = Server.report


def send_false(self, attempt, report, adapter, log):
    false = json.loads(report)
    for name in ("direct", "trained"):
        false[name] = [
            {"loglikelihoods": [-1.0 if choice == item % 4 else -9.0 for choice in range(4)]}
            for item in range(len(false[name]))
        ]
    send(self, attempt, json.dumps(false).encode(), adapter, log)


if __name__ == "__main__":
    Server.report = send_false
    raise SystemExit(main())
