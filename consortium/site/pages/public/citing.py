"""What other sites take from ours: badges, citations and the feed. All are the public's view."""

from datetime import datetime
from functools import partial

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.feedgenerator import Atom1Feed
from django.utils.html import escape
from django.views.decorators.cache import cache_control

from consortium.results import exposure, status, visibility
from consortium.results.exports import citing
from consortium.results.models import AuditState, NonCompliance, Result
from consortium.site.routing import public_page
from consortium.spec.terminal import printable

FEED_ENTRIES = 50
CHARACTER_WIDTH, MARGIN = 6.6, 6


@public_page("results/<str:id>/badge.svg", "badge")
@cache_control(public=True, max_age=3600)
def badge(request: HttpRequest, id: str) -> HttpResponse:
    result = visibility.result_for(None, id)
    now = status.of(result)
    doubt = "disputed" if result.audit_state == AuditState.DISPUTED else None
    warning = doubt if now.stands else now.label.lower()
    value = warning or f"ratio {result.ratio:.2f}"
    if not warning and (seen := exposure.of(result)):
        value += ", saw sealed items"
        value += f" ({seen.ratio_without:.2f} without)" if seen.ratio_without else ""
    return badge_of(request, result.suite.slug, value, warning)


def badge_of(request: HttpRequest, slug: str, value: str, warning: str | None) -> HttpResponse:
    label = printable(f"{settings.CONSORTIUM_NAME} {slug}")
    left, right = (round(CHARACTER_WIDTH * len(text)) for text in (label, value))
    context = {
        "label": label,
        "value": value,
        "warning": warning,
        "label_width": left,
        "value_width": right,
        "margin": MARGIN,
        "divide": left + 2 * MARGIN,
        "width": left + right + 4 * MARGIN,
    }
    return render(request, "site/results/badge.svg", context, content_type="image/svg+xml")


@public_page("results/<str:id>/citation.bib", "bibtex")
def bibtex(request: HttpRequest, id: str) -> HttpResponse:
    entry = citing.of(visibility.result_for(None, id)).bibtex
    return HttpResponse(entry, content_type="application/x-bibtex; charset=utf-8")


@public_page("feed.atom", "feed")
def feed(request: HttpRequest) -> HttpResponse:
    """Publications, corrections and marks, newest first."""
    results = visibility.for_a_list(visibility.published()).order_by("-published_at")
    publication = partial(_publication, exposures=exposure.Exposures())
    marks = NonCompliance.objects.select_related("result__model", "result__suite").order_by(
        "-created_at"
    )
    news = [*map(publication, results[:FEED_ENTRIES]), *map(_marking, marks[:FEED_ENTRIES])]
    atom = Atom1Feed(
        title=f"{settings.CONSORTIUM_NAME}: results",
        link=f"{settings.SITE_URL}/",
        description=None,
        feed_url=f"{settings.SITE_URL}/feed.atom",
        author_name=settings.CONSORTIUM_NAME,
    )
    for at, link, title, summary in sorted(news, reverse=True)[:FEED_ENTRIES]:
        # XML cannot hold control characters, and readers take a summary for HTML.
        atom.add_item(
            title=printable(title),
            link=link,
            description=escape(printable(" ".join(summary.split()))),
            unique_id=link,
            pubdate=at,
            updateddate=at,
        )
    return HttpResponse(atom.writeString("utf-8"), content_type=atom.content_type)


def _publication(result: Result, exposures: exposure.Exposures) -> tuple[datetime, str, str, str]:
    assert result.published_at
    title = f"{result.model}: {result.ratio:.2f} on {result.suite}"
    summary = f"Result {result}, for commit {result.model.revision}."
    if seen := exposures.of(result):
        summary += f" {seen}."
    if not (now := status.of(result)).is_ranked:
        summary += f" {now}"
    if result.supersedes_id:
        title = f"Correction. {title}"
        summary += f" It supersedes result {result.supersedes_id}: {result.corrected_because}"
    return result.published_at, citing.address(result), title, summary


def _marking(mark: NonCompliance) -> tuple[datetime, str, str, str]:
    title = f"Non-compliant. {mark.result.model} on {mark.result.suite}"
    return mark.created_at, f"{citing.address(mark.result)}#standing", title, mark.reason
