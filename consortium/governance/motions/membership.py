"""Motions on who belongs, under what name, in what role and bloc, and on who chairs."""

from collections.abc import Iterator
from typing import Any, Self

from consortium.governance.models import Kind
from consortium.governance.motions.base import Clause, Motion, Outdated
from consortium.governance.motions.rules import AmendBylaws as AmendBylaws
from consortium.members import chair, delegates, organisations, roles
from consortium.members.bylaws import Bylaws
from consortium.members.models import Delegate, Organisation
from consortium.spec.errors import Conflict, Refusal

Role, Status = Organisation.Kind, Organisation.Status


def find_organisation(slug: str) -> Organisation:
    if organisation := Organisation.objects.exclude(status=Status.LAPSED).filter(slug=slug).first():
        return organisation
    raise Refusal(f"No organisation has the slug {slug[:60]!r}.")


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
    slug: str
    # A slug passes to a later application under the same name, of which this motion says nothing.
    organisation_id: int | None = None

    @classmethod
    def _on(cls, slug: str, **fields: Any) -> Self:
        return cls(slug=slug, organisation_id=find_organisation(slug).pk, **fields)

    @property
    def organisation(self) -> Organisation:
        if self.organisation_id is None:
            return organisations.first_with_slug(self.slug)
        return Organisation.objects.get(pk=self.organisation_id)

    def terms(self) -> dict[str, Any]:
        return {"organisation": self.slug}

    def outsiders(self) -> set[Organisation]:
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
    """It also reinstates a suspended organisation."""

    kind = Kind.ADMIT_MEMBER

    @classmethod
    def create(cls, organisation: str) -> Self:
        return cls._on(organisation)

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
    kind = Kind.SUSPEND_MEMBER

    @classmethod
    def create(cls, organisation: str) -> Self:
        return cls._on(organisation)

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
    kind = Kind.RENAME_MEMBER

    before: str
    after: str

    @classmethod
    def create(cls, organisation: str, name: str) -> Self:
        before = find_organisation(organisation).name
        return cls._on(organisation, before=before, after=organisations.tidy_name(name))

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"name": self.after}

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
    kind = Kind.CHANGE_ROLE

    before: str
    after: str

    @classmethod
    def create(cls, organisation: str, role: str) -> Self:
        if role not in Role.values:
            raise Refusal(f"A role is one of {', '.join(Role.values)}.")
        return cls._on(organisation, before=find_organisation(organisation).kind, after=role)

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"role": self.after}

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

    kind = Kind.CHANGE_AFFILIATION

    affiliate_of: str | None = None

    @classmethod
    def create(cls, organisation: str, affiliate_of: str = "") -> Self:
        partner = find_organisation(affiliate_of).slug if affiliate_of else None
        return cls._on(organisation, affiliate_of=partner)

    @property
    def partner(self) -> Organisation | None:
        return find_organisation(self.affiliate_of) if self.affiliate_of else None

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"affiliate_of": self.affiliate_of or ""}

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

    def outsiders(self) -> set[Organisation]:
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


class AppointChair(Motion):
    kind = Kind.APPOINT_CHAIR

    delegate_id: int

    @classmethod
    def create(cls, email: str) -> Self:
        eligible = Delegate.objects.filter(organisation__in=roles.members(), is_active=True)
        if delegate := eligible.filter(email__iexact=email.strip()).first():
            return cls(delegate_id=delegate.pk)
        raise Refusal(f"{email[:100]!r} is not the address of a member's delegate.")

    @property
    def delegate(self) -> Delegate:
        return Delegate.objects.get(pk=self.delegate_id)

    def terms(self) -> dict[str, Any]:
        return {"email": self.delegate.email}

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
