"""What delegates do to a proposal: its forms, and the buttons on its page."""

from collections.abc import Callable

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import URLPattern, path
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from consortium.governance import ballots, motions, proposals, rights
from consortium.governance.models import Kind, Proposal
from consortium.members import roles
from consortium.members.models import Delegate
from consortium.site.proposal_forms import FORMS
from consortium.site.refusals import shown_on
from consortium.site.visitors import delegate_of


def _proposal(request: HttpRequest, pk: int) -> Proposal:
    return get_object_or_404(rights.visible_to(request.user), pk=pk)


def _revision_read(request: HttpRequest) -> int | None:
    text = request.POST.get("revision", "")
    return int(text[:9]) if text.isdecimal() else None


@login_required
@require_safe
def choose_kind(request: HttpRequest) -> HttpResponse:
    roles.require_member(delegate_of(request))
    kinds = [
        (Kind(kind), form.purpose, motions.BY_KIND[kind].needs_supermajority)
        for kind, form in FORMS.items()
    ]
    return render(request, "site/proposals/kinds.html", {"kinds": kinds})


@login_required
@require_http_methods(["GET", "HEAD", "POST"])
def propose(request: HttpRequest, kind: str) -> HttpResponse:
    delegate = delegate_of(request)
    roles.require_member(delegate)
    if kind not in FORMS:
        raise Http404
    fields = FORMS[kind].base_fields.keys() - {"models", "files"}
    prefilled = {name: text for name, text in request.GET.items() if name in fields}
    form = FORMS[kind](request.POST or None, request.FILES or None, initial=prefilled)
    if form.is_valid():
        with shown_on(form):
            draft = "draft" in request.POST
            return redirect(proposals.propose(delegate, kind, draft=draft, **form.terms()))
    return render(request, "site/proposals/form.html", {"form": form, "heading": Kind(kind).label})


@login_required
@require_http_methods(["GET", "HEAD", "POST"])
def amend(request: HttpRequest, pk: int) -> HttpResponse:
    delegate, proposal = delegate_of(request), _proposal(request, pk)
    rights.to_amend(delegate, proposal)
    text = motions.of(proposal).terms() | {"rationale": proposal.rationale}
    form = FORMS[proposal.kind](request.POST or None, request.FILES or None, initial=text)
    if form.is_valid():
        with shown_on(form):
            proposals.amend(delegate, proposal, **form.terms())
            return redirect(proposal)
    context = {"form": form, "heading": f"Amend proposal {pk}", "proposal": proposal}
    return render(request, "site/proposals/form.html", context)


@login_required
@require_POST
def second(request: HttpRequest, pk: int) -> HttpResponse:
    proposals.second(delegate_of(request), _proposal(request, pk), _revision_read(request))
    return redirect("proposal", pk)


@login_required
@require_POST
def comment(request: HttpRequest, pk: int) -> HttpResponse:
    proposal = _proposal(request, pk)
    made = proposals.comment(delegate_of(request), proposal, request.POST.get("text", ""))
    return redirect(f"{proposal.get_absolute_url()}#comment-{made.pk}")


@login_required
@require_POST
def ballot(request: HttpRequest, pk: int) -> HttpResponse:
    choice = request.POST.get("choice", "")
    ballots.cast(delegate_of(request), _proposal(request, pk), choice, _revision_read(request))
    messages.success(request, "Your ballot is cast. You can change it until the deadline.")
    return redirect("proposal", pk)


def _button(name: str, act: Callable[[Delegate, Proposal], object]) -> URLPattern:
    @login_required
    @require_POST
    def view(request: HttpRequest, pk: int) -> HttpResponse:
        act(delegate_of(request), _proposal(request, pk))
        return redirect("proposal", pk)

    return path(f"proposals/<int:pk>/{name}/", view, name=f"proposal_{name}")


urlpatterns = [
    path("proposals/new/", choose_kind, name="choose_proposal"),
    path("proposals/new/<slug:kind>/", propose, name="propose"),
    path("proposals/<int:pk>/amend/", amend, name="proposal_amend"),
    path("proposals/<int:pk>/second/", second, name="proposal_second"),
    path("proposals/<int:pk>/comment/", comment, name="proposal_comment"),
    path("proposals/<int:pk>/ballot/", ballot, name="proposal_ballot"),
    _button("introduce", proposals.introduce),
    _button("pilot", proposals.retry_pilot),
    _button("open", proposals.open_vote),
    _button("withdraw", proposals.withdraw),
]
