"""What a reader should know of a result's submitter: whose model it is, and what it kept back."""

from django.db.models import Exists, OuterRef

from consortium.results import visibility
from consortium.results.models import Result
from consortium.runs import namespaces
from consortium.runs.models import Submission


def submitter_owns_model(result: Result) -> bool:
    return namespaces.owns(result.organisation, result.model.hub_id)


def held_back(result: Result) -> int:
    """How many held results its submitter had seen when this was published, and has not published.

    Later ones are left out: they cannot have guided the choice, and would betray a coming launch.
    """
    if result.organisation is None:
        return 0
    # The same runs may have been published through another submission.
    shown = visibility.published().filter(
        suite=OuterRef("suite"), gradings__run__submissions=OuterRef("pk")
    )
    seen = Submission.objects.filter(
        ~Exists(shown),
        organisation=result.organisation,
        hold__isnull=False,
        results__created_at__lte=result.published_at or result.created_at,
    )
    return seen.exclude(pk=result.submission_id).distinct().count()
