"""The front page, and the board of each suite version or imported table."""

from csp.decorators import csp_replace
from django.conf import settings
from django.contrib.messages import get_messages
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.clickjacking import xframe_options_exempt

from consortium.boards import catalogue
from consortium.boards.catalogue import Listing
from consortium.launches import self_runs
from consortium.results import carry_over
from consortium.runs.models import Run, Submission
from consortium.site.boards import table
from consortium.site.routing import public_page
from consortium.spec.records import digest_of

EMBEDDED_ROWS = 10
SELF_RUNS_SHOWN = 5


@public_page("", "home")
@public_page("suites/<str:slug>/board/", "board")
def board(request: HttpRequest, slug: str | None = None) -> HttpResponse:
    listings = catalogue.listings()
    if chosen := request.GET.get("suite"):
        return redirect(reverse("board", args=[catalogue.find(chosen, listings).slug]))
    listing = catalogue.find(slug, listings) if slug else catalogue.current(listings)
    if listing is None:
        return render(request, "site/boards/nothing.html")
    if "compare" in request.GET:
        picked = {"suite": listing.slug, "model": request.GET.getlist("model")}
        return redirect(reverse("compare", query=picked))

    if listing.pending or request.user.is_authenticated or get_messages(request):
        return _draw(request, listing, listings)
    # All other readers see the same page, so it is drawn once for each stamp and tick.
    key = digest_of(repr((listings, listing.open, request.get_full_path())).encode())
    if (drawn := cache.get(key)) is None:
        response = _draw(request, listing, listings)
        cache.set(key, drawn := (response.content, response.status_code), settings.TICK_SECONDS)
    return HttpResponse(drawn[0], status=drawn[1])


@public_page("suites/<str:slug>/embed/", "embedded_board")
@xframe_options_exempt
@csp_replace({"frame-ancestors": ["*"]})  # type: ignore[untyped-decorator]
def embedded_board(request: HttpRequest, slug: str) -> HttpResponse:
    """The one page that another site may frame. It has no form, and is the same for everyone."""
    listing, rows = catalogue.find(slug), request.GET.get("rows", "")
    context = {"listing": listing, "first": f":{rows[:2] if rows.isdecimal() else EMBEDDED_ROWS}"}
    if contents := catalogue.contents(listing):
        context |= table.context(listing, contents, request.GET)
    return render(request, "site/boards/embedded.html", context)


def _follows_another(listing: Listing, listings: list[Listing]) -> bool:
    return listing in [each for each in listings if not each.imported][:-1]


def _draw(request: HttpRequest, listing: Listing, listings: list[Listing]) -> HttpResponse:
    newest = listings[0]
    context: dict[str, object] = {
        "listing": listing,
        "listings": listings,
        "self_runs": self_runs.newest(listing.slug, SELF_RUNS_SHOWN),
        "newer": newest if newest != listing and not listing.imported else None,
    }
    if _follows_another(listing, listings):
        context |= {"coming": carry_over.coming(listing.slug, 31), "takes_carried": listing.open}
    if contents := catalogue.contents(listing):
        context |= table.context(listing, contents, request.GET)
        status = 400 if context["problem"] else 200
        return render(request, "site/boards/board.html", context, status=status)
    reference = Submission.objects.filter(suite__slug=listing.slug, organisation=None).first()
    runs = Run.objects.filter(submissions=reference) if reference else Run.objects.none()
    context |= {"reference": reference, "runs": runs, "done": runs.filter(state=Run.State.DONE)}
    return render(request, "site/boards/pending.html", context)
