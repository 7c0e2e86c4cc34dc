"""A result's manifest, its signature, and the bundle that carries them with the evidence."""

from collections import defaultdict
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

from django.conf import settings
from django.http import FileResponse

from consortium import blobs
from consortium.results import audits, keys
from consortium.results.models import Audit, Disclosure, Result
from consortium.runs.models import Grading
from consortium.spec import archive, manifest, signing
from consortium.spec.manifest import Manifest
from consortium.spec.task import SPLITS
from consortium.suites.models import Task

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
    runs = defaultdict(list)
    gradings = result.gradings.select_related("run__worker").order_by("run__seed")
    for grading in gradings.prefetch_related("run__attempts__device__worker"):
        runs[grading.run.task_id].append(_describe_run(grading, concluded))
    return Manifest(
        format=manifest.FORMAT,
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
        suite=manifest.SuiteEntry(
            slug=suite.slug,
            title=suite.title,
            sha256=suite.digest,
            is_demonstration=suite.is_demonstration,
            protocol=suite.protocol.digest,
            reference_model=suite.reference_id,
            reference_revision=suite.reference_revision,
            floor=suite.floor,
        ),
        ratio=result.ratio,
        tasks=tuple(_describe_task(result, task, runs[task.pk]) for task in suite.ordered_tasks()),
    )


def _describe_task(result: Result, task: Task, runs: list[manifest.RunEntry]) -> manifest.TaskEntry:
    sizes = task.spec.sizes
    small = sizes.train + sizes.validation <= MOST_ENCLOSED_ITEMS
    enclosed = [split for split in SPLITS if small or split == "test"]
    return manifest.TaskEntry(
        name=task.name,
        sha256=task.digest,
        score=result.scores[task.name],
        direct_score=result.direct_scores[task.name],
        reference_score=result.suite.reference.scores[task.name],
        snapshots={split: getattr(task.spec.snapshots, split) for split in enclosed},
        runs=tuple(runs),
    )


def _describe_run(grading: Grading, concluded: list[Audit]) -> manifest.RunEntry:
    run = grading.run
    return manifest.RunEntry(
        seed=run.seed,
        score=grading.score,
        direct_score=grading.direct_score,
        grader_version=grading.grader_version,
        report=run.report,
        adapter=run.adapter or None,
        worker=str(run.worker),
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


def bundle_response(result: Result) -> FileResponse:
    """A bundle is put together when it is asked for, so that no adapter is stored twice."""
    file = SpooledTemporaryFile(max_size=16 * archive.MIB)  # noqa: SIM115 - the response closes it
    archive.write(file, _parts(result))
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=bundle_name(result))


def bundle_name(result: Result) -> str:
    return f"result-{result.pk}.zip"


def _parts(result: Result) -> Iterator[tuple[str, bytes]]:
    signed = result.disclosure
    content = bytes(signed.manifest)
    yield manifest.MANIFEST, content
    envelope = signing.enclose(content, bytes(signed.signature), signed.key.fingerprint)
    yield manifest.ENVELOPE, envelope.to_bytes()
    yield manifest.KEY, signed.key.pem.encode()

    protocol = result.suite.protocol
    records = {task.digest: task.spec.to_bytes() for task in result.suite.ordered_tasks()}
    records[protocol.digest] = protocol.spec.to_bytes()
    for path, digest in Manifest.model_validate_json(content).files().items():
        yield path, records.get(digest) or blobs.read(digest)
