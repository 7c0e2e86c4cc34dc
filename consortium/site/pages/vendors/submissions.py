"""An organisation's submissions, and the ledger of its quota."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render

from consortium.results import submission_status
from consortium.runs.submissions import quota
from consortium.site.routing import DelegateRequest, delegate_page


@delegate_page("submissions/", "submissions")
def submissions(request: DelegateRequest) -> HttpResponse:
    own = submission_status.submissions_of(request.user.organisation)
    page = Paginator(own, 50).get_page(request.GET.get("page"))
    return render(request, "site/queue/submissions.html", {"page": page})


@delegate_page("quota/", "quota")
def ledger(request: DelegateRequest) -> HttpResponse:
    context = {"ledger": quota.ledger(request.user.organisation)}
    return render(request, "site/queue/ledger.html", context)
