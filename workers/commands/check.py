"""Try this machine's devices as a worker would use them. It needs no network and no server.

The exit status is 0 only if every device passes.
"""

import argparse
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from consortium.console.earlier_files import move_aside
from consortium.spec.errors import Refusal
from consortium.spec.release import PROCEDURE, release
from consortium.spec.terminal import printable
from workers.cache import default_home
from workers.devices import Device, choose_devices
from workers.evaluation.progress_bar import progress_bar
from workers.selfcheck.findings import Finding
from workers.selfcheck.self_check import check_device
from workers.workspace import write_atomically

THOROUGH_FILE = Path("consortium-check.json")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--device",
        action="append",
        default=[],
        help="cpu, cuda:0 or cuda:0,1; may be repeated (default: each GPU, or else the processor)",
    )
    add(
        "--thorough",
        action="store_true",
        help="also every GPU-only path, and speed and memory in the shapes of models up to 8B",
    )
    add(
        "--out",
        type=Path,
        metavar="FILE",
        help=f"keep the findings here (default with --thorough: {THOROUGH_FILE})",
    )
    add("--home", type=Path, default=default_home(), metavar="DIR", help="has room for the models")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    devices = choose_devices(arguments.device)
    out = arguments.out or (THOROUGH_FILE if arguments.thorough else None)
    results: list[dict[str, Any]] = []
    summary = {"release": release(), "procedure": PROCEDURE, "devices": results}
    try:
        arguments.home.mkdir(parents=True, exist_ok=True)
        if out:  # Before minutes are spent on findings that could not be kept.
            move_aside(out)
            write_atomically(out, json.dumps(summary).encode())
        for device in devices:
            results.append(_check(device, arguments))
            if out:
                write_atomically(out, json.dumps(summary, indent=2).encode() + b"\n")
    except OSError as error:
        raise Refusal(f"Cannot write {error.filename}: {error.strerror}.") from error
    if arguments.json:
        print(json.dumps(summary))
    elif out:
        print(f"Wrote {out}.")
    return 0 if all(result["ok"] for result in results) else 1


def _check(device: Device, arguments: argparse.Namespace) -> dict[str, Any]:
    started, spec = time.monotonic(), device.spec
    with TemporaryDirectory(prefix="check-", dir=arguments.home) as folder, progress_bar() as watch:
        scratch = Path(folder).resolve() / "trials"
        found = check_device(device, scratch, thorough=arguments.thorough, watch=watch)
    seconds = round(time.monotonic() - started, 1)
    if not arguments.json:
        verdict = "FAILED" if found.failure else "passed"
        print(f"{spec.name} ({spec.description}) {verdict} in {seconds:.0f} s")
        print(*map(_in_words, found.checks), sep="\n", flush=True)
    facts = {"description": spec.description, "memory_bytes": spec.memory_bytes, "seconds": seconds}
    return {"device": spec.name, "ok": found.failure is None} | facts | found.to_json()


def _in_words(finding: Finding) -> str:
    def shown(value: float | str) -> str:
        if isinstance(value, str):
            return value
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    figures = (
        f"{name.replace('_', ' ')} {shown(value)}" for name, value in finding.figures.items()
    )
    verdict = "ok" if finding.ok else "FAILED"
    return printable(f"  {verdict:<6} {finding.name}: {finding.cause or ', '.join(figures)}")
