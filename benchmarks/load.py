"""How the board holds load: `python -m benchmarks.load`. It needs PostgreSQL and wrk.

It starts PostgreSQL and `consortium serve` on loopback, fills a nine-task board, and has wrk ask
for its page and its route. A bare Django view under the same gunicorn is the yardstick. CPU time a
request counts gunicorn and PostgreSQL, and is the figure to trust on a busy machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import django
import psutil

from tests.support.environment import ROOT, free_port
from tests.support.servers.processes import clean_environment
from tests.support.servers.services import Service, listening, postgres_server

SLUG = "load"
PAGE, ROUTE = f"/suites/{SLUG}/board/", f"/api/v1/suites/{SLUG}/leaderboard"
# A size budget that differs in every request, so that no page is ever drawn twice.
FRESH = f"{PAGE}?max_size=UNIQUE"
TARGETS = {
    "page": PAGE,
    "route": ROUTE,
    "page, never the same": FRESH,
    "the same, logged in": FRESH,
}
WORKERS = ["--workers=2", "--threads=4"]
WARM_UP = 100
SCRIPT = """
local size = 3000000000 + os.time() % 100000 * 10000
function request()
  size = size + 1
  return wrk.format("GET", (wrk.path:gsub("UNIQUE", string.format("%.0f", size))))
end
function done(summary, latency)
  local e = summary.errors
  io.write(string.format('{"requests": %d, "seconds": %f, "p95": %f, "errors": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(95) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def cpu_seconds(services):
    parents = [psutil.Process(service.process.pid) for service in services]
    processes = [*parents, *(child for parent in parents for child in parent.children())]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def hammer(url, services, script, arguments, cookie=None):
    def wrk(seconds):
        flags = ["-t1", f"-c{arguments.connections}", f"-d{seconds}s", "--timeout=30s"]
        flags += ["--header", f"Cookie: {cookie}"] if cookie else []
        output = subprocess.check_output(["wrk", *flags, "-s", script, url], text=True)
        return json.loads(output.splitlines()[-1])

    # Each process imports the pages and reads the board on its first request.
    answered = 0
    while answered < WARM_UP:
        answered += wrk(3)["requests"]
    before = cpu_seconds(services)
    found = wrk(arguments.seconds)
    cpu = 1000 * (cpu_seconds(services) - before) / found["requests"]
    return found | {"rate": found["requests"] / found["seconds"], "cpu": cpu}


def report(name, found, bare):
    print(
        f"  {name:<21}{found['rate']:>7.0f}/s  p95 {found['p95']:>6.1f} ms  "
        f"{found['cpu']:>6.2f} ms of CPU  {found['rate'] / bare['rate']:.3f} of the bare rate  "
        f"{found['errors']} errors",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--connections", type=int, default=8)
    arguments = parser.parse_args()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="consortium-")))
        (script := folder / "wrk.lua").write_text(SCRIPT)
        postgres = stack.enter_context(postgres_server())
        environment = clean_environment(
            CONSORTIUM_HOME=folder,
            CONSORTIUM_READS_PER_MINUTE=0,
            CONSORTIUM_LOG_LEVEL="WARNING",
            DATABASE_URL=postgres.url,
            SECRET_KEY="only for this benchmark",
            ALLOWED_HOSTS="127.0.0.1",
            DJANGO_SETTINGS_MODULE="consortium.settings",
        )

        def serve(name, *command):
            port = free_port()
            command = [sys.executable, "-m", *command, *WORKERS, f"--bind=127.0.0.1:{port}"]
            options = {"env": environment, "cwd": ROOT}
            service = Service(name, command, folder / name, lambda: listening(port), **options)
            stack.callback(service.stop)
            return service.start(), f"http://127.0.0.1:{port}"

        os.environ.clear()
        os.environ.update(environment)
        django.setup()
        from django.core.management import call_command

        from benchmarks.support import load_site

        call_command("migrate", verbosity=0)
        suite = load_site.found_suite(SLUG)
        site, site_url = serve("site", "consortium", "serve")
        bare_site, bare_url = serve(
            "bare", "gunicorn", "benchmarks.support.bare_site", "--no-control-socket"
        )

        for total in sorted(arguments.results):
            load_site.fill(suite, total)
            counts = [load_site.queries(address) for address in (PAGE, ROUTE)]
            print(f"{total:,} results; queries: {counts[0]} a page, {counts[1]} a route")
            bare = hammer(bare_url, [bare_site], script, arguments)
            report("bare Django view", bare, bare)
            for name, address in TARGETS.items():
                cookie = load_site.login_cookie() if "logged in" in name else None
                found = hammer(site_url + address, [site, postgres], script, arguments, cookie)
                report(name, found, bare)
            seconds, cpu = load_site.publish_one(suite)
            print(f"  publishing one more: {seconds:.1f} s ({cpu:.1f} s of CPU in the tick)")


if __name__ == "__main__":
    main()
