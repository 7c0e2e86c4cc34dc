"""Motions on who belongs, under what name, in what role and bloc, and on who chairs."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Self

from django.db.models import QuerySet
from pydantic import Field

from consortium.governance.motions.base import Clause, Motion, Outdated
from consortium.governance.motions.terms import Choices, Input, MotionTerms, Name, Text
from consortium.members import chair, delegates, organisations, roles
from consortium.members.bylaws import Bylaws
from consortium.members.models import Delegate, Organisation
from consortium.spec.errors import Conflict, Refusal

Role, Status = Organisation.Kind, Organisation.Status
Slug = Annotated[Name, Field(description="An organisation's slug.")]


def find_organisation(slug: str) -> Organisation:
    if organisation := organisations.registered().filter(slug=slug).first():
        return organisation
    raise Refusal(f"No organisation has the slug {slug[:60]!r}.")


def _with_status(*statuses: str) -> Callable[[], Choices]:
    return lambda: Organisation.objects.filter(status__in=statuses).values_list("slug", "name")


_outside = _with_status(Status.APPLICANT, Status.SUSPENDED)
_active = _with_status(Status.ACTIVE)


def _admitted() -> Choices:
    return organisations.admitted().values_list("slug", "name")


def _admitted_with_roles() -> Choices:
    return [(o.slug, f"{o} ({o.get_kind_display().lower()})") for o in organisations.admitted()]


def _require_admitted(organisation: Organisation) -> None:
    if not organisation.admitted_at:
        raise Conflict(f"{organisation} has not been admitted.")


def _require_two_blocs(remaining: set[int], act: str) -> None:
    if len(remaining) < 2:
        raise Conflict(
            f"{act} would leave fewer than two independent voting members, "
            "and then no proposal could be seconded."
        )


def _require_others_can_vote(organisation: Organisation, act: str) -> None:
    if organisation.can_vote:
        others = roles.voting_members().exclude(pk=organisation.pk)
        _require_two_blocs({each.bloc for each in others}, act)


class _OnOrganisation(Motion):
    stored_as = {"organisation": "slug"}

    slug: str
    # A slug passes to a later application under the same name, of which this motion says nothing.
    organisation_id: int | None = None

    @classmethod
    def create(cls, terms: Any) -> Self:
        return cls._on(terms.organisation)

    @classmethod
    def _on(cls, slug: str, **fields: Any) -> Self:
        return cls(slug=slug, organisation_id=find_organisation(slug).pk, **fields)

    @property
    def organisation(self) -> Organisation:
        if self.organisation_id is None:
            return organisations.first_with_slug(self.slug)
        return Organisation.objects.get(pk=self.organisation_id)

    def also_notified(self) -> set[Organisation]:
        return {self.organisation}

    def clauses(self) -> Iterator[Clause]:
        organisation = self.organisation
        yield Clause("Organisation", organisation.name)
        yield Clause("Role", organisation.get_kind_display())
        if organisation.affiliate_of:
            yield Clause("Shares a vote with", organisation.affiliate_of.name)

    def repeats(self, earlier: Self) -> bool:
        return self.terms() == earlier.terms()


class AdmitMember(_OnOrganisation):
    kind = "admit_member"
    label = "Admit an organisation"
    purpose = "An applicant joins in the role that it asked for, or a suspended one returns."

    class Terms(MotionTerms):
        organisation: Annotated[Slug, Input(choices=_outside)]

    def heading(self) -> str:
        return f"Admit {self.organisation}"

    def clauses(self) -> Iterator[Clause]:
        yield from super().clauses()
        yield Clause("Website", self.organisation.website or "None given")
        yield Clause("Its statement", self.organisation.statement or "None given")

    def cautions(self) -> Iterator[str]:
        if not organisations.is_confirmed(self.organisation):
            yield "Nobody has yet answered the mail to the address that this applicant gave."

    def check(self, rules: Bylaws) -> None:
        if self.organisation.status == Status.ACTIVE:
            raise Conflict(f"{self.organisation} has already been admitted.")
        if self.organisation.status == Status.LAPSED:
            raise Conflict(f"This application of {self.organisation} was withdrawn or replaced.")

    def enact(self, rules: Bylaws) -> None:
        organisations.admit(self.organisation)


class SuspendMember(_OnOrganisation):
    kind = "suspend_member"
    label = "Suspend an organisation"
    purpose = "An organisation can neither submit nor vote until it is admitted again."

    class Terms(MotionTerms):
        organisation: Annotated[Slug, Input(choices=_active)]

    def heading(self) -> str:
        return f"Suspend {self.organisation}"

    def cautions(self) -> Iterator[str]:
        if self.organisation.delegates.filter(is_chair=True).exists():
            yield "Its delegate is the chair, and would lose the seat."

    def check(self, rules: Bylaws) -> None:
        organisation = self.organisation
        if organisation.status != Status.ACTIVE:
            raise Conflict(f"{organisation} is not active, so it cannot be suspended.")
        _require_others_can_vote(organisation, f"Suspending {organisation}")

    def enact(self, rules: Bylaws) -> None:
        organisations.suspend(self.organisation)


class RenameMember(_OnOrganisation):
    kind = "rename_member"
    label = "Rename an organisation"
    purpose = "An organisation takes a new name, and keeps its results and its address."
    stored_as = {"organisation": "slug", "name": "after"}

    before: str
    after: str

    class Terms(MotionTerms):
        organisation: Annotated[Slug, Input(choices=_admitted)]
        name: Annotated[Text, Field(max_length=organisations.LONGEST_NAME), Input("New name")]

    @classmethod
    def create(cls, terms: Terms) -> Self:
        before = find_organisation(terms.organisation).name
        return cls._on(terms.organisation, before=before, after=organisations.tidy_name(terms.name))

    def heading(self) -> str:
        return f"Rename {self.before} as {self.after}"

    def clauses(self) -> Iterator[Clause]:
        yield Clause("Organisation", self.before, f"/organisations/{self.slug}/")
        yield Clause("New name", self.after)
        yield Clause("Effect", "Its address stays. What has been signed keeps the former name.")

    def check(self, rules: Bylaws) -> None:
        _require_admitted(organisation := self.organisation)
        if organisation.name == self.after:
            raise Conflict(f"It is already called {self.after}.")
        if organisation.name != self.before:
            raise Outdated(f"Another motion has since renamed it, as {organisation}.")
        for other in organisations.namesakes(self.after):
            if other != organisation and other.admitted_at:
                raise Conflict(f"{other} is already registered under that name.")

    def enact(self, rules: Bylaws) -> None:
        delegates.end_applications_named(self.after)
        organisations.rename(self.organisation, self.after)


class ChangeRole(_OnOrganisation):
    kind = "change_role"
    label = "Change an organisation's role"
    purpose = "An organisation becomes a voting member, an associate or a vendor."
    stored_as = {"organisation": "slug", "role": "after"}

    before: str
    after: str

    class Terms(MotionTerms):
        organisation: Annotated[Slug, Input(choices=_admitted_with_roles)]
        role: Annotated[
            Literal["voting", "associate", "vendor"],
            Input("New role", choices=lambda: Role.choices),
        ]

    @classmethod
    def create(cls, terms: Terms) -> Self:
        before = find_organisation(terms.organisation).kind
        return cls._on(terms.organisation, before=before, after=terms.role)

    def heading(self) -> str:
        return f"Change the role of {self.organisation} to {Role(self.after).label.lower()}"

    def clauses(self) -> Iterator[Clause]:
        yield Clause("Organisation", self.organisation.name, f"/organisations/{self.slug}/")
        yield Clause("Role", f"{Role(self.before).label} → {Role(self.after).label}")

    def cautions(self) -> Iterator[str]:
        if self.after == Role.VENDOR and self.organisation.delegates.filter(is_chair=True).exists():
            yield "Its delegate is the chair, and would lose the seat."

    def check(self, rules: Bylaws) -> None:
        _require_admitted(organisation := self.organisation)
        if organisation.kind == self.after:
            raise Conflict(f"{organisation} already has this role.")
        if organisation.kind != self.before:
            raise Outdated(f"Another motion has since changed the role of {organisation}.")
        _require_others_can_vote(organisation, "This")

    def enact(self, rules: Bylaws) -> None:
        organisations.set_role(self.organisation, self.after)


class ChangeAffiliation(_OnOrganisation):
    """An organisation joins another's bloc with its own affiliates, or leaves its bloc."""

    kind = "change_affiliation"
    label = "Change an affiliation"
    purpose = "After a merger or a sale, an organisation shares another's vote, or has its own."

    affiliate_of: str | None = None

    class Terms(MotionTerms):
        organisation: Annotated[Slug, Input(choices=_admitted)]
        affiliate_of: Annotated[
            str,
            Input(
                "Shares a vote with",
                choices=lambda: [("", "Nobody: it leaves its bloc"), *_admitted()],
            ),
        ] = Field("", max_length=400, description="A slug, or empty to stand alone.")

    @classmethod
    def create(cls, terms: Terms) -> Self:
        partner = find_organisation(terms.affiliate_of).slug if terms.affiliate_of else None
        return cls._on(terms.organisation, affiliate_of=partner)

    @property
    def partner(self) -> Organisation | None:
        return find_organisation(self.affiliate_of) if self.affiliate_of else None

    def heading(self) -> str:
        if self.partner:
            return f"Make {self.organisation} an affiliate of {self.partner}"
        return f"End the affiliation of {self.organisation}"

    def clauses(self) -> Iterator[Clause]:
        yield Clause("Organisation", self.organisation.name, f"/organisations/{self.slug}/")
        if partner := self.partner:
            yield Clause("Shares a vote with", partner.name, f"/organisations/{partner.slug}/")
            yield Clause("Effect", "Any affiliates of its own go with it.")
        else:
            yield Clause("Shares a vote with", "Nobody")

    def also_notified(self) -> set[Organisation]:
        return {self.organisation, self.partner or self.organisation}

    def check(self, rules: Bylaws) -> None:
        _require_admitted(organisation := self.organisation)
        if (partner := self.partner) is None:
            if not organisation.affiliate_of:
                raise Conflict(f"{organisation} is nobody's affiliate.")
            return
        _require_admitted(partner)
        if partner.bloc == organisation.bloc:
            raise Conflict(f"{organisation} and {partner} are already one bloc.")
        blocs = {
            partner.bloc if organisation.pk in (each.pk, each.bloc) else each.bloc
            for each in roles.voting_members()
        }
        _require_two_blocs(blocs, "This")

    def enact(self, rules: Bylaws) -> None:
        head = self.partner and (self.partner.affiliate_of or self.partner)
        organisations.set_affiliation(self.organisation, head)


