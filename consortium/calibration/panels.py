"""Naming a panel and queueing its runs."""

from collections.abc import Collection

from consortium.calibration.models import Panel
from consortium.core.lock import global_lock
from consortium.members import audit_log, bylaws, roles
from consortium.members.models import Delegate
from consortium.results import visibility
from consortium.runs.models import Purpose, Run
from consortium.runs.submissions import completion, planning
from consortium.spec.errors import Conflict, Refusal
from consortium.stats import linking
from consortium.suites.models import SuiteVersion

LONGEST_REASON = 1000


def choose(old: SuiteVersion, new: SuiteVersion) -> list[int]:
    """The ids of models spread over the old version's public board.

    Models that only the new version ranks stretch the panel to where estimates are wanted, so they
    get a third of the places, and any that the old board cannot fill. At a release there are none.
    """
    size = bylaws.current().panel_size
    failed = Run.objects.filter(panels__new=new, state=Run.State.FAILED)
    unfit = set(failed.values_list("model", flat=True))
    on_old = _ratios(old, unfit)
    on_new = _ratios(new, unfit | set(on_old))
    newcomers = _spread(on_new, max(size // 3, size - len(on_old)))
    return _spread(on_old, size - len(newcomers)) + newcomers


def _ratios(suite: SuiteVersion, but: Collection[int]) -> dict[int, float]:
    results = visibility.ranked(suite).filter(model__unavailable_since=None).order_by("model")
    return {
        model: ratio for model, ratio in results.values_list("model", "ratio") if model not in but
    }


def _spread(ratios: dict[int, float], count: int) -> list[int]:
    models = list(ratios)
    return [models[place] for place in linking.spread_over_range(list(ratios.values()), count)]


@global_lock()
def name(suite: SuiteVersion, reason: str, by: Delegate | None = None) -> Panel:
    """The next revision of the panel between a version and the one before it."""
    assert suite.previous
    panel = Panel.objects.create(
        old=suite.previous, new=suite, revision=suite.panels.count() + 1, reason=reason
    )
    panel.members.set(choose(panel.old, panel.new))
    if panel.members.count() >= least_size():
        queue_runs(panel)
    models = [f"{model.hub_id}@{model.revision}" for model in panel.members.order_by("hub_id")]
    audit_log.record(by, "panel.named", str(panel), reason=reason, models=models)
    return panel


def queue_runs(panel: Panel) -> None:
    """Whatever has been run before is reused."""
    panel.runs.set(
        run
        for model in panel.members.all()
        for suite in (panel.old, panel.new)
        for run in planning.ensure_suite_runs(model, suite, Purpose.PANEL)
    )


def least_size() -> int:
    return max(bylaws.current().min_panel_size, linking.SMALLEST_PANEL)


@global_lock()
def refit(chair: Delegate, suite: SuiteVersion, reason: str) -> Panel:
    """The chair asks for a new revision, as when the best models have outgrown the panel."""
    roles.require_chair(chair)
    reason = " ".join(reason.split())
    if not 0 < len(reason) <= LONGEST_REASON or not reason.isprintable():
        raise Refusal(f"Give the reason for the refit, in at most {LONGEST_REASON:,} characters.")
    if not suite.panels.exists():
        raise Conflict(f"{suite} has no link to an earlier version, so there is none to refit.")
    if suite.panels.filter(link=None).exists():
        raise Conflict(f"A panel for {suite} is still running. Ask again when it has ended.")
    completion.requeue(Run.objects.filter(panels__new=suite, fault=Run.Fault.INFRASTRUCTURE))
    return name(suite, reason, chair)
