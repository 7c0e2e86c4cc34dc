"""Models and organisations, each with its results across suite versions."""

from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from consortium.boards import catalogue
from consortium.members.organisations import admitted
from consortium.results import visibility
from consortium.site.routing import public_page

RESULTS_A_PAGE = 100


@public_page("models/<path:name>/", "model")
def model(request: HttpRequest, name: str) -> HttpResponse:
    showings = catalogue.of_model(name)
    asked = (each for each in showings if each.suite.slug == request.GET.get("suite"))
    shown = next(asked, showings[0])
    latest = [each for each in shown.entries if not (each.status and each.status.see)]
    entry = next((each for each in latest if each.rank), (latest or shown.entries)[0])
    result = visibility.published().filter(pk=entry.result_id).first()
    context = {"showings": showings, "shown": shown, "entry": entry, "result": result}
    return render(request, "site/boards/model.html", context)


@public_page("organisations/", "organisations")
def organisations(request: HttpRequest) -> HttpResponse:
    published = Count("results", filter=Q(results__in=visibility.published()))
    listed = admitted().annotate(published=published).order_by("name")
    return render(request, "site/boards/organisations.html", {"organisations": listed})


@public_page("organisations/<str:slug>/", "organisation")
def organisation(request: HttpRequest, slug: str) -> HttpResponse:
    found = get_object_or_404(admitted(), slug=slug)
    showings = catalogue.of_organisation(found)
    results = range(sum(len(showing.entries) for showing in showings))
    page = Paginator(results, RESULTS_A_PAGE).get_page(request.GET.get("page"))
    context = {
        "organisation": found,
        "affiliates": admitted().filter(affiliate_of=found),
        "showings": catalogue.one_page(showings, page.start_index() - 1, RESULTS_A_PAGE),
        "page": page,
    }
    return render(request, "site/boards/organisation.html", context)
