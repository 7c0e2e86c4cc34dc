"""Whether a result's submitter, or its bloc, has seen the items of the version's sealed tasks."""

from pydantic import BaseModel, Field

from consortium.results.models import Result
from consortium.stats import ratios
from consortium.stats.ratios import Scores
from consortium.suites import exposure


class Exposure(BaseModel, frozen=True):
    tasks: tuple[str, ...] = Field(description="Sealed tasks that the submitter's bloc has seen.")
    ratio_without: float | None = Field(description="Null where no other task is left.")

    def __str__(self) -> str:
        words = f"The submitter's bloc has seen the sealed items of {', '.join(self.tasks)}"
        without = self.ratio_without
        return words + (f"; without them the ratio is {without:.2f}" if without else "")


def of_scores(
    tasks: tuple[str, ...], scores: Scores, reference: Scores, floor: float
) -> Exposure | None:
    if not tasks:
        return None
    rest = {task: score for task, score in reference.items() if task not in tasks}
    return Exposure(tasks=tasks, ratio_without=ratios.ratio(scores, rest, floor) if rest else None)


class Exposures:
    """Who has seen what, read once for any number of results."""

    def __init__(self) -> None:
        self._seen = exposure.by_version()

    def of(self, result: Result) -> Exposure | None:
        seen = self._seen.get(result.suite_id)
        if not (seen and result.organisation):
            return None
        tasks, suite = seen.get(result.organisation.slug, ()), result.suite
        return of_scores(tasks, result.scores, suite.reference.scores, suite.floor)


def of(result: Result) -> Exposure | None:
    return Exposures().of(result)
