"""Reading proposals: the list, each one's page, the next version, and what waits for a delegate."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from consortium.governance import ballots, motions, next_version, pilots, proposals, rights, uploads
from consortium.governance.evidence.data import data_checks
from consortium.governance.evidence.pilot import pilot_measures, reference_scores
from consortium.governance.models import Ballot, Pilot, Proposal
from consortium.governance.motions.base import Motion
from consortium.governance.waiting import waiting_for
from consortium.members import roles
from consortium.site.routing import DelegateRequest, delegate_page, public_page
from consortium.suites import versions
from consortium.taskdata.documents import write_document


@public_page("proposals/", "proposals")
def proposal_list(request: HttpRequest) -> HttpResponse:
    visible = rights.visible_to(request.user).prefetch_related("votes")
    decided = visible.exclude(status__in=Proposal.UNDECIDED).order_by("-decided_at", "-pk")
    context = {
        "undecided": visible.filter(status__in=Proposal.UNDECIDED).order_by("-status", "-pk"),
        "page": Paginator(decided, 30).get_page(request.GET.get("page")),
        "is_member": roles.is_member(request.user),
        "uploads": uploads.visible_to(request.user).exclude(state="done").order_by("-pk")[:10],
    }
    return render(request, "site/proposals/list.html", context)


@public_page("proposals/<int:pk>/", "proposal")
@never_cache
def proposal_page(request: HttpRequest, pk: int) -> HttpResponse:
    """Going back to it must not offer an act that has been done."""
    proposal = rights.proposal_for(request.user, pk)
    motion = motions.of(proposal)
    context = {
        "proposal": proposal,
        "clauses": list(motion.clauses()),
        "acts": rights.open_to(request.user, proposal),
        "obstacle": proposals.obstacle(proposal),
        "cautions": proposals.cautions(proposal),
        "comments": proposal.comments.select_related("organisation"),
        "earlier": [(t, list(motions.of(t).clauses())) for t in proposal.earlier_texts.all()],
        "longest_text": proposals.LONGEST_TEXT,
        **_evidence(proposal, motion),
    }
    if vote := proposal.vote:
        context |= {
            "vote": vote,
            "seats": ballots.seats(vote),
            "tally": ballots.published_count(vote),
            "own_ballots": ballots.readable(request.user, vote)[::-1],
            "choices": Ballot.Choice.choices,
        }
    return render(request, "site/proposals/proposal.html", context)


def _evidence(proposal: Proposal, motion: Motion) -> dict[str, Any]:
    if not (plan := motion.pilot_plan()):
        return {}
    pilot = Pilot.objects.filter(proposal=proposal).first()
    finished = pilot if pilot and pilot.is_finished else None
    shown = {"plan": plan, "progress": pilot and pilots.progress(pilot)}
    if not plan.task:
        return shown | {"reference_scores": finished and reference_scores(finished)}
    return shown | {
        "definition": write_document(plan.task.spec.definition),
        "checks": data_checks(plan.task),
        "measures": finished and pilot_measures(finished),
    }


@delegate_page("proposals/<int:pk>/pilot/logs/", "pilot_logs")
@never_cache
def pilot_logs(request: DelegateRequest, pk: int) -> HttpResponse:
    proposal = rights.proposal_for(request.user, pk)
    context = {"proposal": proposal, "runs": pilots.failed_runs(request.user, proposal)}
    return render(request, "site/proposals/pilot_logs.html", context)


@public_page("proposals/next/", "next_version")
def next_version_page(request: HttpRequest) -> HttpResponse:
    draft = next_version.draft()
    context = {
        "draft": draft,
        "changed": draft and next_version.changes(draft),
        "current": versions.current(),
        "panel": pilots.panel(),
        "is_member": roles.is_member(request.user),
    }
    return render(request, "site/proposals/next_version.html", context)


@delegate_page("waiting/", "waiting")
def waiting_page(request: DelegateRequest) -> HttpResponse:
    waiting = waiting_for(request.user)
    sections = {
        "Votes that want your ballot": waiting.to_vote,
        "Objections to answer": waiting.objections_to_answer,
        "Sealed tasks to renew": waiting.to_renew,
        "Proposals that you can move on": waiting.to_move_on,
        "Wanting a second": waiting.to_second,
        "Applicants": waiting.applicants,
        "Results under review": waiting.under_review,
    }
    filled = [(heading, items) for heading, items in sections.items() if items]
    return render(request, "site/proposals/waiting.html", {"sections": filled})
