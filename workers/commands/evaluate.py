"""Train and test one model on one task, as a worker would, with no server.

An interrupted run goes on from its last checkpoint when the same command is given again.
"""

import argparse
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from consortium.spec import fixtures, hub_data, task_data
from consortium.spec.errors import Refusal
from consortium.spec.freezing import Frozen, freeze
from consortium.spec.grading import GRADER_VERSION, Output, grade
from consortium.spec.job import Job, JobData, Mode, PinnedModel
from consortium.spec.protocol import Protocol, Schedule
from consortium.spec.report import Report
from consortium.spec.task import FrozenTask
from workers.model_source import find_model
from workers.progress_bar import progress_bar
from workers.protocol.faults import failure_of, is_out_of_memory
from workers.protocol.startup import load_protocol
from workers.workspace import Workspace, write_atomically

REPORT_FORMAT = 1


def configure(parser: argparse.ArgumentParser) -> None:
    add, positive = parser.add_argument, _whole_number(1)
    add("model", metavar="MODEL", help="a Hub id, with @revision if wanted, or a folder")
    add("--task", required=True, metavar="NAME_OR_FILE", help="a task that ships, or a YAML file")
    add("--out", required=True, type=Path, metavar="DIR", help="where to write the results")
    add("--data", type=Path, metavar="DIR", help="train, validation and test files, not the Hub's")
    add("--direct", action="store_true", help="test the model as it is, without training")
    add("--max-train", type=positive, metavar="N", help="train on a draw of N rows")
    add("--max-validation", type=positive, metavar="N", help="validate on a draw of N rows")
    add("--max-test", type=positive, metavar="N", help="test on the first N rows")
    add("--epochs", type=positive, metavar="N", help="instead of those of the task's schedule")
    add("--seed", type=_whole_number(0), metavar="N", help="default: the protocol's first")
    add("--protocol", default="founding", metavar="NAME_OR_FILE", help="default: founding")
    add(
        "--precision",
        choices=("float32", "bfloat16"),
        help="default: the protocol's on a GPU, float32 on a CPU",
    )
    add("--json", action="store_true", help="print the report instead of a summary")


def run(arguments: argparse.Namespace) -> int:
    definition = fixtures.load_task(arguments.task)
    protocol = fixtures.load_protocol(arguments.protocol)
    frozen = freeze(
        definition,
        task_data.from_folder(arguments.data) if arguments.data else hub_data.from_hub(definition),
        protocol,
        max_train=arguments.max_train,
        max_validation=arguments.max_validation,
        max_test=arguments.max_test,
        direct=arguments.direct,
        first_test_rows=True,
    )
    model, folder = find_model(arguments.model)
    workspace = Workspace(arguments.out / ".unfinished")
    try:
        for content in frozen.snapshots.values():
            workspace.add_snapshot(content)
    except OSError as error:
        raise Refusal(f"Cannot write into {arguments.out}: {error.strerror}.") from error

    run_job = load_protocol()
    job = _job(arguments, protocol, frozen, model)
    write_atomically(workspace.job, job.to_bytes())
    try:
        with progress_bar() as notify:
            report = run_job(workspace, folder, notify)
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise Refusal(failure_of(error).cause) from error
        raise

    summary = _write_results(arguments.out, job, frozen, report)
    _write_adapter(arguments.out / "adapter", job, report, workspace)
    shutil.rmtree(workspace.root)
    print(json.dumps(summary) if arguments.json else _in_words(summary, arguments.out))
    return 0


