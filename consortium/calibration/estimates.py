"""A result on other suite versions' scales. Estimates are never stored, and never ranked."""

from collections import defaultdict
from dataclasses import dataclass

from consortium.calibration.data import fit
from consortium.calibration.models import Panel
from consortium.results.models import Result
from consortium.stats import linking
from consortium.suites.models import SuiteVersion


@dataclass(frozen=True)
class Placed:
    """An estimate on `suite`'s scale and the links that lead there, or why there is none."""

    suite: SuiteVersion
    path: list[Panel]
    estimate: linking.Estimate | None
    obstacle: str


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
                placed.append(_place(result, suite, [*path, panel]))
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
        fitted = fit(panel.link.data)
        if here == panel.old_id:
            here, bridge = panel.new_id, fitted.forward
        else:
            here, bridge = panel.old_id, fitted.backward
        bridges.append(bridge)
    return Placed(suite, path, linking.estimate(result.scores, bridges), "")
