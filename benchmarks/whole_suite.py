"""The founding suite's time on this device, projected from a sample of each task's real rows.

The model has random weights in a real shape. It hardly ever stops writing before the protocol's
limit, so a real model's written tasks take less time than these.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from benchmarks.speed import TEST_DATA
from consortium.spec.job import PinnedModel
from consortium.spec.protocol import Protocol
from consortium.taskdata.freezing import Frozen
from workers.evaluation.local_runs import job_for
from workers.evaluation.suite_source import from_files
from workers.protocol.startup import load_protocol
from workers.workspace import Workspace

if TYPE_CHECKING:
    from workers.protocol.run import Run

# Rows to train, validate and test on, when the Hub's splits are frozen under the founding protocol.
FULL_SIZES = {
    "medmcqa": (50_000, 2_000, 4_183),
    "nq_open": (50_000, 2_000, 3_610),
    "winogrande": (32_318, 2_000, 1_267),
    "hellaswag": (31_924, 2_000, 10_000),
    "social_iqa": (26_728, 2_000, 1_954),
    "piqa": (12_890, 2_000, 1_838),
    "commonsense_qa": (7_793, 1_948, 1_221),
    "gsm8k": (5_978, 1_495, 1_319),
    "arc_challenge": (1_119, 299, 1_172),
}
MOST_PASSES = 6


class Projection(NamedTuple):
    steps: int
    tokens: float
    starting: float
    training: float
    testing: float


def project(start: Callable[[], "Run"], frozen: Frozen, protocol: Protocol) -> Projection:
    """The sample is trained on until its graphs are recorded, and the last pass sets the pace."""
    from workers.protocol.training import Training, plan_steps
    from workers.protocol.weights.adapter import Adapter

    train, validation, test = FULL_SIZES[frozen.task.definition.name]
    schedule = protocol.schedules[frozen.task.definition.schedule]
    steps = schedule.epochs * math.ceil(train / protocol.batch_size)

    began = time.monotonic()
    run = start()
    adapter = Adapter(run.engine.model, protocol.adapter, seed=0)
    run.undo.callback(adapter.remove)
    training = Training(run.engine, adapter.parameters, protocol, steps, seed=0)
    examples = run.splits.examples
    sample = plan_steps(len(examples), protocol.batch_size, epochs=1, seed=0)
    passes: list[float] = []
    while len(passes) < MOST_PASSES and not _settled(passes):
        started = time.monotonic()
        for done, step in enumerate(sample):
            training.begin_step(done, [examples[index] for index in step])
        training.losses()
        passes.append(time.monotonic() - started)
    starting = time.monotonic() - began - len(passes) * passes[-1]

    started = time.monotonic()
    tested = len(run.splits.test.evaluate(run.engine))
    an_item = (time.monotonic() - started) / tested
    tokens = sum(example.scored for example in examples)
    return Projection(
        steps=steps,
        tokens=tokens * steps / len(sample),
        starting=starting,
        training=passes[-1] * steps / len(sample),
        testing=an_item * (2 * test + (schedule.checkpoints + 1) * validation),
    )


def _settled(passes: list[float]) -> bool:
    return len(passes) > 1 and passes[-1] > 0.9 * passes[-2]


def _row(name: str, each: Projection) -> str:
    minutes = (f"{seconds / 60:.1f}" for seconds in (*each[2:], sum(each[2:])))
    pace = f"{each.tokens / each.steps:,.0f}", f"{each.tokens / each.training:,.0f}"
    return f"| {' | '.join([name, f'{each.steps:,}', *pace, *minutes])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", nargs="?", type=Path, default=Path(TEST_DATA, "tasks"), help="a folder per task")
    add("--shape", default="Llama-3-8B", help="or GPT-2, or Qwen2.5-1.5B")
    add("--tokenizer", default="openai-community/gpt2")
    add("--rows", type=int, default=256, help="to train on, and to test on")
    arguments = parser.parse_args()
    caps = {"max_train": arguments.rows, "max_validation": 1, "max_test": arguments.rows}
    suite = from_files("1.0", None, arguments.data, lambda _: None, **caps)
    load_protocol()
    import torch
    from transformers import AutoTokenizer

    from workers.protocol import machine
    from workers.protocol.run import Run
    from workers.protocol.warm import WarmModel
    from workers.selfcheck.trials.models import random_model
    from workers.selfcheck.trials.shapes import AS_RELEASED, REAL_SHAPES

    machine.make_repeatable()
    print(machine.describe(suite.protocol.precision).to_json())
    print("| Task | Steps | Tokens a step | A second | Starting | Training | Testing | Minutes |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, (architecture, sizes) = Path(scratch, "model"), REAL_SHAPES[arguments.shape]
        tokenizer = AutoTokenizer.from_pretrained(arguments.tokenizer)
        tokenizer.save_pretrained(folder)
        with torch.device("cuda" if machine.has_gpu() else "cpu"):
            random_model(architecture, tokenizer, **sizes | AS_RELEASED).save_pretrained(folder)
        pinned = PinnedModel(id=arguments.shape, revision="0" * 40, files=())
        warm, projections = WarmModel(), []
        for frozen in suite.tasks:
            job = job_for(frozen.task, "train", pinned, suite.protocol, seed=0)
            workspace = Workspace(Path(scratch, job.task_name))
            workspace.prepare(job, frozen.snapshots.__getitem__)
            start = partial(Run, workspace, folder, lambda _: None, warm)
            projections.append(project(start, frozen, suite.protocol))
            print(_row(job.task_name, projections[-1]), flush=True)
    print(_row("All", Projection(*map(sum, zip(*projections, strict=True)))))


if __name__ == "__main__":
    main()
