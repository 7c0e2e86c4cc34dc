"""The front page, and the board of each suite version or imported table."""

from django.contrib.messages import get_messages
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.views.decorators.http import require_safe

from consortium.boards import catalogue
from consortium.boards.catalogue import Listing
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

    if listing.pending or request.user.is_authenticated or get_messages(request):
        return _draw(request, listing, listings)
    # All other readers see the same page, so it is drawn once for each stamp.
    key = digest_of(repr((listings, listing.open, request.get_full_path())).encode())
    if (drawn := cache.get(key)) is None:
        response = _draw(request, listing, listings)
        cache.set(key, drawn := (response.content, response.status_code))
    return HttpResponse(drawn[0], status=drawn[1])


def _draw(request: HttpRequest, listing: Listing, listings: list[Listing]) -> HttpResponse:
    newest = listings[0]
    context: dict[str, object] = {
        "listing": listing,
        "listings": listings,
        "newer": newest if newest != listing and not listing.imported else None,
    }
    if contents := catalogue.contents(listing):
        context |= table.context(listing, contents, request.GET)
        status = 400 if context["problem"] else 200
        return render(request, "site/boards/board.html", context, status=status)
    reference = Submission.objects.filter(suite__slug=listing.slug, organisation=None).first()
    runs = Run.objects.filter(submissions=reference) if reference else Run.objects.none()
    context |= {"reference": reference, "runs": runs, "done": runs.filter(state=Run.State.DONE)}
    return render(request, "site/boards/pending.html", context)


urlpatterns = [
    path("", board, name="home"),
    path("suites/<str:slug>/board/", board, name="board"),
]
