"""Plain-text mail to delegates, written with the act that causes it and sent by the tick."""

import logging
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.core.mail import send_mail
from django.utils import timezone

from consortium.members.models import Delegate, Letter, Organisation

logger = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=5)
GIVE_UP_AFTER = timedelta(days=7)


def write(recipients: Iterable[str], subject: str, body: str, path: str = "") -> None:
    """Queue a letter to each address, ending with a link to `path` on this site."""
    # Subjects quote what users typed, and a line break there would start a new header.
    subject = " ".join(f"[{settings.CONSORTIUM_NAME}] {subject}".split())[:250]
    body = f"{body}\n\n{settings.SITE_URL}{path}\n" if path else body
    Letter.objects.bulk_create(
        Letter(recipient=to, subject=subject, body=body) for to in recipients
    )


def notify(organisations: Iterable[Organisation], subject: str, body: str, path: str = "") -> None:
    """Queue a letter to every delegate of these organisations."""
    delegates = Delegate.objects.filter(organisation__in=list(organisations), is_active=True)
    write(delegates.values_list("email", flat=True), subject, body, path)


def deliver() -> None:
    now = timezone.now()
    Letter.objects.filter(created_at__lt=now - GIVE_UP_AFTER).delete()
    for letter in Letter.objects.filter(due_at__lte=now).order_by("due_at", "pk")[:200]:
        unclaimed = Letter.objects.filter(pk=letter.pk, due_at=letter.due_at)
        if not unclaimed.update(due_at=now + RETRY_AFTER):
            continue
        try:
            send_mail(letter.subject, letter.body, None, [letter.recipient])
        except OSError:
            logger.exception("mail could not be sent", extra={"letter": letter.pk})
            return
        letter.delete()
