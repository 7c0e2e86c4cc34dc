import re
from datetime import timedelta

import pytest
from django.utils import timezone

from consortium.members import delegates, mail, tokens
from consortium.members.models import ApiToken, Delegate, Invitation, Organisation, OutboxMail
from consortium.runs.execution import workers
from consortium.spec.errors import Conflict, Forbidden
from tests.support.factories import PASSWORD, bearer, make_delegate

pytestmark = pytest.mark.django_db


def mailed_path(mailoutbox, address):
    mail.deliver()
    letter = [each for each in mailoutbox if each.to == [address]][-1]
    return re.search(r"http://[^/]+(/\S+)", letter.body)[1]


def log_in(client, email, password=PASSWORD):
    return client.post("/login/", {"username": email, "password": password})


def test_an_applicant_follows_its_mail_and_waits_for_the_vote(client, mailoutbox):
    member = make_delegate()
    client.post("/apply/", {"name": "New  Lab", "kind": "vendor", "email": "first@new.example"})
    assert mailed_path(mailoutbox, member.email) == "/waiting/"
    path = mailed_path(mailoutbox, "first@new.example")
    assert "too short" in client.post(path, {"name": "First", "password": "short"}).text
    page = client.post(path, {"name": "First", "password": PASSWORD}, follow=True)
    assert "awaits the members" in page.text
    assert client.get("/submit/").status_code == 403
    assert client.get(path).status_code == 409


def test_an_application_that_is_refused_leaves_nothing(client):
    taken = make_delegate(name="Taken")
    for name, email in (("TAKEN", "a@b.example"), ("Fresh", taken.email), ("Fresh", "no address")):
        body = {"name": name, "kind": "voting", "email": email}
        assert client.post("/api/v1/applications", body, "application/json").status_code in (
            409,
            422,
        )
    assert Organisation.objects.count() == 1


def test_an_invitation_expires():
    secret = delegates.send_invitation(make_delegate().organisation, "a@b.example").split("/")[2]
    Invitation.objects.update(expires_at=timezone.now())
    with pytest.raises(Conflict, match="expired"):
        delegates.accept(secret, "Late", PASSWORD)


def test_removal_ends_logins_tokens_and_invitations(client):
    staying = make_delegate()
    leaving = make_delegate(staying.organisation)
    headers = bearer(leaving)
    delegates.invite(leaving, "friend@b.example")
    log_in(client, leaving.email.upper())
    assert client.get("/account/").status_code == 200

    with pytest.raises(Forbidden):
        delegates.remove(make_delegate(), leaving)
    delegates.remove(staying, leaving)
    assert client.get("/account/").status_code == 302
    assert client.get("/api/v1/account", headers=headers).status_code == 401
    assert not Invitation.objects.exists()
    with pytest.raises(Conflict, match="last delegate"):
        delegates.remove(staying, staying)


def test_a_token_is_stored_hashed_and_can_expire_or_be_revoked():
    delegate = make_delegate()
    expiring, revoked = tokens.issue(delegate, "a", days=1), tokens.issue(delegate, "b")
    assert tokens.authenticate(expiring) == tokens.authenticate(revoked) == delegate
    assert expiring not in str(list(ApiToken.objects.values()))
    ApiToken.objects.filter(name="a").update(expires_at=timezone.now() - timedelta(seconds=1))
    tokens.revoke(delegate, ApiToken.objects.get(name="b"))
    assert tokens.authenticate(expiring) is tokens.authenticate(revoked) is None


def test_workers_and_delegates_tokens_are_not_interchangeable():
    assert tokens.authenticate(workers.enrol("machine")[1]) is None
    assert workers.authenticate(tokens.issue(make_delegate(), "a")) is None


def test_a_forgotten_password_is_reset_by_mail(client, mailoutbox):
    delegate, new = make_delegate(), "another password for tests"
    client.post("/password/reset/", {"email": delegate.email})
    form = client.get(mailed_path(mailoutbox, delegate.email)).url
    client.post(form, {"new_password1": new, "new_password2": new})
    assert Delegate.objects.get().check_password(new)


def test_guessing_passwords_is_throttled(client):
    delegate = make_delegate()
    for attempt in range(8):
        log_in(client, delegate.email.upper() if attempt % 2 else delegate.email, "a guess")
    assert log_in(client, delegate.email).status_code == 429


def test_a_subject_cannot_start_a_header(mailoutbox):
    mail.write(["a@b.example"], "Hello\r\nBcc: all@b.example", "text")
    mail.deliver()
    assert mailoutbox[0].subject == "[LM Consortium] Hello Bcc: all@b.example"
    assert not OutboxMail.objects.exists()


def test_mail_outlives_an_outage_of_the_mail_server(settings, mailoutbox):
    from tests.support.environment import free_port

    working = settings.EMAIL_BACKEND
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    mail.write(["a@b.example"], "Kept", "text")
    mail.deliver()
    settings.EMAIL_BACKEND = working
    OutboxMail.objects.update(due_at=timezone.now())
    mail.deliver()
    assert [letter.to for letter in mailoutbox] == [["a@b.example"]]
