"""Applications, one's own organisation, the bylaws and the audit log."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Field, Router, Schema, Status
from ninja.pagination import paginate

from consortium.api.base import DelegateToken, Paging, delegate_of
from consortium.members import audit, bylaws, delegates, tokens
from consortium.members.models import AuditEntry, Delegate, Invitation, Organisation
from consortium.runs import submissions

router = Router(tags=["members"])


class Application(Schema):
    name: str = Field(max_length=120)
    kind: Organisation.Kind
    email: str = Field(max_length=254, description="The first delegate, who is invited by mail.")
    website: str = Field("", max_length=200, pattern=r"^(https?://\S+)?$")
    statement: str = Field("", max_length=4000)
    affiliate_of: str | None = Field(None, description="The slug of an affiliated organisation.")


class Standing(Schema):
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


class Account(Schema):
    email: str
    is_chair: bool
    organisation: Standing
    submissions_left: int
    delegates: list[Person]
    invitations: list[Person]
    tokens: list[Token]


class Address(Schema):
    email: str = Field(max_length=254)


class Entry(Schema):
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
        return audit.public_fields(entry)["at"]


@router.post("/applications", response={201: Standing})
def apply(request: HttpRequest, body: Application) -> Status[Organisation]:
    """Apply to join. The members admit an organisation by vote."""
    head = get_object_or_404(Organisation, slug=body.affiliate_of) if body.affiliate_of else None
    fields = body.model_dump(exclude={"affiliate_of"})
    return Status(201, delegates.apply(**fields, affiliate_of=head))


@router.get("/account", response=Account, auth=DelegateToken())
def account(request: HttpRequest) -> dict[str, Any]:
    delegate = delegate_of(request)
    organisation = delegate.organisation
    return {
        "email": delegate.email,
        "is_chair": delegate.is_chair,
        "organisation": organisation,
        "submissions_left": submissions.quota_left(organisation),
        "delegates": organisation.delegates.filter(is_active=True),
        "invitations": delegates.open_invitations().filter(organisation=organisation),
        "tokens": tokens.live_tokens().filter(delegate=delegate),
    }


@router.post("/account/invitations", response={204: None}, auth=DelegateToken())
def invite(request: HttpRequest, body: Address) -> None:
    delegates.invite(delegate_of(request), body.email)


@router.delete("/account/invitations/{id}", response={204: None}, auth=DelegateToken())
def withdraw_invitation(request: HttpRequest, id: int) -> None:
    delegates.withdraw_invitation(delegate_of(request), get_object_or_404(Invitation, pk=id))


@router.delete("/account/delegates/{id}", response={204: None}, auth=DelegateToken())
def remove_delegate(request: HttpRequest, id: int) -> None:
    delegates.remove(delegate_of(request), get_object_or_404(Delegate, pk=id, is_active=True))


@router.delete("/account/tokens/{id}", response={204: None}, auth=DelegateToken())
def revoke_token(request: HttpRequest, id: int) -> None:
    """Tokens are made on the account page only, so that a leaked one cannot outlive its expiry."""
    delegate = delegate_of(request)
    tokens.revoke(delegate, get_object_or_404(delegate.tokens, pk=id))


@router.get("/bylaws", response=bylaws.Bylaws)
def current_bylaws(request: HttpRequest) -> bylaws.Bylaws:
    return bylaws.current()


@router.get("/audit", response=list[Entry])
@paginate(Paging)
def audit_log(request: HttpRequest) -> QuerySet[AuditEntry]:
    """The hash chain of every act, oldest first."""
    return AuditEntry.objects.defer("sealed").order_by("number")
