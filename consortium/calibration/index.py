"""The chained index: published results of linked versions, on the scale of the first."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce

from consortium.calibration.models import Panel
from consortium.results import exposure, visibility
from consortium.results.exposure import Exposure
from consortium.results.models import Result
from consortium.stats.progress import Factor, growth_per_year
from consortium.suites.models import SuiteVersion


@dataclass(frozen=True)
class Indexed:
    result_id: str
    model: str
    suite: SuiteVersion
    published_at: datetime
    ratio: float
    index: Factor
    exposure: Exposure | None = None


@dataclass(frozen=True)
class Stage:
    """A version's best result, and the chain's best as a multiple of it if that came later."""

    best: Indexed
    since: Factor | None

    @property
    def suite(self) -> SuiteVersion:
        return self.best.suite


@dataclass(frozen=True)
class Chain:
    """`stages` run from the oldest version. `records` each beat all that was published before."""

    stages: list[Stage]
    records: list[Indexed]
    growth: Factor | None

    @property
    def best(self) -> Indexed:
        return self.records[-1]


def chains() -> list[Chain]:
    """Every unbroken run of linked versions that has results, newest first."""
    links = {
        panel.new_id: (panel.old, fitted.splice)
        for panel in Panel.objects.in_force()
        if panel.status == "linked" and (fitted := panel.link.fitted)
    }
    continued = [old.pk for old, _ in links.values()]
    found = []
    for last in SuiteVersion.objects.released().exclude(pk__in=continued):
        suites: list[SuiteVersion] = [last]
        splices: list[Factor] = []
        while suites[0].pk in links:
            old, splice = links[suites[0].pk]
            suites.insert(0, old)
            splices.insert(0, splice)
        if chain := _chain(suites, splices):
            found.append(chain)
    return found


def _chain(suites: list[SuiteVersion], splices: list[Factor]) -> Chain | None:
    """`splices[n]` turns a ratio on `suites[n + 1]` into the unit of `suites[n]`."""
    leaders = {place: found for place, suite in enumerate(suites) if (found := _leaders(suite))}
    if not leaders:
        return None

    def indexed(place: int, result: Result) -> Indexed:
        assert result.published_at
        index = reduce(Factor.times, splices[:place], _measured(result))
        return Indexed(
            result.pk, result.model.hub_id, suites[place], result.published_at, result.ratio, index
        )

    # A commit is no progress on itself, so it counts on the first version that it led.
    first_led: dict[int, Indexed] = {}
    for place, found in leaders.items():
        for result in found:
            first_led.setdefault(result.model_id, indexed(place, result))
    # A young version's board may hold only weak models, which is no sign of decline. So gains are
    # measured up to the best result of all, not up to the last version.
    best = max(first_led.values(), key=lambda each: each.index.value)
    top = suites.index(best.suite)
    peak = next(result for result in leaders[top] if result.pk == best.result_id)

    def since(place: int) -> Factor | None:
        # Earlier splices are common to both results, and their uncertainty cancels.
        gain = _measured(peak).times(_measured(leaders[place][-1]).power(-1))
        return reduce(Factor.times, splices[place:top], gain) if place < top else None

    stages = [
        Stage(replace(indexed(place, found[-1]), exposure=exposure.of(found[-1])), since(place))
        for place, found in leaders.items()
    ]
    records: list[Indexed] = []
    for each in sorted(first_led.values(), key=lambda each: each.published_at):
        if not records or each.index.value > records[-1].index.value:
            records.append(each)
    first, end = stages[0], records[-1].published_at
    growth = first.since and growth_per_year(first.since, first.best.published_at, end)
    return Chain(stages, records, growth)


def _leaders(suite: SuiteVersion) -> list[Result]:
    """The results that took the lead on a version's board, in order."""
    board = visibility.ranked(suite).exclude(summary=None).order_by("published_at", "-ratio", "pk")
    best, leading = 0.0, []
    for result_id, ratio in board.values_list("pk", "ratio"):
        if ratio > best:
            best = ratio
            leading.append(result_id)
    return list(board.filter(pk__in=leading).select_related("model", "summary"))


def _measured(result: Result) -> Factor:
    figures = result.summary.figures
    return Factor.within(result.ratio, figures["low"], figures["high"])
