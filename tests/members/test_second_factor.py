import base64
import re
from io import StringIO

import pytest
from django.core.management import call_command
from django_otp.oath import totp

from consortium.members import delegates, second_factor
from tests.support.factories import PASSWORD, bearer, make_delegate, set_bylaws
from tests.support.outbox import letters
from tests.support.pages import Visitor

pytestmark = pytest.mark.django_db
PAGE = "/account/second-factor/"
QUOTA = {"changes": {"submission_quota": 3}}


class Phone:
    """It learns the key from the page, as a person would."""

    def __init__(self, delegate):
        self.delegate, self.visitor = delegate, Visitor(delegate)
        form = self.visitor.form(PAGE)
        self.key = base64.b32decode(re.search(r"key: ((\w{4} ){8})", form.text)[1].replace(" ", ""))
        self.first = self.code(0)
        page = form.send(code=self.first, password=PASSWORD).text
        self.recovery = re.search(r'id="codes">([^<]+)', page)[1].split()
        delegate.refresh_from_db()

    def code(self, steps_ahead=1):
        return f"{totp(self.key, drift=steps_ahead):06}"


def past_the_password(delegate, path="/login/"):
    visitor = Visitor()
    response = visitor.form(path).send(username=delegate.email, password=PASSWORD)
    return visitor.form(response["Location"])


def is_in(visitor):
    return visitor.client.get("/account/").status_code == 200


def test_a_login_takes_a_code_and_each_code_once(clock):
    delegate = make_delegate()
    elsewhere, phone = Visitor(delegate), Phone(delegate)
    assert is_in(phone.visitor)
    assert not is_in(elsewhere)

    form = past_the_password(delegate, "/login/?next=/waiting/")
    assert not is_in(form.visitor)
    assert "has been used" in form.refused(code=phone.first).text
    clock.skip(seconds=2)
    assert "Waiting for you Nothing" in form.accepted(code=phone.code())


def test_a_recovery_code_works_once_however_it_is_typed():
    phone = Phone(delegate := make_delegate())
    assert len(set(phone.recovery)) == 10
    past_the_password(delegate).accepted(code=phone.recovery[0].upper().replace("-", " "))
    assert "9 left" in letters(delegate, "recovery code was used")[0]
    assert "wrong" in past_the_password(delegate).refused(code=phone.recovery[0]).text


def test_each_wrong_code_doubles_the_wait_even_for_the_right_one(clock):
    phone = Phone(delegate := make_delegate())
    form = past_the_password(delegate)
    for failures in range(6):
        clock.skip(seconds=2**failures)
        form.refused(code="not it")
    assert re.search(r"tried in (2|3)\d s", form.refused(code=phone.code()).text)


def test_the_code_alone_or_after_a_new_password_logs_nobody_in():
    phone = Phone(delegate := make_delegate())
    assert "Give your password first" in Visitor().read("/login/code/")
    form = past_the_password(delegate)
    delegate.set_password("another password for tests")
    delegate.save()
    form.send(code=phone.code())
    assert not is_in(form.visitor)


def test_the_admin_has_no_login_of_its_own(client):
    Phone(delegate := make_delegate())
    delegates.set_operator(delegate, True)
    client.post("/admin/login/", {"username": delegate.email, "password": PASSWORD})
    assert client.get("/admin/", follow=True).redirect_chain[-1][0].startswith("/login/")


def test_renewing_codes_and_turning_it_off_each_take_a_code():
    phone = Phone(delegate := make_delegate())
    assert phone.visitor.form(PAGE, "Make new recovery codes").send(code=phone.recovery[0])
    off = phone.visitor.form(PAGE, "Turn it off")
    assert "wrong" in off.refused(code=phone.recovery[1]).text
    assert "second factor is off" in off.accepted(code=phone.code())
    assert is_in(past_the_password(delegate).visitor)


def test_the_operator_can_turn_off_a_lost_one_but_not_unseen():
    Phone(delegate := make_delegate())
    colleague = make_delegate(delegate.organisation)
    call_command("reset_second_factor", delegate.email, reason="A lost phone.", stdout=StringIO())
    assert is_in(past_the_password(delegate).visitor)
    assert second_factor.codes_left(delegate) == 0
    assert "A lost phone." in letters(colleague, "turned off")[0]
    assert "A lost phone." in Visitor().read("/audit/")


def test_a_bylaw_can_require_it_of_voters_and_of_their_tokens(assembly, client):
    earlier = assembly.put("amend_bylaws", **QUOTA)
    set_bylaws(voters_need_second_factor="yes")
    proposal, voter = assembly.put("amend_bylaws", changes={"preview_quota": 3}), assembly.proposer

    def cast(on, headers):
        path = f"/api/v1/proposals/{on.pk}/ballots"
        return client.post(path, {"choice": "yes"}, "application/json", headers=headers)

    old_token = bearer(voter)
    assert cast(earlier, old_token).status_code == 201
    assert "Set one up" in cast(proposal, old_token).json()["error"]["message"]
    assert "require a second factor" in Visitor(voter).read(proposal.get_absolute_url())
    phone = Phone(voter)
    assert "made without one" in cast(proposal, old_token).json()["error"]["message"]
    assert cast(proposal, bearer(voter)).status_code == 201
    form = phone.visitor.form(proposal.get_absolute_url(), "Change the ballot")
    assert "Counts: no" in form.accepted(choice="no")


def test_a_token_that_only_submits_reads_no_ballot_and_can_revoke_itself(assembly, client):
    assembly.vote(proposal := assembly.put("amend_bylaws", **QUOTA))
    form = Visitor(assembly.proposer).form("/account/tokens/new/")
    secret = re.search(r"lmc_[\w-]+", form.send(name="pipeline", submit_only="on").text)[0]
    headers = {"Authorization": f"Bearer {secret}"}
    assert not client.get(f"/api/v1/proposals/{proposal.pk}/ballots", headers=headers).json()[
        "count"
    ]
    [token] = client.get("/api/v1/account", headers=headers).json()["tokens"]
    assert token["submit_only"]
    assert (
        client.delete(f"/api/v1/account/tokens/{token['id']}", headers=headers).status_code == 204
    )
