"""Random weights in a real model's shape: repeatability, speed, and the memory that is needed."""

import os
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import torch

from consortium.spec.memory import least_memory
from consortium.spec.queue import DeviceSpec
from consortium.spec.report import Report
from workers.protocol.budget import release_memory
from workers.protocol.fast.packed.graphs import NO_ROOM, has_graphs
from workers.protocol.run import Run
from workers.protocol.switches import NO_GRAPHS
from workers.protocol.warm import WarmModel
from workers.selfcheck.findings import Figures
from workers.selfcheck.trials import require
from workers.selfcheck.trials.gpu_paths import GIB, LONG, memory_limited
from workers.selfcheck.trials.jobs import founding_protocol, lay_out_job, made_up_items
from workers.selfcheck.trials.models import random_model, save_random_model, toy_tokenizer
from workers.selfcheck.trials.resuming import TWO_CHECKPOINTS, run_twice
from workers.selfcheck.trials.shapes import AS_RELEASED, REAL_SHAPES
from workers.workspace import Workspace

PROTOCOL = founding_protocol(precision="bfloat16", schedules=TWO_CHECKPOINTS)
# Items to train on. Their prompts give about the founding suite's 400 tokens a step.
ITEMS, WORDS = {"cpu": 24, "cuda": 1200}, (10, 45)
MOST_TESTED = 160
# What the driver keeps of a card, outside torch's allocator.
CONTEXT_BYTES = 0.6 * GIB


def trial(name: str, device: DeviceSpec, scratch: Path) -> Figures:
    architecture, sizes = REAL_SHAPES[name]
    settings = sizes | AS_RELEASED
    with torch.device("meta"):
        parameters = random_model(architecture, toy_tokenizer(), **settings).num_parameters()
    assumed = least_memory(parameters, PROTOCOL.precision, device.parts)
    part = device.memory_bytes / device.parts
    if assumed > part or parameters > (device.most_parameters or parameters):
        return {"skipped": "no model of this size is sent to this device"}
    release_memory()
    fits_one = device.gpus and least_memory(parameters, PROTOCOL.precision) <= part
    with torch.device("cuda" if fits_one else "cpu"):
        model = save_random_model(scratch / "model", architecture, **settings)

    warm = WarmModel()
    figures: Figures = {"parameters": parameters, "assumed_gib": assumed / GIB}
    figures |= _speed(scratch, model, warm, ITEMS[device.kind])
    if device.gpus == 1:  # This one process would use a group layer by layer, as routing does not.
        with memory_limited(assumed - CONTEXT_BYTES):
            figures["peak_within_assumed_gib"] = _peak_gib(_longest(scratch, model, warm))
    return figures


def _speed(scratch: Path, model: Path, warm: WarmModel, count: int) -> Figures:
    items, tested = made_up_items(count, words=WORDS), min(count, MOST_TESTED)
    run, report = run_twice(
        scratch, model, warm, protocol=PROTOCOL, train=items, test=items[:tested]
    )
    trained = sum(len(example.tokens) - 1 for example in run.splits.examples)
    scored = sum(map(run.engine.size, run.splits.test.groups))
    prompts = made_up_items(tested, written=True, words=WORDS)
    job = lay_out_job(
        scratch / "text", mode="direct", written=True, protocol=PROTOCOL, test=prompts
    )
    written = _run(job, model, warm)
    tokens = sum(len(output.tokens or ()) for output in written.direct)
    figures: Figures = {
        "tokens_a_step": trained / len(run.steps),
        "trained_tokens_a_second": trained / report.seconds["training"],
        "scored_tokens_a_second": scored / report.seconds["direct test"],
        "written_tokens_a_second": tokens / written.seconds["direct test"],
        "peak_gib": _peak_gib([report, written]),
    }
    if not has_graphs(run.engine.model):
        return figures
    for each, kind in ((report, "training"), (written, "generation")):
        note = figures[f"{kind}_graphs"] = each.environment.paths[f"{kind} graphs"]
        require(graphs_are_sound(note), f"In {kind}, {note}.")
    if os.environ.get(NO_GRAPHS):
        return figures
    with patch.dict(os.environ, {NO_GRAPHS: "they are being compared"}):
        training = lay_out_job(
            scratch / "eager", protocol=PROTOCOL, train=items, test=items[:tested]
        )
        job.checkpoint.unlink()
        eager, eagerly_written = _run(training, model, warm), _run(job, model, warm)
    same = (eager.curve, eagerly_written.direct) == (report.curve, written.direct)
    require(same, "It gives other numbers with graphs than without.")
    return figures | {
        "trained_without_graphs": trained / eager.seconds["training"],
        "written_without_graphs": tokens / eagerly_written.seconds["direct test"],
    }


def graphs_are_sound(note: str) -> bool:
    """They were replayed, unless they were switched off or the card has no room for them."""
    replayed = note.endswith("replayed") and not note.startswith("0 ")
    return replayed or note.endswith(NO_ROOM) or bool(os.environ.get(NO_GRAPHS))


def _longest(scratch: Path, model: Path, warm: WarmModel) -> list[Report]:
    """Training, scoring and writing on texts as long as the protocol allows."""
    prompts = made_up_items(4, written=True, words=(900, 1000))
    briefly = PROTOCOL.model_copy(update={"max_new_tokens": 16})
    workspaces = (
        lay_out_job(scratch / "long", protocol=PROTOCOL, train=LONG[:8], test=LONG[8:]),
        lay_out_job(
            scratch / "prompts", mode="direct", written=True, protocol=briefly, test=prompts
        ),
    )
    return [_run(workspace, model, warm) for workspace in workspaces]


def _run(workspace: Workspace, model: Path, warm: WarmModel) -> Report:
    report = Run(workspace, model, lambda _: None, warm).execute()
    for path in report.environment.paths.values():
        require(not path.startswith("plain"), f"It ran {path}.")
    return report


def _peak_gib(reports: Sequence[Report]) -> float:
    return max(report.peak_memory_bytes for report in reports) / GIB
