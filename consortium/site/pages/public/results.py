"""A result's page, its bundle, and the keys that sign bundles."""

import shlex
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.http import FileResponse, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from consortium.launches import holding
from consortium.members import roles
from consortium.members.models import Delegate
from consortium.results import carry_over, visibility
from consortium.results.exports import citing, details
from consortium.results.exports.details import TaskDetails
from consortium.results.models import Result
from consortium.results.review import objections, period
from consortium.results.signing import bundles, keys, openings
from consortium.site import charts
from consortium.site.routing import public_page
from consortium.spec.report import Unspelled
from consortium.suites.models import SuiteVersion


@public_page("results/<str:id>/", "result")
def result_page(request: HttpRequest, id: str) -> HttpResponse:
    viewer = request.user
    result = visibility.result_for(viewer, id)
    shown = details.of(result, viewer)
    is_submitter = roles.acts_for(viewer, result.organisation_id)
    sealed = openings.sealed_when_signed(result)
    context = {
        "result": result,
        "shown": shown,
        "curves": [_curve(task) for task in shown.tasks],
        "commands": _commands(result, shown),
        "citation": citing.of(result) if result.published_at else None,
        "objections": _objections(result, shown, viewer),
        "unspelled": list(_unspelled(shown)),
        "may_change": is_submitter and shown.standing in period.PENDING,
        "is_on_hold": holding.view(viewer, result.submission) is not None,
        "was_sealed": bool(sealed),
        "has_opening": bool(openings.readable(viewer, sealed)),
        "carry_to": _version_to_carry_to(result) if is_submitter else None,
        "may_object": objections.may_object(viewer, result),
        "unpublished_before": _unpublished_before(result, viewer),
    }
    return render(request, "site/results/result.html", context)


def _version_to_carry_to(result: Result) -> SuiteVersion | None:
    assert result.organisation
    newest = SuiteVersion.objects.open().first()
    lacking = newest and carry_over.left_behind(result.organisation, newest).contains(result)
    return newest if lacking else None


def _curve(task: TaskDetails) -> str:
    series = [
        charts.Series(
            f"Seed {run.seed}",
            [
                charts.Point(
                    point.step,
                    point.validation_score,
                    label="" if point.loss is None else f"Training loss {point.loss:.3f}",
                    marked=point.step == run.conditions.chosen_step,
                )
                for point in run.conditions.curve
            ],
        )
        for run in task.runs[:6]
        if run.conditions
    ]
    x, y = charts.Axis("Step", charts.count), charts.Axis("Validation score", charts.percent)
    return charts.lines(task.title, series, x=x, y=y)


def _unspelled(shown: details.Details) -> Iterator[tuple[TaskDetails, Unspelled]]:
    """Spelling is the same under every seed."""
    for task in shown.tasks:
        conditions = task.runs[0].conditions
        if (lost := conditions and (conditions.unspelled or {}).get("test")) and lost.items:
            yield task, lost


def _commands(result: Result, shown: details.Details) -> dict[str, str]:
    site, name = settings.SITE_URL, bundles.bundle_name(result)
    download = shlex.join(["curl", "-fo", name, f"{site}/api/v1/results/{result.pk}/bundle"])
    if result.published_at is None:
        download += ' -H "Authorization: Bearer $CONSORTIUM_TOKEN"'
    return {
        "download": download,
        "verify": f"consortium verify {name} --key {shown.key}",
        "reproduce": shlex.join(["consortium-worker", "reproduce", name, "--site", site]),
    }


def _objections(
    result: Result, shown: details.Details, viewer: roles.Viewer
) -> list[dict[str, Any]]:
    """Each objection, with what this viewer can do about it."""
    rows = result.objections.in_bulk()
    to_answer = to_second = result.objections.none()
    if isinstance(viewer, Delegate):
        to_answer = objections.to_answer(viewer).filter(result=result)
        to_second = objections.to_second(viewer).filter(result=result)
    return [
        {
            "shown": each,
            "vote": rows[each.id].proposals.first(),
            "may_answer": rows[each.id] in to_answer,
            "may_second": rows[each.id] in to_second,
            "may_withdraw": each.state == "open"
            and roles.acts_for(viewer, rows[each.id].organisation_id),
        }
        for each in shown.objections
    ]


def _unpublished_before(result: Result, viewer: roles.Viewer) -> list[Result]:
    """So that withdrawing and submitting again does not shake off what reviewers found."""
    same = visibility.visible_to(viewer).filter(model__weights=result.model.weights)
    withdrawn = same.filter(withdrawn_at__isnull=False, created_at__lt=result.created_at)
    return list(withdrawn.order_by("created_at"))


@public_page("results/<str:id>/bundle.zip", "bundle")
def bundle(request: HttpRequest, id: str) -> HttpResponseBase:
    result = visibility.result_for(request.user, id)
    return bundles.bundle_response(result, request, reader=request.user, redirect=True)


@public_page("results/<str:id>/opening.zip", "opening")
@never_cache
def opening(request: HttpRequest, id: str) -> FileResponse:
    return openings.response(request.user, visibility.result_for(request.user, id))


@public_page("keys/", "keys")
def keys_page(request: HttpRequest) -> HttpResponse:
    return render(request, "site/results/keys.html", {"keys": keys.listed()})


@public_page("keys.pem", "keys_file")
def keys_file(request: HttpRequest) -> HttpResponse:
    pems = "".join(key.pem for key in keys.listed())
    return HttpResponse(pems, content_type="text/plain; charset=utf-8")