def _whole_number(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not least <= int(text) < 2**31:
            raise argparse.ArgumentTypeError(f"must be from {least} to {2**31 - 1}")
        return int(text)

    return whole_number


def _job(
    arguments: argparse.Namespace, protocol: Protocol, frozen: Frozen, model: PinnedModel
) -> Job:
    from workers.protocol.machine import has_gpu

    definition = frozen.task.definition
    schedules = dict(protocol.schedules)
    if (epochs := arguments.epochs) and epochs != schedules[definition.schedule].epochs:
        named = (schedule for schedule in schedules.values() if schedule.epochs == epochs)
        schedules[definition.schedule] = next(named, Schedule(epochs=epochs, checkpoints=epochs))
    precision = arguments.precision or (protocol.precision if has_gpu() else "float32")
    return job_for(
        frozen.task,
        mode="direct" if arguments.direct else "train",
        model=model,
        protocol=protocol.model_copy(update={"schedules": schedules, "precision": precision}),
        seed=protocol.seeds[0] if arguments.seed is None else arguments.seed,
    )


def job_for(task: FrozenTask, mode: Mode, model: PinnedModel, protocol: Protocol, seed: int) -> Job:
    return Job(
        mode=mode,
        model=model,
        task_name=task.definition.name,
        task_digest=task.digest(),
        scoring=task.definition.scoring,
        schedule=task.definition.schedule,
        data=JobData(**task.snapshots.model_dump(exclude={"test"})),
        protocol=protocol,
        seed=seed,
    )


def _write_results(out: Path, job: Job, frozen: Frozen, report: Report) -> dict[str, Any]:
    outputs = report.trained or report.direct
    final = grade(job.scoring, frozen.test, outputs)
    direct = grade(job.scoring, frozen.test, report.direct)
    lines = []
    for index, output in enumerate(outputs):
        line = {"item": index, **_answer(final.correct[index], output)}
        if report.trained:
            line["direct"] = _answer(direct.correct[index], report.direct[index])
        lines.append(json.dumps(line) + "\n")
    summary = {
        "format": REPORT_FORMAT,
        "model": job.model.id,
        "revision": job.model.revision,
        "task": job.task_name,
        "mode": job.mode,
        "metric": job.scoring.metric,
        "score": final.score,
        "direct_score": direct.score,
        "metrics": final.metrics,
        "direct_metrics": direct.metrics,
        "train_items": len(frozen.train),
        "validation_items": len(frozen.validation),
        "test_items": len(frozen.test),
        "seed": job.seed,
        "task_digest": job.task_digest,
        "protocol_digest": job.protocol.digest(),
        "grader_version": GRADER_VERSION,
        **report.model_dump(mode="json", exclude={"direct", "trained"}),
    }
    write_atomically(out / "items.jsonl", "".join(lines).encode())
    write_atomically(out / "report.json", json.dumps(summary, indent=2).encode() + b"\n")
    return summary


def _answer(correct: bool, output: Output) -> dict[str, Any]:
    if output.text is None:
        return {"correct": correct, "loglikelihoods": output.loglikelihoods}
    return {"correct": correct, "output": output.text}


def _write_adapter(folder: Path, job: Job, report: Report, workspace: Workspace) -> None:
    """The chosen adapter, as a folder that PEFT loads. One left by an earlier run would mislead."""
    weights, config = folder / "adapter_model.safetensors", folder / "adapter_config.json"
    if report.adapter is None:
        weights.unlink(missing_ok=True)
        config.unlink(missing_ok=True)
        return
    settings = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": job.model.id,
        "r": job.protocol.adapter.rank,
        "lora_alpha": job.protocol.adapter.alpha,
        "lora_dropout": job.protocol.adapter.dropout,
        "target_modules": report.target_modules,
    }
    write_atomically(weights, workspace.adapter.read_bytes())
    write_atomically(config, json.dumps(settings, indent=2).encode() + b"\n")


def _in_words(summary: dict[str, Any], out: Path) -> str:
    lines = [
        "{model} on {task}: {metric} over {test_items:,} test items".format_map(summary),
        "  direct   {direct_score:.4f}".format_map(summary),
    ]
    if curve := summary["curve"]:
        step = summary["chosen_step"]
        chosen = f"step {step} of {curve[-1]['step']}" if step else "the untrained model"
        lines.append(f"  trained  {summary['score']:.4f}  ({chosen} did best on validation)")
    if truncated := sum(summary["truncated"].values()):
        lines.append(f"{truncated:,} items were too long and lost the start of their prompt.")
    return "\n".join([*lines, f"Wrote report.json and items.jsonl in {out}"])
