"""A model with no weights, whose reports on choice and text tasks are as awkward as a real one's.

Some of its items are near-ties. Each machine rounds in its own way, which turns some of those, and
trains an adapter of its own. A repeat computes its outputs again, and measures its rounding.
"""

import math
import random
from typing import NamedTuple

import numpy as np

from consortium.core import blobs
from consortium.runs import evidence
from consortium.runs.models import Run
from consortium.runs.submissions import planning
from consortium.spec import rounding
from consortium.spec.grading import Output, choice_lengths
from consortium.spec.release import PROCEDURE, release
from consortium.spec.report import (
    Checkpoint,
    Environment,
    Layers,
    Report,
    Rounding,
    Unspelled,
    job_digest,
)
from consortium.suites.sealing import SERVER

# The one machine that adds no noise, so that a test can choose a score to the item.
EXACT = "worker"
# How far a log-likelihood moves, for each root of a character: about as in bfloat16.
ROUNDING, TRAINING = 0.003, 0.015
CURVE = [
    Checkpoint(step=0, validation_score=0.25),
    Checkpoint(step=1, validation_score=0.375, loss=3.0),
    Checkpoint(step=2, validation_score=0.5, loss=2.5),
]


class Truth(NamedTuple):
    """What the model of a run can do, and the machine that trained it."""

    skill: float
    direct_skill: float
    machine: str


# By run. It stands for the weights, which are all that a real auditor shares with the original.
_truths = {}


def outputs(run, items, skill):
    """Right on that share of the items: the easier more often, and the borderline narrowly."""
    if items[0].whole:
        return [Output(loglikelihoods=[len(item.prompt) * (skill - 1)]) for item in items]
    draw = random.Random(f"{run.model.hub_id} {run.task.name} {run.seed}")
    order = sorted(range(len(items)), key=lambda index: index / len(items) + draw.gauss(0, 0.3))
    right = round(skill * len(items))
    leads = {index: (right - 0.5 - place) / len(items) for place, index in enumerate(order)}
    metric = run.task.spec.definition.scoring.metric
    return [_output(item, metric, leads[index]) for index, item in enumerate(items)]


def _output(item, metric, lead):
    lengths = choice_lengths(metric, item)
    values = [-9.0] * len(lengths)
    values[(item.label + 1) % len(lengths)] = -4.0
    values[item.label] = -4.0 + math.copysign(3 * abs(lead) ** 1.5, lead)
    return Output(loglikelihoods=[v * n for v, n in zip(values, lengths, strict=True)])


def _moved(given, items, machine, size):
    if machine == EXACT:
        return given
    draw = random.Random(f"{machine} {size} {items[0].prompt}")

    def move(item, output):
        texts = [item.prompt] if item.whole else [text for _, text in item.candidates()]
        noise = [draw.gauss(0, size * math.sqrt(len(text))) for text in texts]
        return Output(loglikelihoods=np.add(output.loglikelihoods, noise).tolist())

    return list(map(move, items, given))


def _truth(run, skill, direct_skill, machine):
    """A repeat that is given no skill finds the original's."""
    known = _truths.get(run.original_id) if run.original_id else None
    if skill is None:
        skill, direct_skill = known[:2] if run.original_id else (0.5, direct_skill)
    if direct_skill is None:
        direct_skill = skill if run.mode == Run.Mode.DIRECT else 0.8 * skill
    trainer = known.machine if known and run.mode == Run.Mode.RETEST else machine
    _truths[run.pk] = Truth(skill, direct_skill, trainer)
    return _truths[run.pk]


def make_report(run, skill=None, direct_skill=None, machine=EXACT):
    """A skill is the share of items that are answered rightly, before any noise."""
    items, truth = evidence.tested_items(run, SERVER), _truth(run, skill, direct_skill, machine)
    exact, more = {"direct": outputs(run, items, truth.direct_skill)}, {}
    if run.mode != Run.Mode.DIRECT:
        trained = outputs(run, items, truth.skill)
        exact["trained"] = _moved(trained, items, truth.machine, TRAINING)
        more = {"target_modules": ["c_attn"], "layers": Layers(adapted=2, total=2)}
    if run.mode == Run.Mode.TRAIN:
        name = f"adapter of {run.model.hub_id} {run.task.name} {run.seed} by {machine}"
        more |= {"curve": CURVE, "chosen_step": 2, "adapter": blobs.store(name.encode())}
    elif run.mode == Run.Mode.RETEST:
        more["adapter"] = run.original.adapter or None
    given = {name: _moved(each, items, machine, ROUNDING) for name, each in exact.items()}
    if run.original_id:
        more["rounding"] = {name: _measured(run, items, exact[name], given[name]) for name in exact}
    return Report(
        **given,
        **more,
        job=job_digest(planning.job_for(run)),
        unspelled={"test": Unspelled.of(())},
        seconds={"test": 2.0},
        environment=Environment(
            device="cpu",
            threads=1,
            precision="float32",
            platform="tests",
            libraries={"torch": "0"},
            release=release(),
            procedure=PROCEDURE,
        ),
    )


def _measured(run, items, exact, given):
    scoring = run.task.spec.definition.scoring
    moves = [rounding.distance(scoring, *each) for each in zip(items, exact, given, strict=True)]
    return Rounding(typical=rounding.typical(moves))
