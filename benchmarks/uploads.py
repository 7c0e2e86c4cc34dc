"""What an awkward or hostile upload costs: `python -m benchmarks.uploads`. Linux only.

Each file is posted to a fresh `consortium serve` whose address space is capped at 2 GB.

tasks     A proposal's data; its page is then read. By default the request waits for its answer,
          as the API's does. With --tick it goes as a browser's would, and the tick, under the
          same cap, does the freezing.
evidence  A self-run result of the full founding suite, for a model of 8B parameters.
reports   A worker's report of that model's run on NQ-Open.
"""

import argparse
import base64
import gzip
import io
import json
import os
import re
import resource
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import django
import httpx2
import psutil
import pyarrow
import pyarrow.parquet
from django.test.utils import setup_test_environment

from benchmarks.speed import TEST_DATA
from tests.support.environment import ROOT, free_port
from tests.support.servers.processes import clean_environment
from tests.support.servers.services import Service, listening, wait_until

CAP = 2 * 10**9
PARTS = ("tasks", "evidence", "reports")


def row(number):
    return f"Is {number} or {number + 7} more?", str(number % 997), "no", "AB"[number % 2]


def as_csv(count):
    return "\n".join(["question,a,b,right", *(",".join(row(n)) for n in range(count))]).encode()


def as_json(count):
    rows = [dict(zip(("question", "a", "b", "right"), row(n), strict=True)) for n in range(count)]
    return json.dumps({"version": 1, "data": rows}).encode()


def as_parquet(count, **replaced):
    columns = zip(
        ("question", "a", "b", "right"), zip(*map(row, range(count)), strict=True), strict=True
    )
    table, file = pyarrow.table(dict(columns) | replaced), io.BytesIO()
    pyarrow.parquet.write_table(
        table, file, compression="zstd", store_schema=False, write_batch_size=16
    )
    return file.getvalue()


def repeated(length, count):
    return pyarrow.DictionaryArray.from_arrays([0] * count, ["x" * length])


def large(length, count):
    texts = (pyarrow.array([f"{n:x>{length}}"]) for n in range(count))
    return pyarrow.chunked_array(texts)


FILES = {
    "one text of 60 MB on 200 rows.parquet": lambda: as_parquet(
        200, question=repeated(60_000_000, 200)
    ),
    "one text of 90 kB on 100,000 rows.parquet": lambda: as_parquet(
        100_000, question=repeated(90_000, 100_000)
    ),
    "one text of 90 kB on 5,000 rows.parquet": lambda: as_parquet(
        5000, question=repeated(90_000, 5000)
    ),
    "one text of 400 MB.parquet": lambda: as_parquet(1, question=repeated(400_000_000, 1)),
    "an unused column of 1 GB.parquet": lambda: as_parquet(100, image=large(10_000_000, 100)),
    "620,000 rows.csv": lambda: as_csv(620_000),
    "1,100,000 rows.csv": lambda: as_csv(1_100_000),
    "300,000 rows in a wrapper.json": lambda: as_json(300_000),
    "1 GB when unpacked.csv.gz": lambda: (
        gzip.compress(as_csv(10) + b"\n") + gzip.compress(b"a,b,c,A\n" * 2**20) * 128
    ),
}


def processes(service):
    parent = psutil.Process(service.process.pid)
    return parent, *parent.children()


def peak_megabytes(service):
    statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in processes(service))
    return max(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) * 1024 / 1e6


def start(stack, folder, *arguments, ready=lambda: True):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))

    command = [sys.executable, "-m", "consortium", *arguments]
    service = Service(arguments[0], command, folder / "log", ready, cwd=ROOT, preexec_fn=cap)
    stack.callback(service.stop)
    return service.start()


def processor_seconds(service):
    return sum(sum(each.cpu_times()[:2]) for each in processes(service))


def serve(stack, folder, headers):
    """A server that has answered its first request, and a client of its API."""
    port = free_port()
    command = ["serve", "--workers=1", f"--bind=127.0.0.1:{port}"]
    server = start(stack, folder, *command, ready=lambda: listening(port))
    address = f"http://127.0.0.1:{port}/api/v1"
    web = stack.enter_context(httpx2.Client(base_url=address, headers=headers, timeout=600))
    web.get("/proposals")
    return server, web


