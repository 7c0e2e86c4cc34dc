"""What delegates do to a proposal: its forms, and the buttons on its page."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache

from consortium.governance import ballots, motions, proposals, rights, uploads
from consortium.governance.models import Proposal
from consortium.governance.motions.tasks import TaskMotion
from consortium.members import roles
from consortium.members.models import Delegate
from consortium.site.forms import ask_first
from consortium.site.pages.members import sheets
from consortium.site.proposal_forms import ProposalForm, form_for
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_button, delegate_form, delegate_page
from consortium.suites.models import Upload


def _acting(request: DelegateRequest, pk: int) -> tuple[Delegate, Proposal]:
    return request.user, rights.proposal_for(request.user, pk)


def _revision_read(request: HttpRequest) -> int | None:
    text = request.POST.get("revision", "")
    return int(text[:9]) if text.isdecimal() else None


def _refused_upload(request: HttpRequest, kind: str, amends: int | None) -> Upload | None:
    """The one that this form was opened to mend."""
    if not (number := request.GET.get("upload", "")).isdecimal():
        return None
    refused = uploads.visible_to(request.user).filter(state=Upload.State.REFUSED, kind=kind)
    return refused.filter(pk=int(number[:9]), proposal_number=amends).first()


def _terms(form: ProposalForm, refused: Upload | None) -> dict[str, Any]:
    terms = form.terms()
    return terms | {"files": uploads.files_of(refused)} if refused and not terms["files"] else terms


@delegate_page("proposals/uploads/<int:pk>/", "upload")
def upload_page(request: DelegateRequest, pk: int) -> HttpResponse:
    upload = get_object_or_404(uploads.visible_to(request.user), pk=pk)
    return render(request, "site/proposals/upload.html", {"upload": upload})


@delegate_page("proposals/new/", "choose_proposal")
def choose_kind(request: DelegateRequest) -> HttpResponse:
    roles.require_member(request.user)
    kinds = [(m.kind, m.label, m.purpose, m.needs_supermajority) for m in motions.MOVABLE]
    return render(request, "site/proposals/kinds.html", {"kinds": kinds})


@delegate_form("proposals/new/<slug:kind>/", "propose")
def propose(request: DelegateRequest, kind: str) -> HttpResponse:
    roles.require_member(request.user)
    if not (motion := next((each for each in motions.MOVABLE if each.kind == kind), None)):
        raise Http404
    linkable = {"rationale", *motion.Terms.model_fields} - {"changes", "files"}
    prefilled = {name: text for name, text in request.GET.items() if name in linkable}
    refused = _refused_upload(request, kind, None)
    form = form_for(motion, request, initial=refused.terms if refused else prefilled)
    if form.is_valid():
        with shown_on(form):
            # What a task would disclose is known only once it is frozen, and is then confirmed.
            to_confirm = issubclass(motion, TaskMotion)
            terms = _terms(form, refused) | {"draft": to_confirm or "draft" in request.POST}
            made = uploads.submit(request.user, kind, terms)
            if to_confirm and "draft" not in request.POST and isinstance(made, Proposal):
                return redirect(f"{made.get_absolute_url()}introduce/?text={made.text_digest}")
            return redirect(made)
    context = {"form": form, "heading": motion.label, "purpose": motion.purpose, "refused": refused}
    context["sheet"] = sheets.address_to_propose(kind, request.GET.get("task", ""))
    return render(request, "site/proposals/form.html", context)


@delegate_form("proposals/<int:pk>/amend/", "proposal_amend")
def amend(request: DelegateRequest, pk: int) -> HttpResponse:
    delegate, proposal = _acting(request, pk)
    rights.to_amend(delegate, proposal)
    refused = _refused_upload(request, proposal.kind, pk)
    motion = motions.of(proposal)
    text = motion.terms() | {"rationale": proposal.rationale}
    text |= refused.terms if refused else {}
    form = form_for(type(motion), request, initial=text, record=proposal.text_digest)
    if form.is_valid():
        with shown_on(form):
            terms = _terms(form, refused)
            return redirect(uploads.submit(delegate, proposal.kind, terms, amends=proposal))
    context = {"form": form, "heading": f"Amend proposal {pk}", "proposal": proposal}
    context |= {"purpose": motion.purpose, "refused": refused}
    context["sheet"] = sheets.address_to_amend(proposal)
    return render(request, "site/proposals/form.html", context)


@delegate_form("proposals/<int:pk>/introduce/", "proposal_introduce")
@never_cache
def introduce(request: DelegateRequest, pk: int) -> HttpResponse:
    delegate, proposal = _acting(request, pk)
    if request.method == "POST":
        proposals.introduce(delegate, proposal, request.GET.get("text"))
        return redirect(proposal)
    if "introduce" not in rights.open_to(delegate, proposal):
        return redirect(proposal)
    question, back = f"Put “{proposal}” to the members?", proposal.get_absolute_url()
    consequence = motions.of(proposal).disclosure()
    return ask_first(request, question, consequence, "Yes, put it to the members", back)


@delegate_button("proposals/<int:pk>/second/", "proposal_second")
def second(request: DelegateRequest, pk: int) -> HttpResponse:
    proposals.second(*_acting(request, pk), _revision_read(request))
    return redirect("proposal", pk)


@delegate_button("proposals/<int:pk>/comment/", "proposal_comment")
def comment(request: DelegateRequest, pk: int) -> HttpResponse:
    made = proposals.comment(*_acting(request, pk), request.POST.get("text", ""))
    return redirect(f"{made.proposal.get_absolute_url()}#comment-{made.pk}")


@delegate_button("proposals/<int:pk>/ballot/", "proposal_ballot")
def ballot(request: DelegateRequest, pk: int) -> HttpResponse:
    choice = request.POST.get("choice", "")
    ballots.cast(*_acting(request, pk), choice, _revision_read(request))
    messages.success(request, "Your ballot is cast. You can change it until the deadline.")
    return redirect("proposal", pk)


@delegate_form("proposals/<int:pk>/withdraw/", "proposal_withdraw")
def withdraw(request: DelegateRequest, pk: int) -> HttpResponse:
    delegate, proposal = _acting(request, pk)
    if request.method == "POST":
        proposals.withdraw(delegate, proposal)
        return redirect(proposal)
    rights.to_withdraw(delegate, proposal)
    consequence = f"“{proposal}” ends for good, with any pilot or vote that is under way."
    back = proposal.get_absolute_url()
    return ask_first(request, f"Withdraw proposal {pk}?", consequence, "Withdraw it for good", back)


@delegate_button("proposals/<int:pk>/pilot/", "proposal_pilot")
def retry_pilot(request: DelegateRequest, pk: int) -> HttpResponse:
    proposals.retry_pilot(*_acting(request, pk))
    return redirect("proposal", pk)


@delegate_button("proposals/<int:pk>/open/", "proposal_open")
def open_vote(request: DelegateRequest, pk: int) -> HttpResponse:
    proposals.open_vote(*_acting(request, pk))
    return redirect("proposal", pk)
