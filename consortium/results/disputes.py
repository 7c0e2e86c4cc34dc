"""A run that an audit has not borne out, and which workers stand on either side of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import permutations

from consortium.results import audits
from consortium.results.models import Audit
from consortium.runs.models import Run
from consortium.runs.scheduler import routing
from consortium.runs.submissions import planning

Worker = int | None  # Earlier releases did not note whose run had failed.


@dataclass(frozen=True)
class Dispute:
    """A run and all its audits of one kind. A good test says nothing of training, nor the reverse.

    The side with more workers prevails. Those against the run count only where they agree.
    """

    run: Run
    mode: Run.Mode
    audits: list[Audit]

    @property
    def adverse(self) -> list[Audit]:
        return [each for each in self.audits if each.concluded_at and not each.passed]

    @property
    def supporters(self) -> set[Worker]:
        """Passing later makes up for an audit that a worker failed to do, never for a mismatch."""
        mismatches = (each for each in self.audits if each.outcome == Audit.Outcome.DIFFERENT)
        passes = _workers(each for each in self.audits if each.passed) - _workers(mismatches)
        return {self.run.worker_id, *passes}

    @property
    def opponents(self) -> set[Worker]:
        return _workers(self.adverse) - self.supporters

    @property
    def run_stands(self) -> bool:
        return len(self.supporters) > self._opposition

    @property
    def run_is_disproved(self) -> bool:
        return len(self.supporters) < self._opposition

    @property
    def pending(self) -> list[Audit]:
        return [each for each in self.audits if not each.concluded_at]

    def has_a_third_worker(self) -> bool:
        """Whether one that has had no part in it is there to repeat the run."""
        barred = planning.independent_of(self.run, self.parties)
        needs = routing.Requirements.of(self.run)._replace(
            not_by=(*self.run.not_by, *barred["not_by"]), not_by_blocs=tuple(barred["not_by_blocs"])
        )
        return bool(needs.fitting(routing.known_devices()))

    @property
    def parties(self) -> list[int]:
        return sorted(filter(None, self.supporters | self.opponents))

    @property
    def _opposition(self) -> int:
        pairs = (
            {later.run.worker_id, earlier.run.worker_id}
            for earlier, later in permutations(self.adverse, 2)
            if later.agrees_with_id == earlier.pk
        )
        return max(len(set().union(*pairs)), 1)


def over(runs: Iterable[Run]) -> list[Dispute]:
    """Those that have been settled too."""
    found: dict[tuple[Run, Run.Mode], list[Audit]] = defaultdict(list)
    for each in audits.of_runs(runs):
        assert each.run.original
        found[each.run.original, Run.Mode(each.run.mode)].append(each)
    disputes = (Dispute(run, mode, its) for (run, mode), its in found.items())
    return [dispute for dispute in disputes if dispute.adverse]


def _workers(some: Iterable[Audit]) -> set[Worker]:
    return {each.run.worker_id for each in some}
