"""Progress across suite versions, and the links that it rests on."""

from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.safestring import SafeString

from consortium.calibration import disclosure, index, links, panels
from consortium.calibration.models import Panel
from consortium.members import roles
from consortium.site import charts
from consortium.site.forms import PageForm, show_form
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_form, public_page
from consortium.stats.progress import MIN_GROWTH_DAYS
from consortium.suites.models import SuiteVersion


@public_page("progress/", "progress")
def progress(request: HttpRequest) -> HttpResponse:
    context = {
        "chains": [(chain, _index_chart(chain)) for chain in index.chains()],
        "revisions": Panel.objects.newest().with_versions().order_by("-new__released_at"),
        "growth_days": MIN_GROWTH_DAYS,
    }
    return render(request, "site/calibration/progress.html", context)


def _index_chart(chain: index.Chain) -> SafeString:
    points = [
        charts.Point(
            record.published_at,
            record.index.value,
            f"{record.model} on {record.suite}",
            record.index.low,
            record.index.high,
        )
        for record in chain.records
    ]
    return charts.lines(
        f"Each new best, where the reference of {chain.stages[0].suite} is 1",
        [charts.Series("Best so far", points)],
        x=charts.Axis("Published"),
        y=charts.Axis("Chained index", include=(1.0,)),
    )


@public_page("suites/<str:slug>/link/", "link")
@public_page("suites/<str:slug>/link/<int:revision>/", "link")
def link(request: HttpRequest, slug: str, revision: int | None = None) -> HttpResponse:
    revisions = list(Panel.objects.filter(new__slug=slug).with_versions().order_by("-revision"))
    in_force = next((each for each in revisions if each.status != "running"), None)
    asked = [each for each in revisions if revision in (None, each.revision)]
    if not asked:
        raise Http404
    panel = in_force if in_force in asked else asked[0]
    context: dict[str, Any] = {
        "panel": panel,
        "in_force": in_force,
        "revisions": revisions,
        "shared": links.shared_tasks(panel.old, panel.new),
        "named": disclosure.named_models(panel),
    }
    if panel.status != "running":
        members = disclosure.members(panel.link)
        context |= {"link": panel.link, "members": members, "chart": _panel_chart(panel, members)}
    if panel.status == "linked":
        context["splice"] = panel.link.fitted and panel.link.fitted.splice
    return render(request, "site/calibration/link.html", context)


def _panel_chart(panel: Panel, members: list[disclosure.Member]) -> SafeString:
    points = [charts.Point(row.new_ratio, row.old_ratio, row.model) for row in members]
    return charts.scatter(
        "Each model's ratio on both versions",
        [charts.Series("Measured", points)],
        x=charts.Axis(f"Ratio on {panel.new}"),
        y=charts.Axis(f"Ratio on {panel.old}"),
    )


class RefitForm(PageForm):
    reason = forms.CharField(
        widget=forms.Textarea({"rows": 3}),
        max_length=panels.LONGEST_REASON,
        help_text="This is published with the revision.",
    )


@delegate_form("suites/<str:slug>/link/refit/", "refit")
def refit(request: DelegateRequest, slug: str) -> HttpResponse:
    roles.require_chair(request.user)
    suite = get_object_or_404(SuiteVersion.objects.released(), slug=slug)
    form = RefitForm.of(request)
    if form.is_valid():
        with shown_on(form):
            panel = panels.refit(request.user, suite, form.cleaned_data["reason"])
            return redirect("link", slug, panel.revision)
    introduction = (
        "A new panel is named from today's boards, and its missing runs are queued. The "
        "present revision stands until they end, and stays on record."
    )
    return show_form(request, form, f"Refit the link to {suite}", "Name a new panel", introduction)
