"""The audit log, for people to read."""

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from consortium.members import audit_log, organisations
from consortium.site import audit_words
from consortium.site.routing import public_page

ENTRIES_A_PAGE = 50


@public_page("audit/", "audit_log")
def entries(request: HttpRequest) -> HttpResponse:
    wanted = {name: request.GET.get(name, "") for name in ("topic", "organisation", "subject")}
    page = Paginator(audit_log.entries(**wanted).reverse(), ENTRIES_A_PAGE).get_page(
        request.GET.get("page")
    )
    context = {
        "page": page,
        "rows": [
            (entry, audit_words.sentence(entry), audit_words.details(entry)) for entry in page
        ],
        "wanted": wanted,
        "is_filtered": any(wanted.values()),
        "topics": [(topic, topic.replace("_", " ").capitalize()) for topic in audit_words.TOPICS],
        "organisations": organisations.admitted(),
    }
    return render(request, "site/audit_log.html", context)
