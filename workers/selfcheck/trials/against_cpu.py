"""A toy model is scored, trained, made to write and resumed here, and compared with the CPU.

The CPU's side is the model's own forward pass in float32, so it checks a CPU's fast path too.
"""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from consortium.spec.grading import Output
from workers.protocol.encoding import Passage
from workers.protocol.loading import load
from workers.protocol.plain import Plain
from workers.protocol.run import Run
from workers.protocol.testing import EncodedSplit
from workers.protocol.training import Training
from workers.protocol.warm import WarmModel
from workers.protocol.weights.adapter import Adapter
from workers.selfcheck import agreement
from workers.selfcheck.findings import Figures
from workers.selfcheck.trials import require
from workers.selfcheck.trials.jobs import founding_protocol, lay_out_job
from workers.selfcheck.trials.models import save_random_model
from workers.selfcheck.trials.resuming import TWO_CHECKPOINTS, run_twice
from workers.selfcheck.trials.shapes import PADDED, TOY_SHAPES, with_every_expert

# Each kind of device draws other dropout from the same seed.
NO_DROPOUT: dict[str, dict[str, Any]] = {
    "gpt2": dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0)
}


def trial(architecture: str, precision: str, scratch: Path) -> Figures:
    settings = TOY_SHAPES[architecture] | NO_DROPOUT.get(architecture, {})
    settings = settings if precision == "float32" else with_every_expert(settings)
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
        fastest = "padded" if architecture in PADDED else "packed"
        require(path.startswith(fastest), f"It ran {path}.")
    expected = agreement.loglikelihoods(choosing.splits.test.evaluate(cpu))
    errors = {
        "scoring": agreement.relative_error(agreement.loglikelihoods(chosen.direct), expected),
        "writing": _mean_shortfall(cpu, writing.splits.test, written.direct),
        "training": agreement.relative_error(agreement.losses(chosen), _losses(cpu, choosing)),
    }
    return agreement.require_small(errors, precision, "the CPU's")


@torch.no_grad()
def _mean_shortfall(cpu: Plain, split: EncodedSplit, outputs: Sequence[Output]) -> float:
    texts = [list(output.tokens or ()) for output in outputs]
    groups = [
        [Passage(prompt.tokens + text, len(text))]
        for (prompt,), text in zip(split.groups, texts, strict=True)
    ]
    return cpu.shortfalls(groups).mean().item()


def _losses(cpu: Plain, run: Run) -> list[float]:
    """The training curve of the run's steps, taken on the CPU."""
    protocol, seed, examples = run.job.protocol, run.job.seed, run.splits.examples
    parameters = Adapter(cpu.model, protocol.adapter, seed).parameters
    training = Training(cpu, parameters, protocol, len(run.steps), seed)
    losses = [
        training.step(done, [examples[index] for index in step])
        for done, step in enumerate(run.steps)
    ]
    stretches = zip(run.checkpoints, run.checkpoints[1:], strict=False)
    return [fmean(losses[start:stop]) for start, stop in stretches]
