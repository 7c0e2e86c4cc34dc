"""An organisation's submissions, and the ledger of its quota."""

from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe

from consortium.results import submission_status
from consortium.runs.submissions import quota
from consortium.site.visitors import DelegateRequest


@login_required
@require_safe
def submissions(request: DelegateRequest) -> HttpResponse:
    own = submission_status.submissions_of(request.user.organisation)
    page = Paginator(own, 50).get_page(request.GET.get("page"))
    return render(request, "site/queue/submissions.html", {"page": page})


@login_required
@require_safe
def ledger(request: DelegateRequest) -> HttpResponse:
    context = {"ledger": quota.ledger(request.user.organisation)}
    return render(request, "site/queue/ledger.html", context)


urlpatterns = [
    path("submissions/", submissions, name="submissions"),
    path("quota/", ledger, name="quota"),
]
