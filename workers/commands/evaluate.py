"""Train and test one model on a task or on a whole suite, as a worker would.

An interrupted run goes on from its last checkpoint when the same command is given again.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from consortium.console import earlier_files
from consortium.spec import peak
from consortium.spec.errors import Refusal
from consortium.spec.job import Job, PinnedModel
from consortium.spec.protocol import Schedule
from consortium.spec.task import SPLITS
from consortium.spec.terminal import printable
from consortium.taskdata import fixtures, hub_data, task_data
from consortium.taskdata.checks import check_frozen
from consortium.taskdata.freezing import Frozen, freeze
from workers.devices import Device, choose_devices, find_gpus
from workers.evaluation import local_runs, output_files, printout, suite_source
from workers.evaluation.local_device import fitting_device
from workers.evaluation.local_runs import job_for
from workers.evaluation.model_source import find_model
from workers.evaluation.suite_source import Suite
from workers.protocol.startup import load_protocol

CAPS = tuple(f"max_{split}" for split in SPLITS)
# A released version settles all of these.
NOT_WITH_SITE = (*CAPS, "data", "direct", "epochs", "seed", "protocol", "reference", "rates")
# Times the protocol's rate, where neither the suite nor --rates lists any.
USUAL_PEAK_FACTORS = (1 / 4, 4)


def configure(parser: argparse.ArgumentParser) -> None:
    add, positive = parser.add_argument, _whole_number(1)
    add("model", metavar="MODEL", help="a Hub id, with @revision if wanted, or a folder")
    what = parser.add_mutually_exclusive_group(required=True).add_argument
    what("--task", metavar="NAME_OR_FILE", help="a task that ships, or a YAML file")
    what("--suite", metavar="NAME_OR_FILE", help="1.0, a YAML file, or a version of --site")
    add("--out", required=True, type=Path, metavar="DIR", help="where to write the results")
    add(
        "--data",
        type=Path,
        metavar="DIR",
        help="train, validation and test files, not the Hub's; for a suite, a folder a task",
    )
    add("--site", metavar="URL", help="take the suite's frozen items from this consortium")
    add("--reference", type=Path, metavar="DIR", help="the --out of a model to take a ratio to")
    add("--direct", action="store_true", help="test the model as it is, without training")
    add("--peak", action="store_true", help="also train at other rates, and keep each task's best")
    add("--rates", type=_rate, nargs="+", metavar="RATE", help="for --peak; default: the suite's")
    add("--max-train", type=positive, metavar="N", help="train on a draw of N rows")
    add("--max-validation", type=positive, metavar="N", help="validate on a draw of N rows")
    add("--max-test", type=positive, metavar="N", help="test on the first N rows; a suite's draw")
    add("--epochs", type=positive, metavar="N", help="instead of those of the task's schedule")
    add("--seed", type=_whole_number(0), metavar="N", help="default: the protocol's")
    add("--protocol", metavar="NAME_OR_FILE", help="default: the suite's, or else founding")
    add(
        "--precision",
        choices=("float32", "bfloat16"),
        help="default: the protocol's on a GPU and with --site, else float32",
    )
    add("--device", help="cpu, cuda:0, or cuda:0,1 to split it (default: the GPUs that it needs)")
    add("--json", action="store_true", help="print the report instead of a summary")


def run(arguments: argparse.Namespace) -> int:
    device = choose_devices([arguments.device])[0] if arguments.device else None
    suite, out = _suite(arguments), arguments.out
    rates = _peak_rates(arguments, suite)
    model, folder = find_model(arguments.model)
    if not device and len(find_gpus()) > 1:
        name = fitting_device(folder, arguments.precision or suite.protocol.precision)
        device = choose_devices([name])[0]
    unfinished = out / ".unfinished"
    try:
        unfinished.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal(f"Cannot write into {out}: {error.strerror}.") from error
    try:
        runner, on_gpu = _runner(device)
        jobs = list(_jobs(arguments, suite, model, on_gpu))
        if arguments.reference:
            name, scores = output_files.read_reference(arguments.reference, [j for _, j in jobs])
            suite = replace(suite, reference=name, reference_scores=scores)
        more = [
            (frozen, job.model_copy(update={"protocol": peak.at_rate(job.protocol, rate)}))
            for rate in rates
            for frozen, job in jobs
        ]
        with runner as run_job:
            done = local_runs.run_all(run_job, jobs + more, folder, unfinished)
        runs, at_peak = done[: len(jobs)], done[len(jobs) :]
        earlier_files.move_results_aside(out, output_files.RESULTS)
        if arguments.task:
            best = output_files.write_peak(out, runs, at_peak)
            summary = output_files.write_task(out, runs[0], best)
            words = printout.task(summary, out)
        else:
            summary = output_files.write_suite(out, suite, runs, at_peak)
            words = printout.suite(summary, out)
        if suite.digest:
            output_files.write_evidence(out / "evidence.zip", suite.slug, suite.digest, runs)
    except OSError as error:
        raise Refusal(f"This machine's disk or system failed: {error}") from error
    for each in done:  # Those of another command, which was interrupted, stay for it to go on.
        shutil.rmtree(each.workspace.root)
    if not any(unfinished.iterdir()):
        unfinished.rmdir()
    print(json.dumps(summary) if arguments.json else "\n".join(words))
    return 0


def _runner(device: Device | None) -> tuple[AbstractContextManager[local_runs.RunJob], bool]:
    """What does the jobs, and whether on a GPU. With no device to choose, this process will do."""
    if device:
        return local_runs.on_device(device), device.spec.kind == "cuda"
    run_job = load_protocol()
    from workers.protocol.machine import has_gpu

    return nullcontext(local_runs.in_this_process(run_job)), has_gpu()


def _say(note: str) -> None:
    print(note, file=sys.stderr)


def _whole_number(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"must be from {least} to {2**31 - 1}")
        return int(text)

    return whole_number


def _rate(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError("must be over 0 and at most 1, such as 2e-4")
    return float(text)


def _peak_rates(arguments: argparse.Namespace, suite: Suite) -> list[float]:
    if arguments.rates and not arguments.peak:
        raise Refusal("--rates goes with --peak.")
    if not arguments.peak:
        return []
    if arguments.direct:
        raise Refusal("--peak chooses among ways to train, so it cannot go with --direct.")
    base = suite.protocol.optimiser.learning_rate
    usual = [] if arguments.site else [base * factor for factor in USUAL_PEAK_FACTORS]
    if rates := peak.other_rates(suite.protocol, arguments.rates or suite.peak_rates or usual):
        return rates
    raise Refusal(f"{suite.slug} has no rate to try but the protocol's own, {base:g}.")


def _suite(arguments: argparse.Namespace) -> Suite:
    """A task is done as a suite of one."""
    if arguments.task and (arguments.site or arguments.reference):
        raise Refusal("--site and --reference go with --suite, not with --task.")
    if arguments.site:
        return _released(arguments)
    protocol = fixtures.load_protocol(arguments.protocol or "founding")
    options = {name: getattr(arguments, name) for name in (*CAPS, "direct")}
    if arguments.suite:
        own = protocol if arguments.protocol else None
        return suite_source.from_files(arguments.suite, own, arguments.data, _say, **options)
    task = fixtures.load_task(arguments.task)
    data = task_data.from_folder(arguments.data) if arguments.data else hub_data.from_hub(task)
    frozen = freeze(task, data, protocol, first_test_rows=True, **options)
    for warning in check_frozen(frozen).warnings:
        _say(f"Warning: {printable(warning)}")
    return Suite(task.name, protocol, [frozen])


def _released(arguments: argparse.Namespace) -> Suite:
    for name in NOT_WITH_SITE:
        if (value := getattr(arguments, name)) is not None and value is not False:
            flag = "--" + name.replace("_", "-")
            raise Refusal(f"{flag} cannot go with --site: a released version is run as it is.")
    suite = suite_source.from_site(arguments.site, arguments.suite)
    if arguments.precision not in (None, suite.protocol.precision):
        raise Refusal(f"{suite.slug} is run in {suite.protocol.precision}. Leave out --precision.")
    return suite


def _jobs(
    arguments: argparse.Namespace, suite: Suite, model: PinnedModel, on_gpu: bool
) -> Iterator[tuple[Frozen, Job]]:
    protocol = suite.protocol
    schedules = dict(protocol.schedules)
    for name in {frozen.task.definition.schedule for frozen in suite.tasks}:
        if (epochs := arguments.epochs) and epochs != schedules[name].epochs:
            named = (each for each in protocol.schedules.values() if each.epochs == epochs)
            schedules[name] = next(named, Schedule(epochs=epochs, checkpoints=epochs))
    usual = protocol.precision if arguments.site or on_gpu else "float32"
    changes = {"schedules": schedules, "precision": arguments.precision or usual}
    protocol = protocol.model_copy(update=changes)
    seeds = protocol.seeds[:1] if arguments.task else sorted(set(protocol.seeds))
    for frozen in suite.tasks:
        for seed in seeds if arguments.seed is None else [arguments.seed]:
            job = job_for(
                frozen.task, "direct" if arguments.direct else "train", model, protocol, seed
            )
            yield frozen, job
