"""All that is disclosed about a result, as its page and its route both show it."""

from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, Field

from consortium.core import blobs, storage
from consortium.core.row_views import From, RowView
from consortium.members import roles
from consortium.results import audits, exposure, provenance, status, visibility
from consortium.results.exposure import Exposure
from consortium.results.models import Audit, AuditState, Objection, Result, Standing
from consortium.results.provenance import Declaration
from consortium.results.review import period
from consortium.results.status import Status
from consortium.runs.hub import namespaces
from consortium.runs.models import Run
from consortium.spec.bundle.manifest import Manifest, RunEntry, TaskEntry
from consortium.spec.job import ModelFile
from consortium.spec.release import PROCEDURE
from consortium.spec.report import Checkpoint, Environment, Layers, Report, Unspelled
from consortium.spec.task import Sizes, Snapshots
from consortium.stats import contamination, ratios
from consortium.stats.ratios import Scores
from consortium.suites.models import SuiteVersion, Task

# The latest of them: enough to fit a line, however large the board.
MOST_PEERS = 200


class Conditions(BaseModel):
    """A report without its outputs."""

    curve: tuple[Checkpoint, ...]
    chosen_step: int
    target_modules: tuple[str, ...]
    truncated: dict[str, int]
    seconds: dict[str, float]
    peak_memory_bytes: int
    environment: Environment
    layers: Layers | None = None
    unspelled: dict[str, Unspelled] | None = Field(None, description="Null before procedure 3.")


class RunDetails(RunEntry):
    release: str = Field(description="Of the worker that made it.")
    procedure: int = Field(description="Changes only when outputs would.")
    conditions: Conditions | None = Field(description="Null if the stored report cannot be read.")


class TaskDetails(RowView):
    name: str
    title: str
    digest: Annotated[str, From("sha256")]
    metric: str
    score: float
    direct_score: float
    reference_score: float
    ratio: float
    sizes: Sizes
    snapshots: Snapshots
    runs: list[RunDetails]
    sealed: bool
    peak_rate: float | None = Field(description="The one that did best on validation.")
    peak_score: Annotated[float | None, From("peak.score")]
    peak_runs: list[RunDetails] = Field(description="At every rate but the base one.")


class AuditDetails(RowView):
    task: Annotated[str, From("run.task.name")]
    seed: Annotated[int, From("run.seed")]
    peak_rate: float | None
    retrained: bool
    reason: Audit.Reason
    worker: Annotated[str | None, From("run.worker.name")]
    same_worker: bool
    outcome: Audit.Outcome
    finding: str


class ObjectionDetails(RowView):
    """Who said what is null but for members and the submitter."""

    id: int
    result: Annotated[str, From("result_id")]
    rule: Objection.Rule
    state: Objection.State
    from_audit: bool
    created_at: datetime
    lapses_at: datetime | None = Field(description="One from an audit never lapses.")
    closed_at: datetime | None
    raised_by: str | None = None
    seconded_by: str | None = None
    grounds: str | None = None
    answer: str | None = None


class Details(RowView):
    id: str
    standing: Standing
    status: Status
    model: Annotated[str, From("model.hub_id")]
    revision: Annotated[str, From("model.revision")]
    parameters: Annotated[int, From("model.parameters")]
    licence: Annotated[str, From("model.licence")]
    model_available: bool
    files: Annotated[tuple[ModelFile, ...], From("model.spec.files")]
    suite: Annotated[str, From("suite.slug")]
    suite_digest: Annotated[str, From("suite.digest")]
    protocol: Annotated[str, From("suite.protocol.name")]
    protocol_digest: Annotated[str, From("suite.protocol.digest")]
    ratio: float
    submitter: str | None = Field(description="Null for the consortium's own reference result.")
    trained_on_suite: Annotated[str, From("submission.trained_on_suite")]
    published_at: datetime | None
    waiting_for: list[str] = Field(description="What holds back a result under review.")
    supersedes: Annotated[str | None, From("supersedes_id")]
    superseded_by: str | None
    corrected_because: str | None = Field(description="Why it supersedes another.")
    repeats: str | None
    non_compliance: Annotated[str | None, From("mark.reason")]
    withdrawn_because: str | None
    being_run_again: bool
    key: str = Field(description="The fingerprint of the key that signed its bundle.")
    tasks: list[TaskDetails]
    audits: list[AuditDetails]
    objections: list[ObjectionDetails]
    contamination_questions: list[contamination.Surprise] | None = Field(
        description="Direct scores far above those predicted. Null with too little to compare."
    )
    sealed_questions: list[contamination.Shortfall] | None = Field(
        None, description="Sealed scores far under those that the public tasks predict."
    )
    exposure: Exposure | None
    peak_ratio: float | None
    expanded_from: str | None = Field(description="FP8 or MXFP4, if the weights are so.")
    submitter_owns_model: bool = Field(description="It has proved the Hub namespace.")
    held_back: int = Field(description="Results that the submitter's bloc saw and kept back.")
    audit_state: AuditState
    other_declarations: list[Declaration] = Field(description="Made of the same weights.")
    earlier_procedure: int | None = Field(description="The oldest of its runs', if not today's.")


