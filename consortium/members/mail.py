"""Plain-text mail to delegates, written with the act that causes it and sent by the tick."""

import smtplib
from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.core.mail import send_mail
from django.utils import timezone

from consortium.members import retries
from consortium.members.models import Delegate, Organisation, OutboxMail
from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.hub import deadlines

RETRY_AFTER = timedelta(minutes=5)
GIVE_UP_AFTER = timedelta(days=7)
SECONDS_A_LETTER = 30
SENDING = "Sending mail"
SERVER = "the mail server"


def write(recipients: Iterable[str], subject: str, body: str, path: str = "") -> None:
    """Queue a letter to each address, ending with a link to `path` on this site."""
    # Subjects quote what users typed, and a line break there would start a new header.
    subject = " ".join(f"[{settings.CONSORTIUM_NAME}] {subject}".split())[:250]
    body = f"{body}\n\n{settings.SITE_URL}{path}\n" if path else body
    OutboxMail.objects.bulk_create(
        OutboxMail(recipient=to, subject=subject, body=body) for to in recipients
    )


def notify(organisations: Iterable[Organisation], subject: str, body: str, path: str = "") -> None:
    """Queue a letter to every delegate of these organisations."""
    delegates = Delegate.objects.filter(organisation__in=list(organisations), is_active=True)
    write(delegates.values_list("email", flat=True), subject, body, path)


class _ServerDown(Unavailable):
    """The next letter would fare no better."""


def deliver() -> None:
    """A letter that is refused waits alone. A server that is down ends the round."""
    now = timezone.now()
    OutboxMail.objects.filter(created_at__lt=now - GIVE_UP_AFTER).delete()
    outage: list[_ServerDown] = []

    def send(letter: OutboxMail) -> None:
        if outage:
            return
        try:
            _send(letter)
        except _ServerDown as error:
            outage.append(error)
            retries.note(SENDING, SERVER, error)

    due = OutboxMail.objects.filter(due_at__lte=now).order_by("due_at", "pk")
    retries.each(SENDING, due, send, most=200)


def _send(letter: OutboxMail) -> None:
    """The letter is claimed for the time of the attempt, so that two ticks do not both send it."""
    row = OutboxMail.objects.filter(pk=letter.pk)
    if not row.filter(due_at=letter.due_at).update(due_at=timezone.now() + RETRY_AFTER):
        return
    try:
        deadlines.within(
            SECONDS_A_LETTER,
            lambda: send_mail(letter.subject, letter.body, None, [letter.recipient]),
        )
    except (smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError) as error:
        raise Refusal(f"The letter to {letter.recipient} was refused: {error}") from error
    except OSError as error:
        raise _ServerDown(f"It takes no mail ({error!r}). Check EMAIL_URL.") from error
    row.delete()
    retries.clear(SENDING, SERVER)
