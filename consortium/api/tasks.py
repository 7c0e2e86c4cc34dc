"""Tasks, their items, the evidence for adding one and the health of those that serve."""

from typing import Annotated, Any

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.utils.cache import get_conditional_response
from ninja import Field, Path, Schema
from ninja.pagination import RouterPaginated

from consortium.api.base import gives, viewer_of
from consortium.core import blobs, downloads
from consortium.governance import motions, rights, secrecy
from consortium.governance.evidence.data import data_checks
from consortium.governance.evidence.health import TaskHealth, task_health
from consortium.governance.evidence.pilot import PilotMeasures, pilot_measures
from consortium.governance.models import Pilot
from consortium.governance.motions.tasks import TaskMotion
from consortium.suites import visibility
from consortium.suites.models import SuiteVersion, Task
from consortium.taskdata.checks import DataChecks

router = RouterPaginated(tags=["tasks"])

DigestInPath = Annotated[str, Path(pattern=r"^[0-9a-f]{64}$")]
JSON_LINES = "application/jsonl"
# A larger snapshot is streamed, and its digest is then for the reader to check.
SENT_FROM_MEMORY = 2 * 2**20


class TaskOut(Schema):
    digest: str = Field(description="The SHA-256 of `record` as canonical JSON.")
    name: str
    suites: list[str] = Field(description="The slugs of the released versions that hold it.")
    is_sealed: bool = Field(description="Its test items are secret, until a vote opens it.")
    leak: str | None = Field(description="Why a sealed task's test is no secret, if it is none.")
    record: dict[str, Any] = Field(description="Its definition, source, snapshots and sizes.")

    @staticmethod
    def resolve_suites(task: Task) -> list[str]:
        return [suite.slug for suite in task.suites.all() if suite.released_at]

    @staticmethod
    def resolve_leak(task: Task) -> str | None:
        return secrecy.leak_in(task)


class HealthOut(Schema):
    items: list[TaskHealth]


class Evidence(Schema):
    task: str = Field(description="The digest of the proposed task.")
    checks: DataChecks
    pilot: PilotMeasures | None = Field(description="Null until the pilot has finished.")


@router.get("/tasks", response=list[TaskOut])
def list_tasks(request: HttpRequest) -> QuerySet[Task]:
    """Every task of a released suite version."""
    return visibility.listed().order_by("name", "pk")


@router.get("/tasks/{digest}", response=TaskOut)
def get_task(request: HttpRequest, digest: DigestInPath) -> Task:
    """A released or a proposed task."""
    return rights.task_for(viewer_of(request), digest)


@router.get("/tasks/{digest}/checks", response=DataChecks)
def get_task_checks(request: HttpRequest, digest: DigestInPath) -> DataChecks:
    """Examples, balance, chance level, duplicates and overlap."""
    return data_checks(rights.task_for(viewer_of(request), digest))


@router.get("/proposals/{id}/evidence", response=Evidence)
def get_evidence(request: HttpRequest, id: Annotated[int, Path(ge=1, lt=2**31)]) -> Evidence:
    """The evidence on a proposal to add or replace a task."""
    proposal = get_object_or_404(rights.visible_to(viewer_of(request)), pk=id)
    if not isinstance(motion := motions.of(proposal), TaskMotion):
        raise Http404("This proposal brings in no task.")
    task, pilot = motion.entering.task, Pilot.objects.filter(proposal=proposal).first()
    finished = pilot and pilot.task == task and pilot.is_finished
    measures = pilot_measures(pilot) if pilot and finished else None
    return Evidence(task=task.digest, checks=data_checks(task), pilot=measures)


@router.get("/suites/{slug}/health", response=HealthOut)
def get_task_health(request: HttpRequest, slug: str) -> HealthOut:
    """Each task's measures on the version's board, and the flags that they raise."""
    suite = get_object_or_404(SuiteVersion.objects.released(), slug=slug)
    return HealthOut(items=task_health(suite))


@router.get("/snapshots/{digest}", openapi_extra=gives(JSON_LINES))
def get_snapshot(request: HttpRequest, digest: DigestInPath) -> HttpResponseBase:
    """A split's items, whose SHA-256 is the digest. A proposed task's need a member's token."""
    public = visibility.is_public_snapshot(digest)
    if not public:
        viewer = viewer_of(request)
        visibility.admit_to_snapshot(viewer, rights.readable_tasks(viewer), digest)
    response: HttpResponseBase | None = get_conditional_response(request, etag=f'"{digest}"')
    if response is None and (size := blobs.size(digest)) > SENT_FROM_MEMORY:
        response = downloads.serve(
            request,
            blobs.name_of(digest),
            size,
            etag=digest,
            filename=f"{digest}.jsonl",
            content_type=JSON_LINES,
        )
    elif response is None:
        response = HttpResponse(blobs.read(digest), content_type=JSON_LINES)
        response["Content-Disposition"] = f'attachment; filename="{digest}.jsonl"'
    response["ETag"] = f'"{digest}"'
    response["Cache-Control"] = "public, max-age=31536000, immutable" if public else "no-store"
    return response
