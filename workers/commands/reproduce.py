"""Run a result again from its bundle, and compare.

The exit status is 0 if every run is identical or within the protocol's tolerance.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from huggingface_hub.utils import disable_progress_bars

from consortium.spec.bundle import reading
from consortium.spec.bundle.manifest import Manifest, TaskEntry
from consortium.spec.errors import Refusal
from consortium.spec.repetition import BEST_FIRST
from consortium.spec.terminal import printable
from workers.cache import GIB, ModelCache, default_home
from workers.devices import choose_devices
from workers.evaluation.progress_bar import progress_bar
from workers.evaluation.reproduction import Outcome, Reproduction

CACHE_BYTES = 200 * GIB
VERDICTS = {
    "identical": "identical",
    "within_tolerance": "within the protocol's tolerance",
    "different": "different",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("bundle", type=Path, metavar="BUNDLE", help="from a result's page")
    add("--task", action="append", default=[], metavar="NAME", help="only this; may be repeated")
    add("--test-only", action="store_true", help="test the stored adapter, without training")
    add("--opening", type=Path, metavar="FILE", help="its sealed items and answers, once opened")
    add("--site", metavar="URL", help="where to fetch training data (default: the bundle's site)")
    add("--device", help="cpu, cuda:0, or cuda:0,1 to split it (default: the GPUs that it needs)")
    add("--home", type=Path, default=default_home(), metavar="DIR", help="where models are kept")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    disable_progress_bars()
    if arguments.device:  # To be refused now, and not after the download.
        choose_devices([arguments.device])
    outcomes = []
    with reading.opened(arguments.bundle, arguments.opening) as opened:
        if problems := opened.problems():
            raise Refusal("\n  ".join(["This bundle does not verify:", *map(printable, problems)]))
        try:
            for outcome in _repeat(opened, arguments):
                outcomes.append(outcome)
                verdict = VERDICTS[outcome.found.verdict]
                line = f"{outcome.task}, {outcome.run.name}: {verdict}. {outcome.found}"
                print(line, file=sys.stderr if arguments.json else sys.stdout, flush=True)
        except OSError as error:
            raise Refusal(f"This machine's disk or system failed: {error}") from error

    worst = max((outcome.found.verdict for outcome in outcomes), key=BEST_FIRST.index)
    changes = sorted({change for outcome in outcomes for change in outcome.changes})
    if arguments.json:
        runs = [
            {"task": each.task, "seed": each.run.seed, "rate": each.run.rate, **asdict(each.found)}
            for each in outcomes
        ]
        summary = {"result": opened.manifest.result, "verdict": worst}
        print(json.dumps(summary | {"runs": runs, "environment": changes}))
    else:
        heading = "The environment differs:" if changes else "The environment is the same."
        print(heading, *map(printable, changes), sep="\n  ")
        if any(change.startswith("procedure: ") for change in changes):
            print("Tokens and adapters followed the original's own procedure, faults included.")
        print(f"Result {opened.manifest.result} repeated: {VERDICTS[worst]}.")
    return 1 if worst == "different" else 0


def _repeat(opened: reading.Bundle, arguments: argparse.Namespace) -> Iterator[Outcome]:
    room = max(CACHE_BYTES, sum(file.size for file in opened.manifest.model.files))
    reproduction = Reproduction(
        opened,
        site=arguments.site or opened.manifest.site,
        cache=ModelCache(arguments.home.resolve() / "models", room),
        retrain=not arguments.test_only,
        device=arguments.device,
    )
    chosen = _chosen(opened.manifest, arguments.task)
    if sealed := [task.name for task in chosen if opened.still_sealed(task)]:
        advice = f"Sealed, so not run again without --opening: {', '.join(sealed)}."
        if arguments.task or len(sealed) == len(chosen):
            raise Refusal(advice)
        print(advice, file=sys.stderr)
    for task in (each for each in chosen if each.name not in sealed):
        for entry in task.every_run():
            with progress_bar() as watch:
                outcome = reproduction.repeat(task, entry, watch)
            yield outcome


def _chosen(manifest: Manifest, names: list[str]) -> list[TaskEntry]:
    known = [task.name for task in manifest.tasks]
    if unknown := sorted(set(names) - set(known)):
        raise Refusal(f"This bundle has no task {unknown[0]!r}. It has: {', '.join(known)}.")
    return [task for task in manifest.tasks if not names or task.name in names]
