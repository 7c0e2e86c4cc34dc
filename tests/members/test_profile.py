"""Names, addresses, passwords and the chair's seat, as they change in life."""

from io import StringIO

import pytest
from django.core.management import call_command

from consortium.members import chair, delegates, organisations, roles, tokens
from consortium.members.models import Delegate
from consortium.spec.errors import Conflict
from tests.support.factories import PASSWORD, make_delegate, make_organisation
from tests.support.outbox import letters, link_for
from tests.support.pages import Visitor, text_of

pytestmark = pytest.mark.django_db
NEW = dict.fromkeys(("new_password1", "new_password2"), "another password for tests")


def log_in(email, password=PASSWORD):
    return Visitor().form("/login/").send(username=email, password=password)


def test_a_delegate_corrects_their_name():
    visitor = Visitor(make_delegate())
    assert "Right Name" in visitor.form("/account/name/").accepted(name=" Right  Name ")
    assert "Right Name" not in Visitor().read("/audit/")


def test_an_address_changes_only_once_its_own_delegate_follows_the_mail():
    delegate, taken = make_delegate(), make_delegate()
    visitor, moved = Visitor(delegate), {"email": "moved@new.example"}
    form = visitor.form("/account/address/")
    assert "not your password" in form.refused(**moved, password="a guess").text
    assert "already a delegate" in form.refused(email=taken.email, password=PASSWORD).text
    form.accepted(**moved, password=PASSWORD)
    link = link_for("moved@new.example")
    assert Visitor(taken).client.post(link).status_code == 403
    assert log_in("moved@new.example").status_code == 200

    visitor.form(link).accepted()
    assert log_in("moved@new.example").status_code == 302
    assert log_in(delegate.email).status_code == 200
    assert "moved@new.example" in letters(delegate, "address has changed")[0]
    assert "has been used" in text_of(visitor.client.get(link))


def test_the_address_of_a_removed_delegate_can_be_taken():
    delegate = make_delegate()
    delegates.remove(delegate, former := make_delegate(delegate.organisation))
    visitor = Visitor(delegate)
    visitor.form("/account/address/").accepted(email=former.email, password=PASSWORD)
    visitor.form(link_for(former, "Confirm")).accepted()
    assert Delegate.objects.get(email=former.email) == delegate


def test_a_reset_ends_the_lockout_and_says_that_tokens_survive_it():
    delegate = make_delegate()
    secret = tokens.issue(delegate, "script")
    for _ in range(8):
        log_in(delegate.email.upper(), "a guess")
    assert log_in(delegate.email).status_code == 429

    visitor = Visitor()
    visitor.form("/password/reset/").accepted(email=delegate.email)
    page = visitor.form(link_for(delegate, "Reset")).accepted(**NEW)
    for words in (page, *letters(delegate, "password is changed")):
        assert "Your password is changed" in words
        assert "tokens still work" in words
    assert tokens.authenticate(secret) == delegate
    assert log_in(delegate.email, NEW["new_password1"]).status_code == 302


def test_a_new_password_can_take_the_tokens_with_it():
    delegate = make_delegate()
    secret = tokens.issue(delegate, "script")
    form = Visitor(delegate).form("/password/")
    assert "tokens are revoked" in form.accepted(old_password=PASSWORD, revoke_tokens="on", **NEW)
    assert tokens.authenticate(secret) is None


def test_pages_name_the_chair_until_they_resign(client):
    seated, member = make_delegate(chair=True), make_delegate()
    pages = ("/about/", "/organisations/", "/proposals/")
    for page in pages:
        assert f"{seated.name} of {seated.organisation}" in Visitor().read(page)
    assert client.get("/api/v1/about").json()["chair"] == seated.public_name
    Visitor(seated).form("/account/resign/").accepted()
    for page in pages:
        assert "vacant" in Visitor().read(page)
    assert "has resigned" in letters(member, "chair is vacant")[0]


def test_a_suspended_members_delegate_loses_the_chair_for_good():
    seated = make_delegate(chair=True)
    organisations.suspend(seated.organisation)
    organisations.admit(seated.organisation)
    assert roles.chair() is None


def test_a_founding_chair_who_comes_late_does_not_sit_beside_the_elected_one():
    path = delegates.send_invitation(make_organisation(), "late@new.example", as_chair=True)
    chair.appoint(elected := make_delegate())
    delegates.accept(path.split("/")[2], "Late", PASSWORD)
    assert Delegate.objects.get(is_chair=True) == elected


def test_an_operator_invites_only_for_an_organisation_that_has_nobody_left():
    gone, member = make_delegate(chair=True), make_delegate()
    secret, slug = tokens.issue(gone, "script"), gone.organisation.slug
    words = ["invite_delegate", slug, "next@new.example", "--reason", "Its director wrote to us."]
    with pytest.raises(Conflict, match=f"still has {gone.email}"):
        call_command(*words)
    call_command(*words, "--departed", gone.email.upper(), stdout=StringIO())

    assert (tokens.authenticate(secret), roles.chair()) == (None, None)
    for told in (gone, member):
        assert "Its director wrote" in letters(told, "The operator has invited")[0]
    log = Visitor().read("/audit/?topic=operator")
    assert f"operator invite a new delegate for {gone.organisation}" in log
    assert "Its director wrote to us." in log
    form = Visitor().form(link_for("next@new.example"))
    assert str(gone.organisation) in form.accepted(name="Next", password=PASSWORD)
