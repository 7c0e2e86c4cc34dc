"""Who may do what to a proposal, and when. Services enforce these; pages ask what to offer."""

from collections.abc import Callable

from django.db.models import Q, QuerySet
from django.db.models.fields.json import KT
from django.http import Http404
from django.shortcuts import get_object_or_404

from consortium.governance import ballots
from consortium.governance.models import EarlierText, Proposal
from consortium.members import roles
from consortium.members.models import Delegate
from consortium.runs.models import Run
from consortium.spec.errors import Conflict, Forbidden, Refusal
from consortium.suites import sealing, visibility
from consortium.suites.models import SuiteTask, Task

Status = Proposal.Status


def visible_to(viewer: roles.Viewer) -> QuerySet[Proposal]:
    """A draft is its organisation's alone. All else is public."""
    shown = Q(introduced_at__isnull=False)
    if roles.has_all_rights(viewer):
        shown |= Q(organisation=viewer.organisation)
    return Proposal.objects.filter(shown).select_related("organisation", "seconded_by")


def proposal_for(viewer: roles.Viewer, pk: int) -> Proposal:
    return get_object_or_404(visible_to(viewer), pk=pk)


def _bringing_in(texts: QuerySet[Proposal] | QuerySet[EarlierText]) -> Q:
    """Selects the tasks that these texts would bring in."""
    digests = texts.annotate(digest=KT("motion__entering__task_digest")).filter(
        digest__isnull=False
    )
    return Q(digest__in=digests.order_by().values("digest"))


def shown_tasks(viewer: roles.Viewer = None) -> QuerySet[Task]:
    """Those that have ever been before the members, and those of the viewer's own drafts."""
    in_a_version = Q(pk__in=SuiteTask.objects.values("task"))
    proposed = _bringing_in(visible_to(viewer)) | _bringing_in(EarlierText.objects.all())
    return Task.objects.filter(in_a_version | proposed)


def readable_tasks(viewer: roles.Viewer) -> QuerySet[Task]:
    """Anyone reads a task's items once it is released, and until then members, who vote."""
    return shown_tasks(viewer) if roles.is_member(viewer) else visibility.released()


def task_for(viewer: roles.Viewer, digest: str) -> Task:
    if task := shown_tasks(viewer).filter(digest=digest).first():
        return task
    raise Http404("There is no such task, or it is not public.")


def pending_tasks() -> QuerySet[Task]:
    """Those that are being discussed or voted on."""
    before = Proposal.objects.filter(status__in=(Status.DISCUSSION, Status.VOTING))
    return Task.objects.filter(_bringing_in(before))


def sealed_in_play() -> QuerySet[Task]:
    """The sealed tasks that a version contains, or that are before the members."""
    known = Q(pk__in=SuiteTask.objects.values("task")) | Q(pk__in=pending_tasks())
    return sealing.sealed_tasks().filter(known).order_by("name", "pk")


def _require_status(proposal: Proposal, act: str, *statuses: str) -> None:
    if proposal.status not in statuses:
        state = proposal.get_status_display().lower()
        raise Conflict(f"This proposal cannot be {act}: its status is “{state}”.")


def _require_proposer(delegate: Delegate, proposal: Proposal, *, or_chair: bool = False) -> None:
    roles.require_member(delegate)
    if not (roles.acts_for(delegate, proposal.organisation_id) or (or_chair and delegate.is_chair)):
        who = f"{proposal.organisation} or the chair" if or_chair else proposal.organisation
        raise Forbidden(f"Only {who} can do this.")


def _require_mover(delegate: Delegate, proposal: Proposal, *, or_chair: bool = True) -> None:
    """Once the proposer is no member, the chair and the seconder stand in for it."""
    orphaned = proposal.organisation is not None and not proposal.organisation.is_member
    if orphaned and roles.acts_for(delegate, proposal.seconded_by_id):
        roles.require_member(delegate)
    else:
        _require_proposer(delegate, proposal, or_chair=or_chair or orphaned)


def _require_changeable(proposal: Proposal, act: str) -> None:
    _require_status(proposal, act, *Proposal.UNDECIDED)
    if proposal.objection_id:
        raise Conflict(f"This vote follows an objection, and cannot be {act} apart from it.")
    if proposal.vote and not proposal.vote.is_open:
        raise Conflict("The deadline has passed, so the vote stands.")


def to_introduce(delegate: Delegate, proposal: Proposal) -> None:
    _require_proposer(delegate, proposal)
    _require_status(proposal, "introduced", Status.DRAFT)


def to_comment(delegate: Delegate, proposal: Proposal) -> None:
    roles.require_member(delegate)
    _require_status(proposal, "discussed", Status.DISCUSSION, Status.VOTING)
    if proposal.objection_id:
        raise Conflict("An objection is not discussed here, since this page is public.")


def to_second(delegate: Delegate, proposal: Proposal) -> None:
    roles.require_voter(delegate)
    if proposal.organisation and delegate.organisation.bloc == proposal.organisation.bloc:
        raise Forbidden("A second must come from outside the proposer and its affiliates.")
    _require_status(proposal, "seconded", Status.DISCUSSION)
    if proposal.is_seconded:
        raise Conflict(f"{proposal.seconded_by} has already seconded this proposal.")


def to_amend(delegate: Delegate, proposal: Proposal) -> None:
    _require_proposer(delegate, proposal)
    _require_changeable(proposal, "amended")


def to_retry_pilot(delegate: Delegate, proposal: Proposal) -> None:
    _require_mover(delegate, proposal)
    _require_status(proposal, "piloted", Status.DISCUSSION)
    if not Run.objects.filter(pilots__proposal=proposal, state=Run.State.FAILED).exists():
        raise Conflict("This proposal has no failed pilot run.")


def to_open_vote(delegate: Delegate, proposal: Proposal) -> None:
    _require_mover(delegate, proposal)
    _require_status(proposal, "put to a vote", Status.DISCUSSION)


def to_vote(delegate: Delegate, proposal: Proposal) -> None:
    if not (proposal.vote and proposal.vote.is_open):
        raise Conflict("No vote is open on this proposal.")
    ballots.elector_for(delegate, proposal.vote)


def to_withdraw(delegate: Delegate, proposal: Proposal) -> None:
    """The chair may clear away what nobody has seconded. More than that would be a veto."""
    unwanted = proposal.status == Status.DISCUSSION and proposal.seconded_by is None
    if not (proposal.status == Status.DRAFT and visible_to(delegate).contains(proposal)):
        _require_mover(delegate, proposal, or_chair=unwanted)
    _require_changeable(proposal, "withdrawn")


_RIGHTS: dict[str, Callable[[Delegate, Proposal], None]] = {
    "introduce": to_introduce,
    "comment": to_comment,
    "second": to_second,
    "amend": to_amend,
    "retry_pilot": to_retry_pilot,
    "open_vote": to_open_vote,
    "vote": to_vote,
    "withdraw": to_withdraw,
}


def open_to(viewer: roles.Viewer, proposal: Proposal) -> list[str]:
    """The names of the acts that the viewer has a right to now."""
    if not isinstance(viewer, Delegate):
        return []
    acts = []
    for act, require in _RIGHTS.items():
        try:
            require(viewer, proposal)
        except Refusal:
            continue
        acts.append(act)
    return acts
