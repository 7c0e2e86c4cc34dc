"""What must hold once the queue has emptied, whatever happened on the way."""

from collections import Counter
from typing import Any

import psutil
from django.db.models import Count, Q

from benchmarks.faults.world import QUOTA, World
from consortium.runs import evidence, submissions
from consortium.runs.models import Attempt, Purpose, Run, Submission


def verdict(world: World) -> tuple[dict[str, Any], dict[str, Any]]:
    """What happened, and what went wrong."""
    done = Run.objects.filter(state=Run.State.DONE)
    undisturbed = {run.task_id: _outcome(run) for run in done.filter(purpose=Purpose.REFERENCE)}
    disturbed = done.filter(purpose=Purpose.SUBMISSION)
    counted = done.annotate(
        reports=Count("attempts", filter=Q(attempts__outcome="done"), distinct=True),
        grades=Count("gradings", distinct=True),
    )
    finished = Submission.objects.annotate(drawn=Count("results")).filter(state="finished", drawn=1)
    spent = QUOTA - submissions.quota_left(world.vendor.organisation)
    counts = {
        "submissions": len(world.submitted),
        "runs": disturbed.count(),
        "runs_with_an_adapter": disturbed.exclude(adapter="").count(),
        "attempts": Counter(Attempt.objects.values_list("outcome", flat=True)),
        "resumed": Attempt.objects.filter(log__contains="Resuming from a checkpoint").count(),
        "retried_at_the_cap": world.retries,
    }
    problems = {
        "lost": sorted(set(world.submitted) - {str(each.pk) for each in finished}),
        "counted_twice": [run.pk for run in counted.exclude(reports=1, grades=1)],
        "changed": [run.pk for run in disturbed if _outcome(run) != undisturbed[run.task_id]],
        "orphans": world.orphans + _left_behind(world),
        "extra_quota_spent": spent - len(world.submitted),
    }
    return counts, problems


def _outcome(run: Run) -> tuple[object, ...]:
    report = evidence.report_of(run)
    return run.grading.score, report.direct, report.trained, report.curve, report.adapter


def _left_behind(world: World) -> list[int]:
    """Processes that still name a worker's folder after the workers have stopped."""
    for worker in world.workers.values():
        worker.stop()
    return [
        process.pid
        for process in psutil.process_iter(["cmdline"])
        if str(world.site.folder) in " ".join(process.info["cmdline"] or ())
    ]
