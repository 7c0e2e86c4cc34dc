"""A toy model is scored, trained, made to write and resumed here, and compared with the CPU.

The CPU's side is the model's own forward pass in float32, so it checks a CPU's fast path too.
"""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from consortium.spec.grading import Output
from consortium.spec.report import Report
from workers.protocol.encoding import Passage
from workers.protocol.loading import load
from workers.protocol.plain import Plain
from workers.protocol.run import Run
from workers.protocol.testing import EncodedSplit
from workers.protocol.training import Training
from workers.protocol.warm import WarmModel
from workers.protocol.weights.adapter import Adapter
from workers.selfcheck.trials import Figures, require
from workers.selfcheck.trials.jobs import founding_protocol, lay_out_job
from workers.selfcheck.trials.models import save_random_model
from workers.selfcheck.trials.resuming import TWO_CHECKPOINTS, run_twice
from workers.selfcheck.trials.shapes import CANNOT_BE_PACKED, TOY_SHAPES

# For the relative error of log-likelihoods and of losses, and a written token's mean shortfall.
TOLERANCE = {"float32": 1e-4, "bfloat16": 2e-2}
# Each kind of device draws other dropout from the same seed.
NO_DROPOUT: dict[str, dict[str, Any]] = {
    "gpt2": dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0)
}


def trial(architecture: str, precision: str, scratch: Path) -> Figures:
    settings = TOY_SHAPES[architecture] | NO_DROPOUT.get(architecture, {})
    model = save_random_model(scratch / "model", architecture, dtype="bfloat16", **settings)
    brief = {"precision": precision, "schedules": TWO_CHECKPOINTS, "max_new_tokens": 6}
    brief |= {"optimiser": {"learning_rate": 0.01}}
    warm, cpu = WarmModel(), Plain(load(model, "float32", on_cpu=True)[0])

    writing, written = run_twice(
        scratch, model, warm, written=True, protocol=founding_protocol(**brief)
    )
    steady = founding_protocol(adapter={"dropout": 0}, **brief)
    choosing = Run(lay_out_job(scratch / "choices", protocol=steady), model, lambda _: None, warm)
    chosen = choosing.execute()

    for report in (written, chosen):
        path = report.environment.paths["training"]
        require(path.startswith("packed") or architecture in CANNOT_BE_PACKED, f"It ran {path}.")
    errors = {
        "scoring": _error(_values(chosen.direct), _values(choosing.splits.test.evaluate(cpu))),
        "writing": _mean_shortfall(cpu, writing.splits.test, written.direct),
        "training": _error(*_losses(cpu, choosing, chosen)),
    }
    for work, error in errors.items():
        message = f"Its {work} differs from the CPU's by {error:.1e}."
        require(error <= TOLERANCE[precision], message)
    return {f"{work}_error": error for work, error in errors.items()}


def _values(outputs: Sequence[Output]) -> list[float]:
    return [value for output in outputs for value in output.loglikelihoods or ()]


def _error(found: Sequence[float], expected: Sequence[float]) -> float:
    return float(np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected))


@torch.no_grad()
def _mean_shortfall(cpu: Plain, split: EncodedSplit, outputs: Sequence[Output]) -> float:
    texts = [list(output.tokens or ()) for output in outputs]
    groups = [
        [Passage(prompt.tokens + text, len(text))]
        for (prompt,), text in zip(split.groups, texts, strict=True)
    ]
    return cpu.shortfalls(groups).mean().item()


def _losses(cpu: Plain, run: Run, report: Report) -> tuple[list[float], list[float]]:
    """The run's training curve, and that of the same steps on the CPU."""
    protocol, seed, examples = run.job.protocol, run.job.seed, run.splits.examples
    parameters = Adapter(cpu.model, protocol.adapter, seed).parameters
    training = Training(cpu, parameters, protocol, len(run.steps), seed)
    losses = [
        training.step(done, [examples[index] for index in step])
        for done, step in enumerate(run.steps)
    ]
    stretches = zip(run.checkpoints, run.checkpoints[1:], strict=False)
    return (
        [point.loss or 0 for point in report.curve[1:]],
        [fmean(losses[start:stop]) for start, stop in stretches],
    )
