"""Whether a repeated run bears out the original. Audits and `reproduce` judge alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from consortium.spec import rounding
from consortium.spec.grading import Scoring, grade
from consortium.spec.items import Item
from consortium.spec.protocol import Tolerances
from consortium.spec.release import UNRECORDED_PROCEDURE, UNRECORDED_RELEASE
from consortium.spec.report import MOVED, Environment, Pass, Report

Verdict = Literal["identical", "within_tolerance", "different"]
BEST_FIRST: tuple[Verdict, ...] = ("identical", "within_tolerance", "different")

# 0.505 - 0.5 is a little over 0.005 in floating point, and must still count as within it.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Gap:
    """Two scores of one pass. `items` is absent where they were not judged item by item."""

    original: float
    repeated: float
    tolerance: float
    items: rounding.Judgement | None = None

    @property
    def is_tolerated(self) -> bool:
        close = abs(self.repeated - self.original) <= self.tolerance + _ROUNDING
        return close and not (self.items and self.items.strays)

    def __str__(self) -> str:
        remarks = f"tolerance {self.tolerance:.4f}"
        if self.items:
            remarks += f"; grades turned: {self.items.turned}"
            if strays := self.items.strays:
                remarks += f"; items beyond rounding: {len(strays)}, first item {strays[0]}"
        return f"{self.original:.4f}, then {self.repeated:.4f} ({remarks})"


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
    def gap(name: Pass, same_weights: bool) -> Gap:
        outputs = [getattr(report, name) or () for report in (original, repeated)]
        grades = [grade(scoring, items, each) for each in outputs]
        before, after = (each.score for each in grades)
        retest = tolerances.retest_generation if scoring.written else tolerances.retest
        # The error is taken at the mean of the two, since a score of 0 or 1 has none of its own.
        error = grades[1].standard_error(at=(before + after) / 2)
        retrain = tolerances.retrain_standard_errors * error
        by_score = Gap(
            before, after, max(retrain, retest) if retrained and name == "trained" else retest
        )
        measured = (repeated.rounding or {}).get(name)
        if not (same_weights and measured and rounding.fits(measured, items)):
            return by_score
        found = rounding.judge(scoring, items, outputs[0], outputs[1], measured)
        chance = found.chance / len(items)
        # A written text has no margin to count near-ties by, so a retraining's tolerance caps it.
        by_item = Gap(
            before, after, max(retest, min(chance, retrain) if scoring.written else chance), found
        )
        # The first procedure's reports were made under the tolerance of scores, and keep it.
        earlier = original.environment.followed == UNRECORDED_PROCEDURE
        return by_score if earlier and not by_item.is_tolerated else by_item

    direct = gap("direct", same_weights=True)
    trained = gap("trained", same_weights=not retrained or original.adapter == repeated.adapter)
    if _evidence(original) == _evidence(repeated):
        return Repetition("identical", trained, direct)
    tolerated = trained.is_tolerated and direct.is_tolerated
    return Repetition("within_tolerance" if tolerated else "different", trained, direct)


def _evidence(report: Report) -> object:
    """Without the tokens, which the first procedure did not record."""
    outputs = (*report.direct, *(report.trained or ()))
    return report.adapter, [(each.loglikelihoods, each.text, each.spelling) for each in outputs]


def environment_changes(original: Environment, repeated: Environment) -> list[str]:
    def facts(environment: Environment) -> dict[str, object]:
        # A retest trains nothing, so only the work that both did is compared.
        shared = original.paths.keys() & repeated.paths.keys()
        paths = {f"{work} path": _without_gap(environment.paths[work]) for work in shared}
        if MOVED in environment.paths:
            paths[MOVED] = environment.paths[MOVED]
        unrecorded = {"release": UNRECORDED_RELEASE, "procedure": UNRECORDED_PROCEDURE}
        general = environment.model_dump(exclude={"libraries", "paths"}, exclude_none=True)
        return unrecorded | general | environment.libraries | paths

    before, after = facts(original), facts(repeated)
    return [
        f"{name}: {before.get(name, 'none')}, now {after.get(name, 'none')}"
        for name in sorted(before | after)
        if before.get(name) != after.get(name)
    ]


def _without_gap(path: str) -> str:
    """How narrowly the packed path passed its proof depends on the texts, and changes no output."""
    return path.partition(": within ")[0]
