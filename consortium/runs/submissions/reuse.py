"""Which runs a submission needs, and which of them its organisation knows to exist.

An organisation knows of its own work and of public work. It is told of no other, so that what it
is quoted and charged says nothing of a rival's plans.
"""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Q

from consortium.members.models import Organisation
from consortium.runs.models import HubModel, Run
from consortium.spec import peak
from consortium.spec.protocol import Protocol
from consortium.suites.models import SuiteVersion, Task


class Slot(NamedTuple):
    """What a submission needs one run for."""

    task: Task
    protocol: Protocol
    seed: int

    @property
    def key(self) -> tuple[int, str, int]:
        return self.task.pk, self.protocol.digest(), self.seed


def slots(suite: SuiteVersion, rates: Iterable[float]) -> list[Slot]:
    tasks, protocols = suite.ordered_tasks(), [peak.at_rate(suite.protocol.spec, r) for r in rates]
    return [Slot(task, each, seed) for each in protocols for task in tasks for seed in each.seeds]


def known_runs(
    organisation: Organisation, model: HubModel, slots: Iterable[Slot], *, held: bool
) -> list[Run | None]:
    """For each slot, a known run that can fill it. A finished one goes first, and then its own.

    Held and open work share only what is finished. Otherwise each could watch the other wait.
    """
    own = Q(submissions__organisation=organisation)
    public = Q(secret_to=None) & (Q(kept=True) | Q(gradings__results__published_at__isnull=False))
    under_way = Q(state__in=Run.UNFINISHED, secret_to=organisation if held else None)
    runs = model.runs.filter(mode=Run.Mode.TRAIN, original=None, discarded_at=None)
    found: dict[tuple[int, str, int], Run] = {}
    for state in (Q(state=Run.State.DONE), under_way):
        for whose in (own, public):
            for run in runs.filter(state, whose).select_related("protocol").order_by("pk"):
                found.setdefault((run.task_id, run.protocol.digest, run.seed), run)
    return [found.get(slot.key) for slot in slots]
