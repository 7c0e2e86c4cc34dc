"""Proposing, replacing or amending a task with a sheet in view. A new proposal is a draft."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from consortium.governance import motions, next_version, rights, uploads
from consortium.governance.models import Proposal
from consortium.governance.motions.entering import Entering, Freezing
from consortium.governance.motions.tasks import AddTask, ReplaceTask, TaskMotion
from consortium.members import roles
from consortium.members.models import Delegate
from consortium.site.refusals import shown_on
from consortium.site.routing import DelegateRequest, delegate_form
from consortium.site.sheet_form import SheetForm, Start
from consortium.suites import sealing
from consortium.taskdata import guide, task_data
from consortium.taskdata.documents import write_document

# The fields of the form that are terms of the motion as they stand.
TERMS = {"files", "rationale", "task", "cause"}


def address_to_propose(kind: str, task: str) -> str | None:
    queries = {AddTask.kind: {}, ReplaceTask.kind: {"replaces": task}}
    return reverse("propose_from_sheet", query=queries[kind]) if kind in queries else None


def address_to_amend(proposal: Proposal) -> str | None:
    query = {"amends": proposal.pk}
    return reverse("propose_from_sheet", query=query) if _as_a_sheet(proposal) else None


def _as_a_sheet(proposal: Proposal) -> Entering | None:
    """Its task, if that was uploaded and the form can say all that its definition does."""
    motion = motions.of(proposal)
    if isinstance(motion, TaskMotion) and motion.entering.uploads:
        return motion.entering if guide.Layout.of(motion.entering.task.spec.definition) else None
    return None


def _amending(delegate: Delegate, proposal: Proposal) -> Start:
    rights.to_amend(delegate, proposal)
    if not (entering := _as_a_sheet(proposal)):
        raise Http404("This proposal can be amended only by its own form.")
    if proposal.introduced_at:
        sealing.admit(delegate, entering.task, "the first rows of its data")
    terms = motions.of(proposal).terms() | {"rationale": proposal.rationale}
    replaces = proposal.kind == ReplaceTask.kind
    return Start(entering.task.spec.definition, entering.files(), terms, replaces)


def _replacing(name: str) -> Start:
    task = next_version.so_far().tasks.filter(name=name).first()
    return Start(task.spec.definition if task else None, terms={"task": name}, replaces=True)


@delegate_form("proposals/from-a-sheet/", "propose_from_sheet")
@never_cache
def from_a_sheet(request: DelegateRequest) -> HttpResponse:
    roles.require_member(request.user)
    proposal, start = None, Start()
    if (number := request.GET.get("amends", "")).isdecimal():
        proposal = rights.proposal_for(request.user, int(number[:9]))
        start = _amending(request.user, proposal)
    elif "replaces" in request.GET:
        start = _replacing(request.GET["replaces"].replace("\0", ""))
    kind = ReplaceTask.kind if start.replaces else AddTask.kind
    form = SheetForm.of(request, start=start, record=proposal and proposal.text_digest)
    context: dict[str, Any] = {"form": form, "proposal": proposal, "kind": kind}
    form.is_valid()
    if form.glance and not form.is_new and (definition := form.definition()):
        context["definition"] = write_document(definition)
        with shown_on(form):
            if "draft" in request.POST and form.is_valid():
                given = form.cleaned_data
                terms = {name: given[name] for name in given.keys() & TERMS}
                terms["definition"] = context["definition"]
                terms |= {} if proposal else {"draft": True}
                return redirect(uploads.submit(request.user, kind, terms, amends=proposal))
            data = task_data.from_upload(form.rows)
            amends = _as_a_sheet(proposal) if proposal else None
            freezing = Freezing(request.user.organisation, amends=amends)
            checks = uploads.try_out(definition, data, freezing.history(definition))
            context["checks"] = checks
            context["examples"] = () if checks else guide.first_items(definition, data)
    return render(request, "site/proposals/sheet.html", context)
