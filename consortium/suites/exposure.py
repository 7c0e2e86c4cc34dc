"""Which organisations' results rest on sealed items that their own bloc has seen."""

from collections import defaultdict

from django.db.models import Q

from consortium.members.models import Organisation
from consortium.suites.models import Sighting

# Task names, by the organisation's slug.
Exposures = dict[str, tuple[str, ...]]


def by_version() -> dict[int, Exposures]:
    """For each suite version in which anybody has seen anything. One query while nobody has."""
    seen: dict[int, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    rows = Sighting.objects.filter(task__suites__isnull=False).values_list(
        "task__suites", "organisation", "organisation__affiliate_of", "task__name"
    )
    for suite, organisation, head, task in rows:
        seen[suite][head or organisation].add(task)
    return {suite: _of_blocs(by_bloc) for suite, by_bloc in seen.items()}


def _of_blocs(seen: dict[int, set[str]]) -> Exposures:
    members = Organisation.objects.filter(Q(pk__in=seen) | Q(affiliate_of__in=seen))
    return {each.slug: tuple(sorted(seen.get(each.bloc, ()))) for each in members.order_by("slug")}
