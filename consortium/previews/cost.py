"""What a preview cost, against an official run of the same model."""

from consortium.previews.models import Preview
from consortium.runs.models import Attempt, Run
from consortium.runs.scheduler import speeds


def share_of_work(preview: Preview) -> float:
    """Passes over items, as a share of an official run's."""
    runs = [row.run for row in preview.estimates.select_related("run")]
    official = [full for run in runs for full in _official_runs(run)]
    return sum(map(speeds.work, runs)) / sum(map(speeds.work, official))


def device_seconds(preview: Preview) -> tuple[float | None, float | None]:
    """How long it occupied devices, and how long an official run should take on them."""
    done = Attempt.objects.filter(run__estimates__preview=preview, outcome=Attempt.Outcome.DONE)
    known, spent = speeds.Speeds(), 0.0
    expected: list[float | None] = []
    for attempt in done.select_related("run", "device"):
        assert attempt.ended_at
        spent += (attempt.ended_at - attempt.started_at).total_seconds()
        expected += [known.seconds(run, attempt.device) for run in _official_runs(attempt.run)]
    return spent or None, sum(filter(None, expected)) if expected and all(expected) else None


def _official_runs(run: Run) -> list[Run]:
    """Unsaved, to be weighed only."""
    return [
        Run(model=run.model, task=run.task, protocol=run.protocol, seed=seed)
        for seed in run.protocol.spec.seeds
    ]
