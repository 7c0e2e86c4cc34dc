"""What a result's submitter has kept back, and what others have declared of its weights."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q
from pydantic import BaseModel

from consortium.members import roles
from consortium.results import visibility
from consortium.results.models import Result
from consortium.runs.models import Submission
from consortium.runs.submissions import terms


class Declaration(BaseModel):
    """Training on a suite's data, as declared with another submission of the same weights."""

    organisation: str
    suite: str
    text: str


def held_back(result: Result) -> int:
    """How many results its submitter's bloc had seen when this was published, and has kept back.

    Those are the held, the withdrawn and the postponed. Later ones are left out: they cannot have
    guided the choice, and would betray a coming launch.
    """
    # The same runs may have been published through another submission.
    shown = visibility.published().filter(
        suite=OuterRef("suite"), gradings__run__submissions=OuterRef("pk")
    )
    in_force = visibility.in_force().filter(submission=OuterRef("pk"))
    kept = Q(hold__isnull=False) | ~Exists(in_force) | Q(publish_after__gt=_moment(result))
    seen = Submission.objects.filter(
        _of_its_bloc(result), kept, ~Exists(shown), results__created_at__lte=_moment(result)
    )
    # The same files under several names are one model, and this one's are not kept back.
    pinned = seen.select_related("model")
    models = {(each.suite_id, each.model.fetched) for each in pinned if each.model}
    return len(models - {(result.suite_id, result.model.fetched)})


def other_declarations(result: Result) -> list[Declaration]:
    """Those that are public, and those that its submitter's bloc had made before it."""
    public = Exists(visibility.published().filter(submission=OuterRef("pk")))
    known = public | (_of_its_bloc(result) & Q(created_at__lte=_moment(result)))
    same = Submission.objects.filter(known, model__weights=result.model.weights)
    rows = same.exclude(trained_on_suite="").order_by("created_at")
    found: dict[tuple[str, str], Declaration] = {}
    for by, suite, text in rows.values_list(
        "organisation__name", "suite__slug", "trained_on_suite"
    ):
        if not terms.says(result.submission.trained_on_suite, text):
            found.setdefault((by, text), Declaration(organisation=by, suite=suite, text=text))
    return list(found.values())


def _of_its_bloc(result: Result) -> Q:
    submitter = result.organisation
    return roles.in_bloc("organisation", submitter) if submitter else Q(pk__in=[])


def _moment(result: Result) -> datetime:
    return result.published_at or result.created_at
