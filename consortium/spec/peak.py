"""Peak: each task at whichever of a version's learning rates did best on validation."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import Annotated

from pydantic import AfterValidator, Field

from consortium.spec.protocol import Protocol
from consortium.spec.report import Report

MOST_RATES = 8
Rate = Annotated[float, Field(gt=0, le=1)]
Rates = Annotated[
    tuple[Rate, ...],
    Field(min_length=1, max_length=MOST_RATES),
    AfterValidator(lambda rates: tuple(sorted(set(rates)))),
]


def other_rates(protocol: Protocol, rates: Iterable[float]) -> list[float]:
    """The protocol's own is always tried, since that is the base run."""
    return sorted(set(rates) - {protocol.optimiser.learning_rate})


def at_rate(protocol: Protocol, rate: float) -> Protocol:
    optimiser = protocol.optimiser.model_copy(update={"learning_rate": rate})
    return protocol.model_copy(update={"optimiser": optimiser})


def validation_score(report: Report) -> float | None:
    """Of the checkpoint that was tested."""
    return max((point.validation_score for point in report.curve), default=None)


def choose_rate(validation: Mapping[float, Sequence[float]], base: float) -> float:
    """From each rate's validation scores, one a seed. Of equals the base wins, then the lowest."""
    return max(validation, key=lambda rate: (median(validation[rate]), rate == base, -rate))
