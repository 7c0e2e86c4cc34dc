"""A run's report: graded here on the server, stored whole, and read back."""

from django.db import transaction
from django.utils import timezone

from consortium import blobs
from consortium.runs.models import Grading, Run, Worker
from consortium.spec import grading
from consortium.spec.items import Item
from consortium.spec.report import Report
from consortium.suites import store


def tested_items(run: Run) -> list[Item]:
    test = store.items(run.task, "test")
    return test if run.subset is None else [test[index] for index in run.subset]


def report_of(run: Run) -> Report:
    return Report.model_validate_json(blobs.read(run.report))


def grade(run: Run, report: Report) -> Grading:
    """The report's grading under today's grader."""
    scoring, items = run.task.spec.definition.scoring, tested_items(run)
    direct = grading.grade(scoring, items, report.direct)
    trained = direct if report.trained is None else grading.grade(scoring, items, report.trained)
    values = {
        "score": trained.score,
        "direct_score": direct.score,
        "marks": "".join("01"[right] for right in trained.correct),
        "direct_marks": "".join("01"[right] for right in direct.correct),
        "metrics": trained.metrics,
        "direct_metrics": direct.metrics,
    }
    version = grading.GRADER_VERSION
    return Grading.objects.get_or_create(run=run, grader_version=version, defaults=values)[0]


@transaction.atomic
def finish(run: Run, report: Report, worker: Worker) -> None:
    run.grading = grade(run, report)
    run.report = blobs.store(report.to_bytes())
    run.adapter = report.adapter or ""
    run.seconds = sum(report.seconds.values())
    run.worker, run.state, run.finished_at = worker, Run.State.DONE, timezone.now()
    run.save()
