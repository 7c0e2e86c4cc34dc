"""What becomes of a self-run result: an ordinary one confirms or contradicts it, or it lapses."""

import math

from django.db.models import Exists, Max, OuterRef, Q
from django.utils import timezone

from consortium.launches.models import SelfRun
from consortium.members import audit, mail, setbacks
from consortium.results import visibility
from consortium.results.models import Result
from consortium.spec.grading import Grades
from consortium.spec.job import PinnedModel
from consortium.stats import ratios

State = SelfRun.State
# Training on another machine gives another adapter, so the two can differ as two samples do.
MOST_ERRORS = 3


def advance() -> None:
    unsettled = SelfRun.objects.filter(state__in=SelfRun.OPEN).exclude(published_at=None)
    news = visibility.published().filter(
        suite=OuterRef("suite"), published_at__gt=OuterRef("compared_until")
    )
    setbacks.each(
        "Checking a self-run result", unsettled.filter(Exists(news)), _look_for_its_weights
    )
    overdue = unsettled.filter(state=State.UNVERIFIED, lapses_at__lte=timezone.now())
    finding = "No ordinary run of the same weights came in the time that the bylaws allow."
    setbacks.each_act(
        "Ending a self-run result", overdue, lambda each: conclude(each, State.LAPSED, finding)
    )


def _look_for_its_weights(self_run: SelfRun) -> None:
    claimed, weights = self_run.model, _weights(self_run.model)
    news = visibility.published().filter(
        suite=self_run.suite, published_at__gt=self_run.compared_until
    )
    until = news.aggregate(last=Max("published_at"))["last"]
    same_commit = Q(model__hub_id__iexact=claimed.id, model__revision=claimed.revision)
    alike = same_commit | Q(model__files__icontains=min(weights, default="no hash"))
    for result in news.filter(alike, unranked_at=None).order_by("published_at"):
        if result.model.revision == claimed.revision or _weights(result.model.spec) == weights:
            verdict = _compare(self_run, result)
            with audit.one_act_at_a_time():
                if SelfRun.objects.filter(pk=self_run.pk, state__in=SelfRun.OPEN).exists():
                    conclude(self_run, *verdict, result)
            return
    SelfRun.objects.filter(pk=self_run.pk).update(compared_until=until)


def _weights(model: PinnedModel) -> set[str]:
    return {f.sha256 for f in model.files if f.sha256 and f.path.endswith(".safetensors")}


def _compare(self_run: SelfRun, result: Result) -> tuple[State, str]:
    """Each task by itself, and then the ratio, in which small gains on many tasks add up."""
    claimed, floor = self_run.scores, self_run.suite.floor
    found = {task: result.scores[task] for task in claimed}
    grades = {g.run.task.name: Grades.from_spelt(g.marks) for g in result.base_gradings()}
    relative_errors = []
    for task in claimed:
        middle = (claimed[task] + found[task]) / 2
        error = grades[task].standard_error(at=middle)
        if abs(claimed[task] - found[task]) > MOST_ERRORS * error:
            said = f"On {task} it claims {claimed[task]:.4f}, and ours gave {found[task]:.4f}."
            return State.CONTRADICTED, f"Our workers have run the same weights. {said}"
        relative_errors.append(error / max(middle, floor))
    quotient = ratios.ratio(claimed, found, floor)
    agree = abs(math.log(quotient)) <= MOST_ERRORS * math.hypot(*relative_errors) / len(claimed)
    said = (
        f"It claims a ratio of {self_run.ratio:.4f}, and ours gave {self_run.ratio / quotient:.4f}."
    )
    state = State.CONFIRMED if agree else State.CONTRADICTED
    return state, f"Our workers have run the same weights. {said}"


def conclude(self_run: SelfRun, state: State, finding: str, result: Result | None = None) -> None:
    """The caller holds the lock."""
    SelfRun.objects.filter(pk=self_run.pk).update(state=state, finding=finding, result=result)
    audit.record(None, "self_run.concluded", str(self_run), state=state)
    subject = f"{self_run.name} is now marked “{state.label}”"
    mail.notify([self_run.organisation], subject, finding, self_run.get_absolute_url())