def _members_delegates() -> QuerySet[Delegate]:
    return Delegate.objects.filter(organisation__in=roles.members(), is_active=True)


def _candidates() -> Choices:
    eligible = _members_delegates().filter(is_chair=False).select_related("organisation")
    return [(each.email, f"{each}, {each.organisation}") for each in eligible]


class AppointChair(Motion):
    kind = "appoint_chair"
    label = "Appoint the chair"
    purpose = "A member's delegate runs the process, with no extra vote."
    stored_as = {"email": "delegate.email"}

    delegate_id: int

    class Terms(MotionTerms):
        email: Annotated[Name, Input("Delegate", choices=_candidates)]

    @classmethod
    def create(cls, terms: Terms) -> Self:
        if delegate := _members_delegates().filter(email__iexact=terms.email.strip()).first():
            return cls(delegate_id=delegate.pk)
        raise Refusal(f"{terms.email[:100]!r} is not the address of a member's delegate.")

    @property
    def delegate(self) -> Delegate:
        return Delegate.objects.get(pk=self.delegate_id)

    def heading(self) -> str:
        return f"Appoint {self.delegate.public_name} as chair"

    def clauses(self) -> Iterator[Clause]:
        yield Clause("Chair", self.delegate.public_name)

    def check(self, rules: Bylaws) -> None:
        delegate = self.delegate
        if delegate.is_chair:
            raise Conflict("This delegate is already the chair.")
        if not (delegate.is_active and delegate.organisation.is_member):
            raise Conflict("This person is no longer a member's delegate.")

    def enact(self, rules: Bylaws) -> None:
        chair.appoint(self.delegate)
