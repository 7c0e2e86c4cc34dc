"""An organisation's standing: it applies, is admitted, and can be suspended."""

from django.utils import timezone
from django.utils.text import slugify

from consortium.members import audit, mail
from consortium.members.models import Organisation
from consortium.spec.errors import Conflict, Refusal


@audit.one_act_at_a_time()
def register(
    name: str,
    kind: str,
    *,
    website: str = "",
    statement: str = "",
    affiliate_of: Organisation | None = None,
) -> Organisation:
    """A new applicant, which can do nothing until it is admitted."""
    name = " ".join(name.split())
    slug = slugify(name)[:50]
    if not slug:
        raise Refusal("The name needs at least one Latin letter or digit, for its web address.")
    if kind not in Organisation.Kind.values:
        raise Refusal(f"The kind must be one of {', '.join(Organisation.Kind.values)}.")
    if taken := Organisation.objects.filter(slug=slug).first():
        raise Conflict(f"{taken} is already registered. Ask one of its delegates to invite you.")
    organisation = Organisation.objects.create(
        name=name,
        slug=slug,
        kind=kind,
        website=website,
        statement=statement,
        affiliate_of=affiliate_of and (affiliate_of.affiliate_of or affiliate_of),
    )
    audit.record(None, "organisation.applied", slug, kind=kind)
    return organisation


@audit.one_act_at_a_time()
def admit(organisation: Organisation) -> None:
    """Admit an applicant, or reinstate a suspended organisation."""
    organisation.status = Organisation.Status.ACTIVE
    organisation.admitted_at = organisation.admitted_at or timezone.now()
    organisation.save(update_fields=["status", "admitted_at"])
    audit.record(None, "organisation.admitted", organisation.slug, kind=organisation.kind)
    role = organisation.get_kind_display().lower()
    mail.notify([organisation], f"{organisation} is admitted", f"Its role: {role}.", "/account/")


@audit.one_act_at_a_time()
def suspend(organisation: Organisation) -> None:
    organisation.status = Organisation.Status.SUSPENDED
    organisation.save(update_fields=["status"])
    audit.record(None, "organisation.suspended", organisation.slug)
    body = "It cannot submit or vote until it is admitted again. Its published results stay."
    mail.notify([organisation], f"{organisation} is suspended", body, "/account/")