def measure_files(name, due, route, request, folder, headers):
    """The time runs from the first byte sent to the answer. The memory is the whole process's."""
    with ExitStack() as stack:
        server, web = serve(stack, folder, headers)
        idle, before, started = peak_megabytes(server), processor_seconds(server), time.monotonic()
        response = web.post(route, **request)
        seconds, busy = time.monotonic() - started, processor_seconds(server) - before
        cause = "" if response.is_success else response.json()["error"]["message"]
        assert due in cause and bool(due) == bool(cause), f"{name}: {cause or 'it was taken'}"
        print(
            f"{name:<52}{sum(map(len, request['files'].values())) / 1e3:>9,.0f} kB  "
            f"{response.status_code} in {seconds:4.2f} s, {busy:4.2f} s of processor  "
            f"{peak_megabytes(server):4.0f} MB, {idle:.0f} before  {cause[:80]}",
            flush=True,
        )


def measure_evidence_and_reports(arguments, folder):
    from benchmarks.support.upload_evidence import Uploads
    from tests.support import factories

    setup_test_environment()  # The worker takes its lease through Django's test client.
    uploads = Uploads(arguments.data)
    vendor = factories.bearer(factories.make_delegate(kind="vendor"))
    for (name, due), make in uploads.evidence_files().items():
        if "evidence" in arguments.parts and arguments.only in name:
            request = {"files": {"evidence": make()}, "data": {"now": "true"}}
            measure_files(f"evidence: {name}", due, "/self-runs", request, folder, vendor)
    worker = {"Authorization": uploads.worker.client.defaults["HTTP_AUTHORIZATION"]}
    for (name, due), make in uploads.report_files().items():
        if "reports" in arguments.parts and arguments.only in name:
            request = {"files": dict(zip(("report", "adapter"), make(), strict=True))}
            route = f"/worker/attempts/{uploads.lease()}/report"
            measure_files(f"report: {name}", due, route, request, folder, worker)


def measure(name, content, folder, headers, tick):
    from tests.support.voting import task_terms

    files = {"data." + name.split(".", 1)[1]: base64.b64encode(content).decode()}
    body = task_terms() | {"kind": "add_task", "rationale": name, "draft": True}
    body = json.dumps(body | {"files": files, "encoding": "base64"})
    with ExitStack() as stack:
        server, web = serve(stack, folder, headers)
        services = [server, *([start(stack, folder, "tick")] if tick else [])]
        started = time.monotonic()
        response = web.post("/proposals", content=body, headers={"Prefer": "respond-async" * tick})
        answered, answer = time.monotonic() - started, response.json()
        proposal, cause = answer.get("id"), answer.get("error", {}).get("message")
        if response.status_code == 202:

            def ended():
                upload = web.get(f"/uploads/{answer['id']}").json()
                return upload["state"] != "waiting" and upload

            upload = wait_until(ended, "the upload", seconds=600, pause=0.5)
            proposal, cause = upload["proposal"], upload["cause"]
        seconds = time.monotonic() - started
        if proposal:
            web.get(f"/proposals/{proposal}/evidence").raise_for_status()
        print(
            f"{name:<44}{len(content) / 1e3:>9,.0f} kB  "
            f"{response.status_code} in {answered:4.1f} s  "
            f"{'frozen' if proposal else 'refused':<7} in {seconds:4.1f} s  "
            f"{max(map(peak_megabytes, services)):4.0f} MB  {cause or ''}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    data = Path(TEST_DATA, "tasks")
    parser.add_argument("--data", type=Path, default=data, help="holds a folder for each task")
    parser.add_argument("--tick", action="store_true")
    parser.add_argument("--only", default="", help="a part of the files' names")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="consortium-") as folder:
        settings = {"CONSORTIUM_HOME": folder, "CONSORTIUM_TICK_SECONDS": 1}
        settings["CONSORTIUM_LEASE_SECONDS"] = 3600
        environment = clean_environment(**settings, DJANGO_SETTINGS_MODULE="consortium.settings")
        os.environ.clear()
        os.environ.update(environment | {"HF_HUB_OFFLINE": "1", "CONSORTIUM_LOG_LEVEL": "WARNING"})
        django.setup()
        from django.core.management import call_command

        from tests.support import factories

        call_command("migrate", verbosity=0)
        factories.make_suite("1.0", tasks=1)
        headers = factories.bearer(factories.make_delegate())
        for name, make in FILES.items() if "tasks" in arguments.parts else ():
            if arguments.only in name:
                measure(name, make(), Path(folder), headers, arguments.tick)
        if {"evidence", "reports"} & set(arguments.parts):
            measure_evidence_and_reports(arguments, Path(folder))


if __name__ == "__main__":
    main()
