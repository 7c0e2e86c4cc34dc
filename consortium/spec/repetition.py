"""Whether a repeated run bears out the original. Audits and `reproduce` judge alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from consortium.spec.grading import Output, Scoring, grade
from consortium.spec.items import Item
from consortium.spec.protocol import Tolerances
from consortium.spec.report import Environment, Report

Verdict = Literal["identical", "within_tolerance", "different"]
BEST_FIRST: tuple[Verdict, ...] = ("identical", "within_tolerance", "different")

# 0.505 - 0.5 is a little over 0.005 in floating point, and must still count as within it.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Gap:
    original: float
    repeated: float
    tolerance: float

    @property
    def is_tolerated(self) -> bool:
        return abs(self.repeated - self.original) <= self.tolerance + _ROUNDING

    def __str__(self) -> str:
        return f"{self.original:.4f}, then {self.repeated:.4f} (tolerance {self.tolerance:.4f})"


@dataclass(frozen=True)
class Repetition:
    verdict: Verdict
    trained: Gap
    direct: Gap

    def __str__(self) -> str:
        return f"Trained score {self.trained}; direct score {self.direct}."


def compare(
    original: Report,
    repeated: Report,
    *,
    retrained: bool,
    scoring: Scoring,
    items: Sequence[Item],
    tolerances: Tolerances,
) -> Repetition:
    def score(outputs: Sequence[Output] | None) -> float:
        return grade(scoring, items, outputs or ()).score

    retest = tolerances.retest if items[0].choices else tolerances.retest_generation
    direct = Gap(score(original.direct), score(repeated.direct), retest)
    before, after = score(original.trained), score(repeated.trained)
    # The error is taken at the mean of the two, since a score of 0 or 1 has none of its own.
    mean = (before + after) / 2
    retrain = tolerances.retrain_standard_errors * math.sqrt(mean * (1 - mean) / len(items))
    trained = Gap(before, after, max(retrain, retest) if retrained else retest)

    if all(
        getattr(original, part) == getattr(repeated, part)
        for part in ("direct", "trained", "adapter")
    ):
        return Repetition("identical", trained, direct)
    tolerated = trained.is_tolerated and direct.is_tolerated
    return Repetition("within_tolerance" if tolerated else "different", trained, direct)


def environment_changes(original: Environment, repeated: Environment) -> list[str]:
    def facts(environment: Environment) -> dict[str, object]:
        # A retest trains nothing, so only the work that both did is compared.
        shared = original.paths.keys() & repeated.paths.keys()
        paths = {f"{work} path": environment.paths[work] for work in shared}
        general = environment.model_dump(exclude={"libraries", "paths"})
        return general | environment.libraries | paths

    before, after = facts(original), facts(repeated)
    return [
        f"{name}: {before.get(name, 'none')}, now {after.get(name, 'none')}"
        for name in sorted(before | after)
        if before.get(name) != after.get(name)
    ]
