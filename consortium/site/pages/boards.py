"""The front page, and the board of each suite version or imported table."""

from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import path, reverse
from django.views.decorators.http import require_safe

from consortium.boards import catalogue
from consortium.boards.catalogue import Contents, Listing
from consortium.runs.models import Run, Submission
from consortium.site.boards import table
from consortium.spec.records import digest_of


@require_safe
def board(request: HttpRequest, slug: str | None = None) -> HttpResponse:
    listings = catalogue.listings()
    if chosen := request.GET.get("suite"):
        return redirect(reverse("board", args=[catalogue.find(chosen, listings).slug]))
    listing = catalogue.find(slug, listings) if slug else catalogue.current(listings)
    if listing is None:
        return render(request, "site/boards/nothing.html")

    newest = listings[0]
    context: dict[str, object] = {
        "listing": listing,
        "listings": listings,
        "newer": newest if newest != listing and not listing.imported else None,
    }
    if contents := catalogue.contents(listing):
        context["table"], status = _table(request, listing, contents)
        return render(request, "site/boards/board.html", context, status=status)
    reference = Submission.objects.filter(suite__slug=listing.slug, organisation=None).first()
    runs = Run.objects.filter(submissions=reference) if reference else Run.objects.none()
    context |= {"reference": reference, "runs": runs, "done": runs.filter(state=Run.State.DONE)}
    return render(request, "site/boards/pending.html", context)


def _table(request: HttpRequest, listing: Listing, contents: Contents) -> tuple[str, int]:
    """The same for every reader until the board's stamp changes, so it is drawn once."""
    key = f"board:{contents.stamp}:{digest_of(request.GET.urlencode().encode())}"
    if (drawn := cache.get(key)) is None:
        context = table.context(listing, contents, request.GET)
        markup = render_to_string("site/boards/table.html", context, request)
        cache.set(key, drawn := (markup, 400 if context["problem"] else 200))
    return drawn


urlpatterns = [
    path("", board, name="home"),
    path("suites/<str:slug>/board/", board, name="board"),
]
