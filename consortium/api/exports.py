"""Results as files for other tools: all of them in one table, one item by item, Every Eval Ever."""

from tempfile import TemporaryFile
from typing import IO, Any

from django.http import FileResponse, HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Router

from consortium.api.base import gives, viewer_of
from consortium.boards import catalogue, every_eval_ever, spreadsheet
from consortium.results import visibility
from consortium.results.exports import graded_items
from consortium.results.signing import openings
from consortium.suites.models import SuiteVersion

router = Router(tags=["results"])

CSV, JSON_LINES, ZIP = "text/csv", "application/jsonl", "application/zip"


def _spool() -> IO[bytes]:
    """A file is made whole before it is sent, so a failure is an error and not a short file."""
    return TemporaryFile()


def _sent(file: IO[bytes], name: str, kind: str) -> FileResponse:
    file.seek(0)
    return FileResponse(file, as_attachment=True, filename=name, content_type=kind)


@router.get("/results.csv", openapi_extra=gives(CSV))
def all_results(request: HttpRequest) -> FileResponse:
    """Every published result of every version, a line each, whether or not it is still ranked."""
    versions = (each for each in catalogue.listings() if not each.imported)
    boards = {each.slug: board for each in versions if (board := catalogue.contents(each))}
    file = _spool()
    file.write(spreadsheet.write_all(boards).encode())
    return _sent(file, "results.csv", f"{CSV}; charset=utf-8")


@router.get("/results/{id}/items.jsonl", openapi_extra=gives(JSON_LINES))
def items_of_result(request: HttpRequest, id: str) -> FileResponse:
    """A line for each test item and seed: the model's outputs and grades, trained and direct."""
    result, file = visibility.result_for(viewer_of(request), id), _spool()
    file.writelines(graded_items.lines(result))
    return _sent(file, f"result-{result.pk}-items.jsonl", JSON_LINES)


@router.get("/results/{id}/opening.zip", openapi_extra=gives(ZIP))
def opening(request: HttpRequest, id: str) -> FileResponse:
    """The items and outputs of its sealed tasks once they are opened, for `verify --opening`."""
    viewer = viewer_of(request)
    return openings.response(viewer, visibility.result_for(viewer, id))


@router.get("/results/{id}/every-eval-ever", response=dict[str, Any])
def result_as_every_eval_ever(request: HttpRequest, id: str) -> dict[str, Any]:
    """A published result, in version 0.3.0 of that schema."""
    return every_eval_ever.of_result(visibility.result_for(viewer_of(request), id))


@router.get("/suites/{slug}/every-eval-ever.zip", openapi_extra=gives(ZIP))
def board_as_every_eval_ever(request: HttpRequest, slug: str) -> FileResponse:
    """Each result on the version's board, as `data/COLLECTION/DEVELOPER/MODEL/UUID.json`."""
    suite, file = get_object_or_404(SuiteVersion.objects.released(), slug=slug), _spool()
    every_eval_ever.write_folder(suite, file)
    return _sent(file, f"{every_eval_ever.collection(suite)}.zip", ZIP)
