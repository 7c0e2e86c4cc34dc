"""How audits judge honest bfloat16 repeats under other CPU kernels, and false reports beside them.

A false report is the honest original with a random 1% of its items, all wrong before, turned right.
"""

import argparse
import math
import multiprocessing
import os
import pickle
import random
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from consortium.spec import repetition, rounding
from consortium.spec.grading import Output, Scoring, choice_lengths, grade
from consortium.spec.items import Item
from consortium.spec.job import Repeat
from consortium.spec.release import PROCEDURE
from consortium.spec.report import Report, Rounding
from consortium.taskdata import fixtures, task_data
from consortium.taskdata.freezing import Frozen, freeze
from tests.support.environment import real_data
from tests.support.stand_ins.tiny_models import small_model
from workers.evaluation.local_runs import job_for
from workers.evaluation.model_source import find_model
from workers.protocol.startup import load_protocol
from workers.workspace import Workspace, write_atomically

MODELS = ("EleutherAI/pythia-70m-deduped", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M")
ITEMS = {"arc_challenge": 1172, "winogrande": 300, "nq_open": 300, "gsm8k": 24}
# The other two models are several times as slow.
FEWER_ITEMS = {"arc_challenge": 200, "winogrande": 200, "nq_open": 100, "gsm8k": 12}
KERNELS = {
    "products without FMA": {"ONEDNN_MAX_CPU_ISA": "AVX"},
    "MKL's products": {"WITHOUT_ONEDNN": "1"},
    "no vectors in torch": {"ATEN_CPU_CAPABILITY": "default"},
    # These differ from the original's only on a processor with AVX-512, or beside a GPU.
    "no bfloat16 products": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE"},
    "AVX2 in torch": {"ATEN_CPU_CAPABILITY": "avx2"},
    "GPU": {"CUDA_VISIBLE_DEVICES": "0"},
}
PROTOCOL = fixtures.load_protocol("founding")
DRAWS = 20


@dataclass(frozen=True)
class Evaluation:
    """Where the model writes, `answers` are the right texts, and `shortfalls` are theirs."""

    report: Report
    answers: Sequence[Output] = ()
    shortfalls: Sequence[float | None] = ()


def evaluate(
    model: str, frozen: Frozen, kernels: dict[str, str], original: Report | None
) -> Evaluation:
    """In a process of its own, since kernels are chosen as torch loads."""
    os.environ.update({"CUDA_VISIBLE_DEVICES": ""} | kernels)
    pinned, folder = find_model(str(small_model(model)))
    load_protocol()
    import torch

    torch.backends.mkldnn.enabled = "WITHOUT_ONEDNN" not in kernels
    from workers.protocol.repeating import shortfalls
    from workers.protocol.run import Run

    job = job_for(frozen.task, "direct", pinned, PROTOCOL, seed=0)
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch))
        workspace.add_snapshot(frozen.snapshots[job.data.questions])
        if original:
            repeat = Repeat.of(workspace.add_snapshot(original.to_bytes()), job.scoring, PROCEDURE)
            job = job.model_copy(update={"repeat": repeat})
        write_atomically(workspace.job, job.to_bytes())
        run = Run(workspace, folder, lambda _: None)
        report, split = run.execute(), run.splits.test
    if not (original and split.written):
        return Evaluation(report)

    def as_if_written(item: Item) -> Output:
        """The right answer in the model's own tokens, ending as a text of the model's must."""
        text = item.example()[1] + "\n" + job.scoring.stop[0]
        tokens = split.encoder.tokenizer.encode(text, add_special_tokens=False)
        end = next(n for n in range(1, len(tokens) + 1) if split.ending.reached(tokens[:n]))
        return Output(text=split.ending.text(tokens[:end]), tokens=tokens[:end])

    answers = [as_if_written(item) for item in frozen.test]
    return Evaluation(report, answers, shortfalls(run.engine, split, report.direct, answers))


def swapped(scoring: Scoring, item: Item, output: Output) -> Output:
    """The right choice and the chosen one trade scores."""
    scores, lengths = _scores(scoring, item, output)
    best, right = scores.index(max(scores)), item.label or 0
    scores[best], scores[right] = scores[right], scores[best] + 1e-9
    return Output(loglikelihoods=[a * b for a, b in zip(scores, lengths, strict=True)])


def nudged(scoring: Scoring, item: Item, output: Output) -> Output:
    """The right choice gets the least that makes it win."""
    scores, lengths = _scores(scoring, item, output)
    scores[item.label or 0] = max(scores) + 1e-9
    return Output(loglikelihoods=[a * b for a, b in zip(scores, lengths, strict=True)])


def _scores(scoring: Scoring, item: Item, output: Output) -> tuple[list[float], list[int]]:
    lengths = choice_lengths(scoring.metric, item)
    return [a / b for a, b in zip(output.loglikelihoods or (), lengths, strict=True)], lengths


