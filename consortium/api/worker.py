"""The only routes that a worker's token opens."""

from collections.abc import Callable
from typing import Annotated

from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from ninja import Path, Router, Status
from ninja.security import HttpBearer

from consortium.runs.execution import adapter_checks, attempts, report_checks, workers
from consortium.runs.models import Run, Worker
from consortium.runs.scheduler import outages
from consortium.spec.bundle.archive import MIB
from consortium.spec.errors import Refusal
from consortium.spec.job import PinnedModel
from consortium.spec.queue import LOG_CHARACTERS, CheckIn, Claim, Ending, Heartbeat, Lease, Pace

LARGEST_MESSAGE = MIB
PARTS = {
    "report": report_checks.LARGEST_REPORT,
    "adapter": adapter_checks.LARGEST_ADAPTER,
    "log": 4 * LOG_CHARACTERS,
}
# The routes that take files, by the end of their address, and the most that those can hold.
UPLOADS = {"report": sum(PARTS.values()), "checkpoint": report_checks.LARGEST_CHECKPOINT}
Id = Annotated[int, Path(ge=1, lt=2**63)]


class TooLarge(Refusal):
    status = 413
    code = "too_large"


class WorkerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Worker | None:
        """This runs before the body is read, which makes it the place to refuse a large one."""
        if worker := workers.authenticate(token):
            outages.note()
            files = UPLOADS.get(request.path.rpartition("/")[2], 0)
            _require_at_most(LARGEST_MESSAGE + files, request)
        return worker


router = Router(auth=WorkerToken(), tags=["workers"], exclude_none=True)


class WorkerRequest(HttpRequest):
    """The type of a request that has passed `WorkerToken`."""

    auth: Worker


@router.post("/worker/check-in", response=Pace)
def check_in(request: WorkerRequest, word: CheckIn) -> Pace:
    """Say that a machine is there, and with which devices. The reply has its offers."""
    return workers.check_in(request.auth, word)


@router.post("/worker/runs/{run}/claim", response=Lease)
def claim(request: WorkerRequest, run: Id, claim: Claim) -> Lease:
    """Take the run that is on offer to a device."""
    return attempts.claim(request.auth, run, claim)


@router.get("/worker/attempts/{attempt}/files/{digest}")
def read_file(request: WorkerRequest, attempt: Id, digest: str) -> HttpResponse:
    """A snapshot or adapter that the attempt's job names."""
    content = attempts.read_file(request.auth, attempt, digest)
    return HttpResponse(content, content_type="application/octet-stream")


@router.get("/worker/attempts/{attempt}/next-model", response={200: PinnedModel, 204: None})
def next_model(request: WorkerRequest, attempt: Id) -> Status[PinnedModel | None]:
    """A model that is worth fetching while this attempt runs."""
    model = attempts.next_model(request.auth, attempt)
    return Status(200 if model else 204, model)


@router.post("/worker/attempts/{attempt}/heartbeat", response={204: None})
def heartbeat(request: WorkerRequest, attempt: Id, beat: Heartbeat) -> None:
    """Renew the lease. A 409 means that the run was cancelled or taken back: stop work."""
    attempts.heartbeat(request.auth, attempt, beat)


@router.get("/worker/attempts/{attempt}/checkpoint")
def read_checkpoint(request: WorkerRequest, attempt: Id) -> HttpResponseBase:
    """What the attempt may go on from; 204 if there is nothing."""
    if (pieces := attempts.read_checkpoint(request.auth, attempt)) is None:
        return HttpResponse(status=204)
    return StreamingHttpResponse(pieces, content_type="application/zip")


@router.post("/worker/attempts/{attempt}/checkpoint", response={204: None})
def keep_checkpoint(request: WorkerRequest, attempt: Id) -> None:
    """Leave the run's work so far with the server: a multipart upload of the file `checkpoint`."""
    _require_room(request, attempt, report_checks.largest_checkpoint)
    if (sent := request.FILES.get("checkpoint")) is None:
        raise Refusal("The upload has no file called checkpoint.")
    attempts.keep_checkpoint(request.auth, attempt, sent)


@router.post("/worker/attempts/{attempt}/report", response={204: None})
def report(request: WorkerRequest, attempt: Id) -> None:
    """Finish the run with a multipart upload of the files `report`, `adapter` and `log`."""
    _require_room(request, attempt, report_checks.largest_upload)
    parts = {name: _part(name, request.FILES.get(name)) for name in PARTS}
    if parts["report"] is None:
        raise Refusal("The upload has no file called report.")
    log = parts["log"].read().decode(errors="replace") if parts["log"] else ""
    attempts.report(request.auth, attempt, parts["report"], parts["adapter"], log)


@router.post("/worker/attempts/{attempt}/ending", response={204: None})
def give_up(request: WorkerRequest, attempt: Id, ending: Ending) -> None:
    """End the attempt without a report, and say why."""
    attempts.give_up(request.auth, attempt, ending)


def _require_room(request: WorkerRequest, attempt: int, largest: Callable[[Run], int]) -> None:
    if run := Run.objects.filter(attempts=attempt, attempts__device__worker=request.auth).first():
        _require_at_most(LARGEST_MESSAGE + largest(run), request)


def _require_at_most(limit: int, request: HttpRequest) -> None:
    if int(request.META.get("CONTENT_LENGTH") or 0) > limit:
        raise TooLarge(f"This request can hold at most {limit:,} bytes.")


def _part(name: str, file: "UploadedFile[bytes] | None") -> "UploadedFile[bytes] | None":
    if file is not None and (file.size or 0) > PARTS[name]:
        raise TooLarge(f"The {name} can hold at most {PARTS[name]:,} bytes.")
    return file
