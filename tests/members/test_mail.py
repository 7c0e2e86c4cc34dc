"""Mail, through a real SMTP server."""

from email import message_from_bytes, policy

import pytest
from django.utils import timezone

from consortium.members import mail
from consortium.members.models import OutboxMail, Retry
from tests.support.stand_ins.mail_server import mail_server

pytestmark = pytest.mark.django_db


@pytest.fixture
def postbox(settings):
    with mail_server() as postbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", postbox.port
        yield postbox


def test_a_letter_arrives_as_it_was_written(postbox):
    mail.write(["a@b.example"], "Grüße", "Ein Satz.\n.\nNoch einer: 模型", "/queue/")
    mail.deliver()
    letter = message_from_bytes(postbox.received[0].content, policy=policy.default)
    assert letter["Subject"] == "[LM Consortium] Grüße"
    assert letter.get_content().splitlines()[:3] == ["Ein Satz.", ".", "Noch einer: 模型"]


@pytest.mark.parametrize("address", ["gone@b.example", "two@at@signs.example"])
def test_a_refused_address_holds_up_no_other_letter(postbox, address):
    postbox.unknown.add(address)
    mail.write([address, "a@b.example", "c@b.example"], "News", "text")
    mail.deliver()
    assert [each.rcpt_tos for each in postbox.received] == [["a@b.example"], ["c@b.example"]]
    assert OutboxMail.objects.get().recipient == address
    assert address in Retry.objects.get().cause


def test_a_silent_server_costs_one_deadline_and_loses_nothing(postbox, monkeypatch):
    mail.write(["a@b.example", "c@b.example"], "News", "text")
    postbox.silent = True
    with monkeypatch.context() as patch:
        patch.setattr(mail, "SECONDS_A_LETTER", 0.2)
        mail.deliver()
    assert Retry.objects.get().subject == "the mail server"
    assert OutboxMail.objects.filter(due_at__lte=timezone.now()).count() == 1, "one was not tried"

    postbox.silent = False
    OutboxMail.objects.update(due_at=timezone.now())
    mail.deliver()
    assert {each.rcpt_tos[0] for each in postbox.received} == {"a@b.example", "c@b.example"}
    assert not OutboxMail.objects.exists() and not Retry.objects.exists()
