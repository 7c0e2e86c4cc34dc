"""How near a device's numbers must come to those that are expected of it."""

import math
from collections.abc import Mapping, Sequence

from consortium.spec.errors import Refusal
from consortium.spec.grading import Output
from consortium.spec.report import Report
from workers.selfcheck.findings import Figures

# For the relative error of log-likelihoods and of losses, and a written token's mean shortfall.
TOLERANCE = {"float32": 1e-4, "bfloat16": 2e-2}
PRECISIONS = tuple(TOLERANCE)


def loglikelihoods(outputs: Sequence[Output]) -> list[float]:
    return [value for output in outputs for value in output.loglikelihoods or ()]


def losses(report: Report) -> list[float]:
    return [point.loss or 0 for point in report.curve[1:]]


def relative_error(found: Sequence[float], expected: Sequence[float]) -> float:
    return math.dist(found, expected) / math.hypot(*expected)


def require_small(errors: Mapping[str, float], precision: str, against: str) -> Figures:
    """Gives the error of each kind of work as a figure."""
    for work, error in errors.items():
        if not error <= TOLERANCE[precision]:
            raise Refusal(f"Its {work} differs from {against} by {error:.1e}.")
    return {f"{work}_error": error for work, error in errors.items()}
