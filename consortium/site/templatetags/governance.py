"""Parts of the members' process that other pages show."""

from typing import Any

from django import template

from consortium.governance import ballots, next_version
from consortium.governance.models import Proposal
from consortium.members import resolutions, roles
from consortium.suites.models import SuiteVersion

register = template.Library()

_TONES: dict[str, str] = {
    Proposal.Status.VOTING: "warn",
    Proposal.Status.ENACTED: "good",
    Proposal.Status.VOID: "bad",
    Proposal.Status.REJECTED: "bad",
}


@register.inclusion_tag("site/proposals/status.html")
def proposal_status(proposal: Proposal) -> dict[str, Any]:
    return {"proposal": proposal, "tone": _TONES.get(proposal.status, "muted")}


@register.inclusion_tag("site/proposals/changes.html")
def suite_changes(suite: SuiteVersion) -> dict[str, Any]:
    enacted = suite.proposals.order_by("decided_at", "pk").prefetch_related("votes")
    return {
        "suite": suite,
        "changes": next_version.changes(suite),
        "votes": [(each, ballots.published_count(each.vote)) for each in enacted if each.vote],
    }


@register.simple_tag
def the_chair() -> str:
    chair = roles.chair()
    return chair.public_name if chair else "vacant"


@register.inclusion_tag("site/resolutions/binding.html")
def binding(act: str, *topics: str) -> dict[str, Any]:
    """A line that links to those of these resolutions that are in force."""
    return {"act": act, "resolutions": list(filter(None, map(resolutions.current, topics)))}
