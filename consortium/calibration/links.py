"""From a release to a frozen link, and from a link that no longer holds to its next revision."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_

from django.db.models import Exists, F, OuterRef, Q

from consortium.calibration import panels
from consortium.calibration.data import Dropped, LinkData, PanelScores, Side, fit
from consortium.calibration.models import Link, Panel
from consortium.core.lock import global_lock
from consortium.members import audit_log, bylaws, retries
from consortium.results import visibility
from consortium.results.models import Result
from consortium.results.scores import task_scores
from consortium.runs.models import Grading, HubModel, Run
from consortium.stats import linking
from consortium.suites.models import SuiteVersion

NAMING = "Naming a panel"


def advance() -> None:
    """The tick's step. Harmless to repeat."""
    released = SuiteVersion.objects.released()
    unlinked = released.filter(previous__released_at__isnull=False, panels=None)
    retries.each_act(
        NAMING, unlinked, lambda suite: panels.name(suite, "The version was released.")
    )
    _revise()
    retries.each("Freezing a link", Panel.objects.filter(link=None).with_versions(), _conclude)


def _revise() -> None:
    grounds = _grounds_to_revise()
    outdated = reduce(or_, grounds.values())
    ended = Panel.objects.newest().exclude(link=None).with_versions()

    def revise(panel: Panel) -> None:
        true = (reason for reason, holds in grounds.items() if ended.filter(holds).contains(panel))
        panels.name(panel.new, " ".join(true))

    retries.each_act(NAMING, ended.filter(outdated), revise)
    refused = ended.exclude(outdated).exclude(link__refusal="")

    def try_again(panel: Panel) -> None:
        if reason := _grounds_to_try_again(panel):
            with global_lock():
                if refused.contains(panel):
                    panels.name(panel.new, reason)

    retries.each("Trying a link again", refused, try_again)


def _grounds_to_revise() -> dict[str, Q]:
    """What changes a link's data or its models, under the reason that the public is given.

    A repeat never stood on the board, and a correction or a peak takes its result's place there.
    """
    gradings = Grading.objects.filter(links__panel=OuterRef("pk"))
    successors = visibility.published().filter(
        suite=OuterRef("suite"), model=OuterRef("model"), unranked_at=None
    )
    taken_off = Result.objects.filter(
        Q(suite=OuterRef("old")) | Q(suite=OuterRef("new")),
        ~Exists(successors),
        model__panels=OuterRef("pk"),
        unranked_at__gt=OuterRef("named_at"),
    ).exclude(unranked_at=F("published_at"))
    found = {
        "A panel model's run is no longer trusted.": gradings.exclude(run__discarded_at=None),
        "A panel model's run was graded again.": gradings.exclude(run__grading=F("pk")),
        "A panel model was taken off the board.": taken_off,
    }
    return {reason: Q(Exists(rows)) for reason, rows in found.items()}


def _grounds_to_try_again(panel: Panel) -> str | None:
    """Never a mere redraw: drawing panels until one passes would make the check worthless."""
    link, rules = panel.link, bylaws.current()
    if rules.min_panel_size < link.min_panel_size or rules.max_link_error > link.max_error:
        return "The bylaws on links were eased."
    needed = max(len(link.data.panel) + 1, panels.least_size())
    if needed <= rules.panel_size and len(panels.choose(panel.old, panel.new)) >= needed:
        return "A larger panel became possible."
    return None


def _has_ended(panel: Panel) -> bool:
    failed = panel.runs.filter(state=Run.State.FAILED, discarded_at=None).values("model")
    needed = panel.runs.exclude(model__in=failed)
    # A vendor who cancels a submission may take a shared run with it.
    if needed.filter(Q(state=Run.State.CANCELLED) | Q(discarded_at__isnull=False)).exists():
        panels.queue_runs(panel)
        return False
    awaited = needed.exclude(state=Run.State.DONE)
    return not awaited.exists() and all(
        hasattr(each, "reference") for each in (panel.old, panel.new)
    )


def _conclude(panel: Panel) -> None:
    """The fit is made between two acts. A run that is distrusted meanwhile brings a revision."""
    with global_lock():
        if not _has_ended(panel):
            return
        runs = list(panel.runs.select_related("model", "task", "grading"))
        data, rules = _gather(panel, runs), bylaws.current()
    link = Link(
        panel=panel,
        record=data.to_json(),
        method=linking.METHOD,
        min_panel_size=rules.min_panel_size,
        max_error=rules.max_link_error,
    )
    try:
        # A panel that was too small from the start was never run.
        linking.check_size(len(data.panel) if runs else panel.members.count(), link.min_panel_size)
        fitted = fit(data, link.method)
        link.backward_error, link.forward_error = fitted.backward.error, fitted.forward.error
        assert link.error is not None
        linking.check_error(link.error, link.max_error)
    except linking.NoLink as refusal:
        link.refusal = str(refusal)
    with global_lock():
        if not Link.objects.filter(panel=panel).exists():
            link.save()
            link.gradings.set(run.grading for run in runs if run.grading)
            act = "link.refused" if link.refusal else "link.frozen"
            audit_log.record(None, act, str(panel), data=data.digest(), method=link.method)


def _gather(panel: Panel, runs: list[Run]) -> LinkData:
    by_model: dict[HubModel, list[Run]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.model.hub_id, run.model.revision, run.pk)):
        by_model[run.model].append(run)
    finished, dropped = [], []
    for model, own in by_model.items():
        identity = {"model": model.hub_id, "revision": model.revision}
        if failed := next((run for run in own if run.state == Run.State.FAILED), None):
            dropped.append(Dropped(**identity, task=failed.task.name))
        else:
            old, new = (_scores(own, suite) for suite in (panel.old, panel.new))
            finished.append(PanelScores(**identity, old=old, new=new))
    return LinkData(
        old=Side(reference=panel.old.reference.scores, floor=panel.old.floor),
        new=Side(reference=panel.new.reference.scores, floor=panel.new.floor),
        shared=shared_tasks(panel.old, panel.new),
        panel=finished,
        dropped=dropped,
    )


def _scores(runs: Iterable[Run], suite: SuiteVersion) -> dict[str, float]:
    tasks = suite.ordered_tasks()
    own = (run for run in runs if run.protocol_id == suite.protocol_id and run.task in tasks)
    return task_scores(run.grading for run in own if run.grading)


def shared_tasks(old: SuiteVersion, new: SuiteVersion) -> list[str]:
    """A task counts as shared only with the same items, definition and protocol."""
    if old.protocol_id != new.protocol_id:
        return []
    return sorted(task.name for task in set(old.ordered_tasks()) & set(new.ordered_tasks()))
