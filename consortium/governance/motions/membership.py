"""Motions on the consortium itself: who belongs, who chairs, and by what rules."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

from consortium.governance.models import Kind
from consortium.governance.motions.base import Clause, Motion
from consortium.members import bylaws, delegates, organisations, roles
from consortium.members.bylaws import Bylaws
from consortium.members.models import Delegate, Organisation
from consortium.spec.errors import Conflict, Refusal


class _OnOrganisation(Motion):
    slug: str

    @classmethod
    def draw_up(cls, organisation: str) -> Self:
        if not Organisation.objects.filter(slug=organisation).exists():
            raise Refusal(f"No organisation has the slug {organisation[:60]!r}.")
        return cls(slug=organisation)

    @property
    def organisation(self) -> Organisation:
        return Organisation.objects.get(slug=self.slug)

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


class AdmitMember(_OnOrganisation):
    """It also reinstates a suspended organisation."""

    kind = Kind.ADMIT_MEMBER

    def heading(self) -> str:
        return f"Admit {self.organisation}"

    def clauses(self) -> Iterator[Clause]:
        yield from super().clauses()
        yield Clause("Website", self.organisation.website or "None given")
        yield Clause("Its statement", self.organisation.statement or "None given")

    def check(self, rules: Bylaws) -> None:
        if self.organisation.status == Organisation.Status.ACTIVE:
            raise Conflict(f"{self.organisation} has already been admitted.")

    def enact(self, rules: Bylaws) -> None:
        organisations.admit(self.organisation)


class SuspendMember(_OnOrganisation):
    kind = Kind.SUSPEND_MEMBER

    def heading(self) -> str:
        return f"Suspend {self.organisation}"

    def check(self, rules: Bylaws) -> None:
        organisation = self.organisation
        if organisation.status != Organisation.Status.ACTIVE:
            raise Conflict(f"{organisation} is not active, so it cannot be suspended.")
        remaining = {each.bloc for each in roles.voting_members() if each != organisation}
        if organisation.can_vote and len(remaining) < 2:
            raise Conflict(
                f"Suspending {organisation} would leave fewer than two independent voting "
                "members, and then no proposal could be seconded."
            )

    def enact(self, rules: Bylaws) -> None:
        organisations.suspend(self.organisation)


class AppointChair(Motion):
    kind = Kind.APPOINT_CHAIR

    delegate_id: int

    @classmethod
    def draw_up(cls, email: str) -> Self:
        eligible = Delegate.objects.filter(organisation__in=roles.members(), is_active=True)
        if delegate := eligible.filter(email__iexact=email.strip()).first():
            return cls(delegate_id=delegate.pk)
        raise Refusal(f"{email[:100]!r} is not the address of a member's delegate.")

    @property
    def delegate(self) -> Delegate:
        return Delegate.objects.get(pk=self.delegate_id)

    def terms(self) -> dict[str, Any]:
        return {"email": self.delegate.email}

    def _nominee(self) -> str:
        # Proposals are public, and a delegate without a name would be shown by their address.
        return f"{self.delegate.name or 'a delegate'} of {self.delegate.organisation}"

    def heading(self) -> str:
        return f"Appoint {self._nominee()} as chair"

    def clauses(self) -> Iterator[Clause]:
        yield Clause("Chair", self._nominee())

    def check(self, rules: Bylaws) -> None:
        delegate = self.delegate
        if delegate.is_chair:
            raise Conflict("This delegate is already the chair.")
        if not (delegate.is_active and delegate.organisation.is_member):
            raise Conflict("This person is no longer a member's delegate.")

    def enact(self, rules: Bylaws) -> None:
        delegates.appoint_chair(self.delegate)


class AmendBylaws(Motion):
    """Only the rules that it changes are named, so amendments to different rules can both pass."""

    kind = Kind.AMEND_BYLAWS
    needs_supermajority = True

    before: dict[str, int | float | str]
    after: dict[str, int | float | str]

    @classmethod
    def draw_up(cls, changes: Mapping[str, Any]) -> Self:
        present, amended = bylaws.current().to_json(), bylaws.amended(changes).to_json()
        after = {name: value for name, value in amended.items() if value != present[name]}
        if not after:
            raise Refusal("This changes none of the bylaws.")
        return cls(before={name: present[name] for name in after}, after=after)

    def terms(self) -> dict[str, Any]:
        return {"changes": self.after}

    def heading(self) -> str:
        return f"Amend the bylaws: {', '.join(sorted(self.after))}"

    def clauses(self) -> Iterator[Clause]:
        for name in sorted(self.after):
            change = " → ".join(str(v[name]).removesuffix(".0") for v in (self.before, self.after))
            yield Clause(name, f"{change}. {Bylaws.model_fields[name].description}")

    def check(self, rules: Bylaws) -> None:
        present = bylaws.current().to_json()
        for name, value in self.before.items():
            if present[name] != value:
                raise Conflict(f"Another motion has since changed {name}, to {present[name]}.")

    def enact(self, rules: Bylaws) -> None:
        bylaws.adopt(self.after)
