"""The protocol's speed against Trainer, PEFT and lm-evaluation-harness, on the same real rows.

Each comparison runs our side and then the baseline, in fresh processes with the same threads.
"""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from benchmarks.support.speed_trials import (
    Timing,
    Trial,
    baseline,
    fastest_precision,
    matrix_rate,
    ours,
)
from benchmarks.support.toys import TOYS, save_toy
from consortium.taskdata import fixtures, hub_data, task_data
from consortium.taskdata.freezing import freeze
from workers.evaluation.model_source import find_model

Given, Result = TypeVar("Given"), TypeVar("Result")
BATCH_SIZES = (4, 8, 16, 32, 64)
MODELS = ("distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M")
TEST_DATA = os.environ.get("CONSORTIUM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")


class Case(NamedTuple):
    work: Any
    task: str
    train: int = 1
    validation: int = 1
    test: int = 1


CASES = {
    "scoring": Case("test", "arc_challenge", test=80),
    "training": Case("train", "arc_challenge", train=80),
    "gsm8k": Case("test", "gsm8k", test=32),
    "nq_open": Case("test", "nq_open", test=64),
    # A thirtieth of each split, so that training and testing weigh as in the full task.
    "run": Case("run", "arc_challenge", train=37, validation=10, test=39),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", nargs="?", type=Path, help="a folder with a folder per task; else from the Hub")
    add("--models", nargs="+", default=MODELS, help=f"from the Hub, or toys: {', '.join(TOYS)}")
    add("--cases", nargs="+", default=[*CASES, "growth"], choices=[*CASES, "growth"])
    add("--scale", type=float, default=1, help="multiplies the numbers of rows")
    add("--threads", type=int, default=1, help="one is timed by CPU time, more by the clock")
    add("--precision", default="float32", choices=("float32", "bfloat16", "fastest"))
    add("--tuned", action="store_true", help="the baseline is padding-free, at its best batch size")
    add("--no-onednn", action="store_true", help="use the baseline's matrix library too")
    arguments = parser.parse_args()
    if arguments.data is None and Path(TEST_DATA, "tasks").is_dir():
        arguments.data = Path(TEST_DATA, "tasks")
    if arguments.precision == "fastest":
        arguments.precision = apart(fastest_precision, None)
    with tempfile.TemporaryDirectory() as scratch:
        report(arguments, {model: folder_of(model, Path(scratch)) for model in arguments.models})


def folder_of(model: str, scratch: Path) -> Path:
    if model in TOYS:
        return apart(partial(save_toy, model), scratch / model)
    return find_model(model)[1]


def report(arguments: argparse.Namespace, folders: dict[str, Path]) -> None:
    first = folders[arguments.models[0]]
    rate, machine = apart(matrix_rate, trial(arguments, CASES["scoring"], first))
    print(f"{machine}\nLarge matrix products reach {rate / 1e9:,.0f} GFLOP/s.\n")
    print("| Model | Work | Ours | Baseline | Ratio | Peak memory | Of matrix rate | Answers |")
    print("|---|---|---|---|---|---|---|---|")
    for model, folder in folders.items():
        for name in (name for name in arguments.cases if name in CASES):
            both = trial(arguments, CASES[name], folder)
            both = tuned(both) if arguments.tuned else both
            work = f"{name}, tuned to batches of {both.tuned_batch}" if arguments.tuned else name
            cells = compare(apart(ours, both), apart(baseline, both), rate)
            print("|", " | ".join([model, work, *cells]), "|", flush=True)
    if "growth" in arguments.cases:
        print(f"\nA whole run of {arguments.models[0]}:")
        for times in (1, 10):
            timing = apart(ours, trial(arguments, CASES["run"], first, times))
            print(f"  {times}x the rows: {timing.seconds:.1f} s, {timing.peak_bytes / 1e6:,.0f} MB")


def trial(arguments: argparse.Namespace, case: Case, model: Path, times: int = 1) -> Trial:
    definition = fixtures.load_task(case.task)
    protocol = fixtures.load_protocol("founding")
    protocol = protocol.model_copy(update={"precision": arguments.precision})
    if arguments.data:
        data = task_data.from_folder(arguments.data / case.task)
    else:
        data = hub_data.from_hub(definition)
    train, validation, test = (max(round(rows * arguments.scale * times), 1) for rows in case[2:])
    frozen = freeze(
        definition, data, protocol, max_train=train, max_validation=validation, max_test=test
    )
    return Trial(case.work, model, frozen, protocol, arguments.threads, not arguments.no_onednn)


def tuned(both: Trial) -> Trial:
    """With the batch size at which the harness does this very test split fastest."""
    tests = (replace(both, work="test", tuned_batch=size) for size in BATCH_SIZES)
    best = min(tests, key=lambda test: apart(baseline, test).seconds)
    return replace(both, tuned_batch=best.tuned_batch)


def apart(measure: Callable[[Given], Result], what: Given) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, what).result()


def compare(mine: Timing, usual: Timing, rate: float) -> list[str]:
    pairs = list(zip(mine.outputs, usual.outputs, strict=True))
    gaps = [
        abs(one - other)
        for a, b in pairs
        for one, other in zip(a.loglikelihoods or (), b.loglikelihoods or (), strict=True)
    ]
    same = f"{sum(a.text == b.text for a, b in pairs)} of {len(pairs)} the same" if pairs else ""
    return [
        f"{mine.seconds:.1f} s",
        f"{usual.seconds:.1f} s",
        f"{usual.seconds / mine.seconds:.1f}x",
        f"{mine.peak_bytes / 1e6:,.0f} against {usual.peak_bytes / 1e6:,.0f} MB",
        f"{mine.operations / mine.seconds / rate:.0%}" if mine.operations else "",
        f"within {max(gaps):.0e}" if gaps else same,
    ]


if __name__ == "__main__":
    main()
