"""A result's manifest and its signature, which its bundle carries with the evidence."""

from collections import defaultdict
from typing import Literal

from django.conf import settings

from consortium.core import blobs
from consortium.results import audits, exposure
from consortium.results.models import Audit, Disclosure, Result
from consortium.results.signing import keys
from consortium.runs.models import Grading, Run, Worker
from consortium.spec import peak
from consortium.spec.bundle import manifest
from consortium.spec.bundle.commitments import Commitments
from consortium.spec.bundle.manifest import Manifest
from consortium.spec.task import SPLITS
from consortium.stats import ratios
from consortium.suites import sealing
from consortium.suites.models import SuiteVersion, Task

# Larger training sets would swell every bundle, so `reproduce` fetches those from the site.
MOST_ENCLOSED_ITEMS = 5000


def sign(result: Result) -> None:
    content = describe(result).to_bytes()
    key, signature = keys.sign(content)
    final = result.published_at is not None
    values = {"manifest": content, "key": key, "signature": signature, "final": final}
    Disclosure.objects.update_or_create(result=result, defaults=values)


def describe(result: Result) -> Manifest:
    suite, submitter = result.suite, result.organisation
    concluded = list(audits.of(result).exclude(concluded_at=None))
    gradings = result.gradings.select_related("run__worker", "run__protocol")
    by_task = defaultdict(list)
    for grading in gradings.prefetch_related("run__attempts__device__worker"):
        by_task[grading.run.task_id].append(grading)
    seen, tasks = exposure.of(result), []
    for task in suite.ordered_tasks():
        runs = [_describe_run(each, suite, concluded, task.is_sealed) for each in by_task[task.pk]]
        runs.sort(key=lambda run: (run.rate or 0, run.seed))
        entry = describe_task(suite, task, [run for run in runs if not run.rate])
        changes: dict[str, object] = {}
        if choice := result.peak.get(task.name):
            others = tuple(run for run in runs if run.rate)
            lacking = set(suite.peak_rates) - {run.rate for run in others}
            failed = tuple(peak.other_rates(suite.protocol.spec, lacking)) or None
            changes["peak"] = manifest.PeakEntry(**choice, runs=others, failed=failed)
        if entry.sealed and seen and task.name in seen.tasks:
            changes["exposed"] = True
        tasks.append(entry.model_copy(update=changes))
    return Manifest(
        format=_format(suite, tasks),
        result=result.pk,
        consortium=settings.CONSORTIUM_NAME,
        site=settings.SITE_URL,
        submitter=submitter.name if submitter else None,
        trained_on_suite=result.submission.trained_on_suite,
        published_at=result.published_at,
        supersedes=result.supersedes_id,
        corrected_because=result.corrected_because or None,
        model=result.model.spec,
        parameters=result.model.parameters,
        suite=describe_suite(suite),
        ratio=result.ratio,
        peak_ratio=result.peak_ratio,
        tasks=tuple(tasks),
    )


def _format(suite: SuiteVersion, tasks: list[manifest.TaskEntry]) -> Literal[1, 2, 3]:
    if sealing.sealed_texts(suite) or any(task.peak and task.peak.failed for task in tasks):
        return 3
    return 2 if suite.peak_rates or any(task.sealed for task in tasks) else 1


def describe_suite(suite: SuiteVersion) -> manifest.SuiteEntry:
    return manifest.SuiteEntry(
        slug=suite.slug,
        title=suite.title,
        sha256=suite.digest,
        is_demonstration=suite.is_demonstration,
        protocol=suite.protocol.digest,
        reference_model=suite.reference_id,
        reference_revision=suite.reference_revision,
        floor=suite.floor,
        peak_rates=suite.peak_rates or None,
    )


def describe_task(
    suite: SuiteVersion, task: Task, runs: list[manifest.RunEntry]
) -> manifest.TaskEntry:
    sizes = task.spec.sizes
    small = sizes.train + sizes.validation <= MOST_ENCLOSED_ITEMS
    enclosed = [split for split in SPLITS if (not task.is_sealed if split == "test" else small)]
    return manifest.TaskEntry(
        name=task.name,
        sha256=task.digest,
        score=ratios.task_score(run.score for run in runs),
        direct_score=ratios.task_score(run.direct_score for run in runs),
        reference_score=suite.reference.scores[task.name],
        snapshots={split: getattr(task.spec.snapshots, split) for split in enclosed},
        runs=tuple(runs),
        sealed=task.is_sealed or None,
    )


def _commitments(grading: Grading) -> str:
    if grading.run.task.spec.definition.scoring.right_or_wrong:
        return grading.commitments
    whole = Commitments.model_validate_json(blobs.read(grading.commitments))
    return blobs.store(whole.without_sizes().to_bytes())


def _workers(run: Run) -> str:
    names = (
        Worker.objects.filter(pk__in=run.hands()).order_by("name").values_list("name", flat=True)
    )
    return " and ".join(names) or str(run.worker)


def _describe_run(
    grading: Grading, suite: SuiteVersion, concluded: list[Audit], sealed: bool
) -> manifest.RunEntry:
    run = grading.run
    return manifest.RunEntry(
        seed=run.seed,
        score=grading.score,
        direct_score=grading.direct_score,
        grader_version=grading.grader_version,
        report=run.report,
        adapter=run.adapter or None,
        rate=run.peak_rate(suite),
        commitments=_commitments(grading) if sealed else None,
        worker=_workers(run),
        attempts=tuple(
            manifest.AttemptEntry(
                worker=attempt.device.worker.name,
                started_at=attempt.started_at,
                ended_at=attempt.ended_at,
                outcome=attempt.outcome,
            )
            for attempt in sorted(run.attempts.all(), key=lambda attempt: attempt.number)
        ),
        audits=tuple(
            manifest.AuditEntry(
                mode=audit.run.mode,
                worker=audit.run.worker.name if audit.run.worker else None,
                outcome=audit.outcome,
                finding=audit.finding,
            )
            for audit in concluded
            if audit.run.original_id == run.pk
        ),
    )
