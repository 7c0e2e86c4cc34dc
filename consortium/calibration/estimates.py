"""A result on other suite versions' scales. Estimates are never stored, and never ranked."""

from collections import defaultdict
from dataclasses import dataclass, replace

from consortium.calibration import disclosure
from consortium.calibration.models import Panel
from consortium.results import visibility
from consortium.results.models import Result
from consortium.stats import linking
from consortium.suites.models import SuiteVersion


@dataclass(frozen=True)
class Placed:
    """An estimate on `suite`'s scale and the links that lead there, or why there is none.

    Where the commit was `measured` there too, that is its ratio: in a result, or on a link's panel.
    """

    suite: SuiteVersion
    path: list[Panel]
    estimate: linking.Estimate | None
    obstacle: str
    measured: float | None = None
    measured_in: str | None = None


def on_other_versions(result: Result) -> list[Placed]:
    """One entry for each version before or after the result's, newest first.

    The caller must have checked that the viewer may see the result.
    """
    panels = {panel.new_id: panel for panel in Panel.objects.newest().with_versions()}
    panels |= {panel.new_id: panel for panel in Panel.objects.in_force()}
    neighbours: dict[int, list[tuple[SuiteVersion, Panel]]] = defaultdict(list)
    for panel in panels.values():
        neighbours[panel.old_id].append((panel.new, panel))
        neighbours[panel.new_id].append((panel.old, panel))

    # Each version follows one other, so they form a tree, with one path between any two.
    placed: list[Placed] = []
    frontier: list[tuple[int, list[Panel]]] = [(result.suite_id, [])]
    while frontier:
        here, path = frontier.pop()
        for suite, panel in neighbours[here]:
            if panel not in path:
                estimated = _place(result, suite, [*path, panel])
                placed.append(_with_measure(result, estimated))
                frontier.append((suite.pk, [*path, panel]))
    return sorted(placed, key=lambda each: (each.suite.released_at, each.suite.pk), reverse=True)


def _place(result: Result, suite: SuiteVersion, path: list[Panel]) -> Placed:
    here, bridges = result.suite_id, []
    for panel in path:
        between = f"between {panel.old} and {panel.new}"
        if panel.status == "running":
            return Placed(suite, path, None, f"The panel {between} is still running.")
        if panel.status == "refused":
            return Placed(suite, path, None, f"There is no link {between}. {panel.link.refusal}")
        if (fitted := panel.link.fitted) is None:
            lost = f"This release cannot repeat the fit of the link {between}, so it needs a refit."
            return Placed(suite, path, None, lost)
        if here == panel.old_id:
            here, bridge = panel.new_id, fitted.forward
        else:
            here, bridge = panel.old_id, fitted.backward
        bridges.append(bridge)
    return Placed(suite, path, linking.estimate(result.scores, bridges), "")


def _with_measure(result: Result, placed: Placed) -> Placed:
    if there := visibility.ranked(placed.suite).filter(model=result.model).first():
        return replace(placed, measured=there.ratio, measured_in=there.pk)
    panel, commit = placed.path[-1], (result.model.hub_id, result.model.revision)
    for row in disclosure.members(panel.link) if panel.status != "running" else ():
        if (row.model, row.revision) == commit:
            ratio = row.old_ratio if panel.old == placed.suite else row.new_ratio
            return replace(placed, measured=ratio)
    return placed