class Audit:
    def __init__(self, frozen: Frozen, original: Report, repeat: Evaluation) -> None:
        self.items, self.scoring = frozen.test, frozen.task.definition.scoring
        self.original, self.repeat = original, repeat
        self.rounding = (repeat.report.rounding or {})["direct"]

    def gap(self, claimed: Sequence[Output], measured: Rounding) -> repetition.Gap:
        claim = self.original.model_copy(update={"direct": claimed, "trained": claimed})
        both = {"trained": self.repeat.report.direct, "rounding": {"direct": measured}}
        return repetition.compare(
            claim,
            self.repeat.report.model_copy(update=both),
            retrained=False,
            scoring=self.scoring,
            items=self.items,
            tolerances=PROTOCOL.tolerances,
        ).direct

    def caught(self, turn: Callable[[Scoring, Item, Output], Output], draw: random.Random) -> bool:
        claimed, measured = list(self.original.direct), self.rounding
        right = grade(self.scoring, self.items, claimed).correct
        wrong = [index for index, is_right in enumerate(right) if not is_right]
        if self.repeat.answers:  # A stop string makes some answers impossible to write.
            possible = grade(self.scoring, self.items, self.repeat.answers).correct
            wrong = [index for index in wrong if possible[index]]
        shortfalls = list(measured.shortfalls or ())
        for index in draw.sample(wrong, math.ceil(len(right) / 100)):
            if shortfalls:
                claimed[index] = self.repeat.answers[index]
                shortfalls[index] = self.repeat.shortfalls[index]
            else:
                claimed[index] = turn(self.scoring, self.items[index], claimed[index])
        measured = Rounding(typical=measured.typical, shortfalls=shortfalls or None)
        return not self.gap(claimed, measured).is_tolerated

    def most_gain(self) -> float:
        """For a worker that adds as much noise as counts, then turns all the ties that it may."""
        outputs, count = self.repeat.report.direct, len(self.items)
        spread = rounding.SPREAD_LIMITS[1] * max(self.rounding.typical, rounding.LEAST_ROUNDING)
        right = grade(self.scoring, self.items, outputs).correct
        margins = [
            rounding.margin(self.scoring, *each) for each in zip(self.items, outputs, strict=True)
        ]
        within = sum(
            margin <= rounding.TURNED_BOUND * spread and not is_right
            for margin, is_right in zip(margins, right, strict=True)
        )
        chance = rounding.COIN_DEVIATIONS * math.sqrt(rounding.near_ties(margins, spread))
        return min(within / count, max(chance / count, PROTOCOL.tolerances.retest))


def describe(audit: Audit, draw: random.Random) -> str:
    gap = audit.gap(audit.original.direct, audit.rounding)
    assert gap.items
    if audit.original.direct == audit.repeat.report.direct and not audit.repeat.answers:
        return "the same to the bit, so no test of the rule"
    words = [
        "passes " if gap.is_tolerated else "ACCUSED",
        f"{gap.items.turned:3} grades turned, score {gap.repeated - gap.original:+.4f}",
        f"rounding {audit.rounding.typical:.3f}",
        f"caught {sum(audit.caught(swapped, draw) for _ in range(DRAWS)):2}/{DRAWS}",
    ]
    if not audit.repeat.answers:
        words.append(f"nudged {sum(audit.caught(nudged, draw) for _ in range(DRAWS)):2}/{DRAWS}")
        words.append(f"most gain {audit.most_gain():.3f}")
    return "  ".join(words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--tasks", nargs="+", default=list(ITEMS), choices=list(ITEMS))
    parser.add_argument("--kernels", nargs="+", default=list(KERNELS)[:3], choices=list(KERNELS))
    parser.add_argument("--keep", type=Path, default=Path("build/repeats"), help="what is done")
    arguments = parser.parse_args()

    def kept(model: str, frozen: Frozen, name: str, original: Report | None) -> Evaluation:
        path = arguments.keep / f"{Path(model).name}, {frozen.task.definition.name}, {name}"
        if not path.exists():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                done = pool.apply(evaluate, (model, frozen, KERNELS.get(name, {}), original))
            write_atomically(path, pickle.dumps(vars(done)))
        return Evaluation(**pickle.loads(path.read_bytes()))

    for model in arguments.models:
        for task in arguments.tasks:
            data = task_data.from_folder(real_data("tasks", task))
            count = (ITEMS if model == MODELS[0] else FEWER_ITEMS)[task]
            first = {"max_test": count, "direct": True, "first_test_rows": True}
            frozen = freeze(fixtures.load_task(task), data, PROTOCOL, **first)
            original = kept(model, frozen, "original", None).report
            for name in arguments.kernels:
                audit = Audit(frozen, original, kept(model, frozen, name, original))
                words = describe(audit, random.Random(f"{model} {task} {name}"))
                print(f"{Path(model).name:19} {task:14} {name:20} {words}", flush=True)


if __name__ == "__main__":
    main()
