"""Who sees which results. Whatever is public starts from `published` or `ranked`."""

from datetime import datetime

from django.db.models import Q, QuerySet

from consortium.members import roles
from consortium.members.models import Delegate
from consortium.results.models import Result
from consortium.suites.models import SuiteVersion


def published() -> QuerySet[Result]:
    return Result.objects.exclude(published_at=None)


def ranked(suite: SuiteVersion, as_of: datetime | None = None) -> QuerySet[Result]:
    """The results on a version's board, now or at an earlier moment: one for each model commit."""
    if as_of is None:
        return published().filter(suite=suite, unranked_at=None)
    return Result.objects.filter(suite=suite, published_at__lte=as_of).exclude(
        unranked_at__lte=as_of
    )


def visible_to(viewer: roles.Viewer) -> QuerySet[Result]:
    if roles.is_member(viewer):
        return Result.objects.all()
    if isinstance(viewer, Delegate):
        own = Q(organisation=viewer.organisation)
        return Result.objects.filter(own | Q(published_at__isnull=False))
    return published()
