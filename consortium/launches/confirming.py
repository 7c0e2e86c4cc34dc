"""What becomes of a self-run result: an ordinary one confirms or contradicts it, or it lapses."""

import math

from django.db.models import Exists, Max, OuterRef, Q, QuerySet
from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.launches import same_files
from consortium.launches.models import SelfRun
from consortium.members import audit_log, mail, retries
from consortium.results import visibility
from consortium.results.models import Result
from consortium.runs.hub import lookup
from consortium.runs.models import HubModel
from consortium.spec.grading import Grades
from consortium.spec.hub.model_files import weights_fingerprint
from consortium.spec.job import PinnedModel
from consortium.stats import ratios

State = SelfRun.State
# Training on another machine gives another adapter, so the two can differ as two samples do.
MOST_ERRORS = 3


def advance() -> None:
    news = visibility.published().filter(
        suite=OuterRef("suite"), published_at__gt=OuterRef("compared_until")
    )
    retries.each("Checking a self-run result", _unsettled().filter(Exists(news)), _look_for_it)
    overdue = _unsettled().filter(state=State.UNVERIFIED, lapses_at__lte=timezone.now())
    finding = "No ordinary run of the same model came in the time that the bylaws allow."
    retries.each_act(
        "Ending a self-run result", overdue, lambda each: conclude(each, State.LAPSED, finding)
    )


def _unsettled() -> QuerySet[SelfRun]:
    """A verdict lasts no longer than the result that gave it."""
    outdated = Q(result__correction__isnull=False) & ~Q(state=State.STRUCK)
    return SelfRun.objects.filter(Q(state__in=SelfRun.OPEN) | outdated).exclude(published_at=None)


def _look_for_it(self_run: SelfRun) -> None:
    claimed = self_run.model
    news = visibility.published().filter(
        suite=self_run.suite, published_at__gt=self_run.compared_until
    )
    until = news.aggregate(last=Max("published_at"))["last"]
    same_commit = Q(model__hub_id__iexact=claimed.id, model__revision=claimed.revision)
    alike = same_commit | Q(model__weights=weights_fingerprint(claimed.files))
    for result in news.filter(alike, unranked_at=None).order_by("published_at"):
        if _came_later(result, self_run) and _has_the_files(result.model, claimed):
            verdict = _compare(self_run, result)
            with global_lock():
                if _unsettled().filter(pk=self_run.pk).exists():
                    conclude(self_run, *verdict, result)
            return
    SelfRun.objects.filter(pk=self_run.pk).update(compared_until=until)


def _came_later(result: Result, self_run: SelfRun) -> bool:
    """The evidence could be a copy of any earlier bundle. Its own submitter's is no matter."""
    then = self_run.created_at
    earlier = Result.objects.filter(
        suite=result.suite_id, gradings__run__in=result.runs(), created_at__lt=then
    )
    own_and_secret = Q(organisation=self_run.organisation_id) & ~Q(published_at__lt=then)
    return not earlier.exclude(own_and_secret).exists()


@lookup.one_deadline()
def _has_the_files(model: HubModel, claimed: PinnedModel) -> bool:
    """All of them: the same weights score otherwise under another tokenizer or configuration."""
    if model.revision == claimed.revision:
        return True
    try:
        return not any(same_files.differences(claimed.files, model))
    except (lookup.Missing, lookup.Gated):
        return False


def _compare(self_run: SelfRun, result: Result) -> tuple[State, str]:
    """Each task by itself, and then the ratio, in which small gains on many tasks add up."""
    claimed, floor = self_run.scores, self_run.suite.floor
    found = {task: result.scores[task] for task in claimed}
    grades = {g.run.task.name: Grades.decode(g.marks) for g in result.base_gradings()}
    relative_errors = []
    for task in claimed:
        middle = (claimed[task] + found[task]) / 2
        error = grades[task].standard_error(at=middle)
        if abs(claimed[task] - found[task]) > MOST_ERRORS * error:
            said = f"On {task} it claims {claimed[task]:.4f}, and ours gave {found[task]:.4f}."
            return State.CONTRADICTED, f"Our workers have run the same model. {said}"
        relative_errors.append(error / max(middle, floor))
    quotient = ratios.ratio(claimed, found, floor)
    agree = abs(math.log(quotient)) <= MOST_ERRORS * math.hypot(*relative_errors) / len(claimed)
    said = (
        f"It claims a ratio of {self_run.ratio:.4f}, and ours gave {self_run.ratio / quotient:.4f}."
    )
    state = State.CONFIRMED if agree else State.CONTRADICTED
    return state, f"Our workers have run the same model. {said}"


def conclude(self_run: SelfRun, state: State, finding: str, result: Result | None = None) -> None:
    """The caller holds the lock."""
    SelfRun.objects.filter(pk=self_run.pk).update(state=state, finding=finding, result=result)
    audit_log.record(None, "self_run.concluded", str(self_run), state=state)
    subject = f"{self_run.name} is now marked “{state.label}”"
    mail.notify([self_run.organisation], subject, finding, self_run.get_absolute_url())
