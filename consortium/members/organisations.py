"""An organisation's membership: it applies, is admitted, changes, and can be suspended."""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.text import slugify

from consortium.core.lock import global_lock
from consortium.members import audit_log, chair, mail
from consortium.members.models import Organisation
from consortium.spec.errors import Conflict, Refusal

Status = Organisation.Status

LONGEST_NAME = 120
# How long an applicant that has not been admitted keeps another from applying under its name.
NAME_RESERVED_FOR = timedelta(days=90)
# Joins a lapsed application's slug to its id. No name gives a slug with it.
_LAPSED = "--"


def tidy_name(name: str) -> str:
    name = " ".join(name.split())
    if not slugify(name):
        raise Refusal("The name needs at least one Latin letter or digit, for its web address.")
    if len(name) > LONGEST_NAME:
        raise Refusal(f"An organisation's name holds at most {LONGEST_NAME} characters.")
    return name


def _slug(name: str) -> str:
    return slugify(name)[:50]


def registered() -> QuerySet[Organisation]:
    return Organisation.objects.exclude(status=Status.LAPSED)


def namesakes(name: str) -> list[Organisation]:
    """Those that have this name, give or take punctuation, or have its address from a former."""
    return [each for each in registered() if _slug(name) in (each.slug, _slug(each.name))]


def first_with_slug(slug: str) -> Organisation:
    """The earliest to have had it, though its application may have lapsed since."""
    ever = Q(slug=slug) | Q(slug__startswith=f"{slug}{_LAPSED}")
    return Organisation.objects.filter(ever).earliest("pk")


def admitted() -> QuerySet[Organisation]:
    return Organisation.objects.exclude(admitted_at=None).select_related("affiliate_of")


def is_confirmed(applicant: Organisation) -> bool:
    """Whether anyone has followed the link that was mailed to the address that it gave."""
    return applicant.delegates.filter(is_active=True).exists()


def gives_way(organisation: Organisation) -> bool:
    """Whether it is only an application, and one that keeps nobody else from the name."""
    if organisation.status != Status.APPLICANT:
        return False
    expired = organisation.created_at + NAME_RESERVED_FOR <= timezone.now()
    return expired or not is_confirmed(organisation)


@global_lock()
def register(
    name: str,
    kind: str,
    *,
    website: str = "",
    statement: str = "",
    affiliate_of: Organisation | None = None,
) -> Organisation:
    """A new applicant, which can do nothing until it is admitted."""
    name = tidy_name(name)
    if kind not in Organisation.Kind.values:
        raise Refusal(f"The kind must be one of {', '.join(Organisation.Kind.values)}.")
    for taken in namesakes(name):
        raise Conflict(f"{taken} is already registered. Ask one of its delegates to invite you.")
    organisation = Organisation.objects.create(
        name=name,
        slug=_slug(name),
        kind=kind,
        website=website,
        statement=statement,
        affiliate_of=affiliate_of and (affiliate_of.affiliate_of or affiliate_of),
    )
    audit_log.record(None, "organisation.applied", organisation.slug, kind=kind)
    return organisation


@global_lock()
def lapse(applicant: Organisation) -> None:
    """Free its name and slug. The row stays, for the motions and log entries that speak of it."""
    audit_log.record(None, "organisation.lapsed", applicant.slug)
    applicant.status, applicant.slug = Status.LAPSED, f"{applicant.slug}{_LAPSED}{applicant.pk}"
    applicant.save(update_fields=["status", "slug"])
    applicant.affiliates.update(affiliate_of=None)


@global_lock()
def admit(organisation: Organisation) -> None:
    """Admit an applicant, or reinstate a suspended organisation."""
    organisation.status = Status.ACTIVE
    organisation.admitted_at = organisation.admitted_at or timezone.now()
    organisation.save(update_fields=["status", "admitted_at"])
    audit_log.record(None, "organisation.admitted", organisation.slug, kind=organisation.kind)
    role = organisation.get_kind_display().lower()
    mail.notify([organisation], f"{organisation} is admitted", f"Its role: {role}.", "/account/")


@global_lock()
def suspend(organisation: Organisation) -> None:
    organisation.status = Status.SUSPENDED
    organisation.save(update_fields=["status"])
    audit_log.record(None, "organisation.suspended", organisation.slug)
    body = "It cannot submit or vote until it is admitted again. Its published results stay."
    mail.notify([organisation], f"{organisation} is suspended", body, "/account/")
    chair.vacate(organisation, f"{organisation} is suspended.")


@global_lock()
def rename(organisation: Organisation, name: str) -> None:
    """The slug stays, so that links and the audit log still find it."""
    former, organisation.name = organisation.name, name
    organisation.save(update_fields=["name"])
    audit_log.record(None, "organisation.renamed", organisation.slug, before=former, after=name)


@global_lock()
def set_role(organisation: Organisation, kind: str) -> None:
    former, organisation.kind = organisation.kind, kind
    organisation.save(update_fields=["kind"])
    audit_log.record(
        None, "organisation.role_changed", organisation.slug, before=former, after=kind
    )
    if not organisation.is_member:
        chair.vacate(organisation, f"{organisation} is no longer a member.")


@global_lock()
def set_affiliation(organisation: Organisation, head: Organisation | None) -> None:
    """Join `head`'s bloc, bringing any affiliates along; or, with None, stand alone."""
    organisation.affiliate_of = head
    organisation.save(update_fields=["affiliate_of"])
    if head:
        organisation.affiliates.update(affiliate_of=head)
    slug = head.slug if head else None
    audit_log.record(None, "organisation.affiliation_changed", organisation.slug, affiliate_of=slug)
