"""Applications, one's own account, the consortium's rules and the audit log."""

from datetime import datetime
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Schema, Status
from ninja.pagination import RouterPaginated

from consortium.api.base import Body, DelegateRequest, DelegateToken
from consortium.members import bylaws, chair, delegates, profile, resolutions, roles, tokens
from consortium.members.audit_log import entries, public_fields
from consortium.members.models import AuditEntry, Delegate, Invitation, Organisation, Resolution
from consortium.members.organisations import registered
from consortium.runs.submissions import submitting

router = RouterPaginated(tags=["members"])


class Application(Body):
    name: str = Field(max_length=120)
    kind: Organisation.Kind
    email: str = Field(max_length=254, description="The first delegate, who is invited by mail.")
    website: str = Field("", max_length=200, pattern=r"^(https?://\S+)?$")
    statement: str = Field("", max_length=4000)
    affiliate_of: str | None = Field(None, description="The slug of an affiliated organisation.")


class Membership(Schema):
    slug: str
    name: str
    kind: str
    status: str


class Person(Schema):
    id: int
    email: str


class Token(Schema):
    id: int
    name: str
    expires_at: datetime | None
    submit_only: bool


class Account(Schema):
    email: str
    name: str
    is_chair: bool
    has_second_factor: bool
    organisation: Membership
    submissions_left: int
    delegates: list[Person]
    invitations: list[Person]
    tokens: list[Token]


class Address(Body):
    email: str = Field(max_length=254)


class Name(Body):
    name: str = Field(max_length=profile.LONGEST_NAME)


class About(Schema):
    name: str
    contact: str | None
    chair: str | None = Field(description="Null while the seat is empty.")


class ResolutionRecord(Schema):
    topic: Resolution.Topic
    number: int = Field(description="0 is the default text, which no vote adopted.")
    text: str
    adopted_at: datetime | None

    @staticmethod
    def resolve_adopted_at(resolution: Resolution) -> datetime | None:
        return resolution.adopted_at if resolution.number else None


class AuditLogEntry(Schema):
    """`digest` is the SHA-256 of the other fields as JSON: sorted keys, no spaces, UTF-8."""

    number: int
    at: str
    actor: str
    act: str
    subject: str
    details: dict[str, Any]
    commitment: str
    previous: str
    digest: str

    @staticmethod
    def resolve_at(entry: AuditEntry) -> str:
        return public_fields(entry)["at"]


@router.post("/applications", response={201: Membership})
def apply(request: HttpRequest, body: Application) -> Status[Organisation]:
    """Apply to join. The members admit an organisation by vote."""
    head = get_object_or_404(registered(), slug=body.affiliate_of) if body.affiliate_of else None
    fields = body.model_dump(exclude={"affiliate_of"})
    return Status(201, delegates.apply(**fields, affiliate_of=head))


@router.get("/account", response=Account, auth=DelegateToken())
def account(request: DelegateRequest) -> dict[str, Any]:
    delegate, organisation = request.auth, request.auth.organisation
    return {
        "email": delegate.email,
        "name": delegate.name,
        "is_chair": delegate.is_chair,
        "has_second_factor": bool(delegate.second_factor_since),
        "organisation": organisation,
        "submissions_left": submitting.quota_left(organisation),
        "delegates": organisation.delegates.filter(is_active=True),
        "invitations": delegates.open_invitations().filter(organisation=organisation),
        "tokens": tokens.live_tokens().filter(delegate=delegate),
    }


@router.post("/account/name", response={204: None}, auth=DelegateToken())
def correct_name(request: DelegateRequest, body: Name) -> None:
    profile.rename(request.auth, body.name)


@router.post("/account/resignation", response={204: None}, auth=DelegateToken())
def resign(request: DelegateRequest) -> None:
    """Resign as the chair."""
    chair.resign(request.auth)


@router.delete("/account/application", response={204: None}, auth=DelegateToken())
def withdraw_application(request: DelegateRequest) -> None:
    """This ends the applicant's logins and tokens, and frees its name."""
    delegates.withdraw_application(request.auth)


@router.post("/account/invitations", response={204: None}, auth=DelegateToken())
def invite(request: DelegateRequest, body: Address) -> None:
    delegates.invite(request.auth, body.email)


@router.delete("/account/invitations/{id}", response={204: None}, auth=DelegateToken())
def withdraw_invitation(request: DelegateRequest, id: int) -> None:
    delegates.withdraw_invitation(request.auth, get_object_or_404(Invitation, pk=id))


@router.delete("/account/delegates/{id}", response={204: None}, auth=DelegateToken())
def remove_delegate(request: DelegateRequest, id: int) -> None:
    delegates.remove(request.auth, get_object_or_404(Delegate, pk=id, is_active=True))


@router.delete("/account/tokens/{id}", response={204: None}, auth=DelegateToken())
def revoke_token(request: DelegateRequest, id: int) -> None:
    """Tokens are made on the account page only, so that a leaked one cannot outlive its expiry."""
    tokens.revoke(request.auth, get_object_or_404(request.auth.tokens, pk=id))


@router.get("/bylaws", response=bylaws.Bylaws)
def current_bylaws(request: HttpRequest) -> bylaws.Bylaws:
    return bylaws.current()


@router.get("/about", response=About)
def about(request: HttpRequest) -> About:
    seated = roles.chair()
    return About(
        name=settings.CONSORTIUM_NAME,
        contact=settings.CONSORTIUM_CONTACT or None,
        chair=seated.public_name if seated else None,
    )


@router.get("/resolutions", response=list[ResolutionRecord])
def resolutions_in_force(request: HttpRequest) -> list[Resolution]:
    return resolutions.in_force()


@router.get("/resolutions/{topic}", response=list[ResolutionRecord])
def resolution_versions(request: HttpRequest, topic: Resolution.Topic) -> list[Resolution]:
    """Newest first."""
    return resolutions.history(topic.value)


@router.get("/audit", response=list[AuditLogEntry])
def audit_log(
    request: HttpRequest, topic: str = "", organisation: str = "", subject: str = ""
) -> QuerySet[AuditEntry]:
    """The hash chain of every act, oldest first. A topic is an act's first word, such as `vote`."""
    return entries(topic, organisation, subject)