def of(result: Result, viewer: roles.Viewer) -> Details:
    """The caller has made sure that the viewer may see the result."""
    model, suite, standing = result.model, result.suite, result.standing
    signed = Manifest.model_validate_json(bytes(result.disclosure.manifest))
    ran = result.runs().values_list("report", "release", "procedure")
    software = {report: {"release": name, "procedure": number} for report, name, number in ran}
    now, tasks, peers = status.of(result), suite.ordered_tasks(), _peers(result)
    sealed = [task.name for task in tasks if task.spec.definition.sealed]
    return Details.of(
        result,
        status=now,
        model_available=model.unavailable_since is None,
        submitter=result.organisation.name if result.organisation else None,
        waiting_for=period.blockers(result) if standing in period.PENDING else [],
        superseded_by=now.see if standing == Standing.SUPERSEDED else None,
        repeats=now.see if standing == Standing.REPEAT else None,
        being_run_again=hasattr(result, "rerun"),
        key=result.disclosure.key_id,
        tasks=[
            _task(task, entry, suite.floor, software)
            for task, entry in zip(tasks, signed.tasks, strict=True)
        ],
        audits=[_audit(each, suite) for each in audits.of(result)],
        objections=[of_objection(each, viewer) for each in result.objections.all()],
        contamination_questions=contamination.surprises(result.scores, result.direct_scores, peers),
        sealed_questions=contamination.sealed_shortfalls(
            result.scores, [trained for trained, _ in peers], sealed
        ),
        exposure=exposure.of(result),
        expanded_from=model.expanded_from or None,
        submitter_owns_model=namespaces.owns(result.organisation, model.hub_id),
        held_back=provenance.held_back(result),
        other_declarations=provenance.other_declarations(result),
        earlier_procedure=min((n for *_, n in ran if n and n < PROCEDURE), default=None),
    )


def _task(
    task: Task, entry: TaskEntry, floor: float, software: dict[str, dict[str, Any]]
) -> TaskDetails:
    frozen = task.spec
    return TaskDetails.of(
        entry,
        title=frozen.definition.title,
        metric=frozen.definition.scoring.metric,
        ratio=ratios.ratio({task.name: entry.score}, {task.name: entry.reference_score}, floor),
        sizes=frozen.sizes,
        snapshots=frozen.snapshots,
        runs=[_run(run, software[run.report]) for run in entry.runs],
        sealed=task.is_sealed,
        peak_rate=entry.peak.rate if entry.peak else None,
        peak_runs=[_run(run, software[run.report]) for run in entry.every_run() if run.rate],
    )


def _run(run: RunEntry, software: dict[str, Any]) -> RunDetails:
    try:
        conditions = _conditions(run.report)
    except storage.StorageFault:
        conditions = None
    return RunDetails(**dict(run), **software, conditions=conditions)


@lru_cache(maxsize=4096)
def _conditions(report: str) -> Conditions:
    """A report runs to megabytes and never changes, so a process reads it once."""
    return Conditions(**dict(Report.model_validate_json(blobs.read(report))))


def _audit(audit: Audit, suite: SuiteVersion) -> AuditDetails:
    run = audit.run
    assert run.original
    return AuditDetails.of(
        audit,
        peak_rate=run.peak_rate(suite),
        retrained=run.mode == Run.Mode.TRAIN,
        same_worker=run.worker_id == run.original.worker_id,
    )


def of_objection(objection: Objection, viewer: roles.Viewer) -> ObjectionDetails:
    details = ObjectionDetails.of(objection, from_audit=objection.audit_id is not None)
    if visibility.is_party(viewer, objection.result):
        details.raised_by = objection.organisation.name if objection.organisation else None
        details.seconded_by = objection.seconded_by.name if objection.seconded_by else None
        details.grounds, details.answer = objection.grounds, objection.answer or None
    return details


def _peers(result: Result) -> list[tuple[Scores, Scores]]:
    peers = visibility.ranked(result.suite).exclude(model__hub_id=result.model.hub_id)
    return list(peers.order_by("-published_at").values_list("scores", "direct_scores")[:MOST_PEERS])
