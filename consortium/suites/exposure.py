"""Which organisations' results rest on sealed items that their own bloc has seen.

Whoever has seen a task's test rows has seen them in every other sealed task that tests them.
"""

from collections import defaultdict

from django.db.models import Q, QuerySet

from consortium.members.models import Organisation
from consortium.suites.models import SealedAccess, Task

# Task names, by the organisation's slug.
Exposures = dict[str, tuple[str, ...]]


def by_version() -> dict[int, Exposures]:
    """For each suite version in which anybody has seen anything. One query while nobody has."""
    seen: dict[int, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    direct, through_rows = (
        SealedAccess.objects.filter(**{f"{task}__suites__isnull": False}).values_list(
            f"{task}__suites", "organisation", "organisation__affiliate_of", f"{task}__name"
        )
        for task in ("task", "task__borrowings__sealed")
    )
    for suite, organisation, head, task in direct.union(through_rows):
        seen[suite][head or organisation].add(task)
    return {suite: _of_blocs(by_bloc) for suite, by_bloc in seen.items()}


def seen_by(task: Task) -> QuerySet[Organisation]:
    accesses = SealedAccess.objects.filter(Q(task=task) | Q(task__borrowings__sealed=task))
    return Organisation.objects.filter(pk__in=accesses.values("organisation")).order_by("name")


def _of_blocs(seen: dict[int, set[str]]) -> Exposures:
    members = Organisation.objects.filter(Q(pk__in=seen) | Q(affiliate_of__in=seen))
    return {each.slug: tuple(sorted(seen.get(each.bloc, ()))) for each in members.order_by("slug")}
