"""An application keeps a name only while somebody stands behind it."""

import pytest

from consortium.governance import proposals
from consortium.governance.models import Proposal
from consortium.members.models import Delegate, Organisation
from tests.support.factories import PASSWORD, bearer, make_delegate
from tests.support.outbox import letters, link_for
from tests.support.pages import Visitor

pytestmark = pytest.mark.django_db


def apply(email, name="New Lab"):
    return Visitor().form("/apply/").accepted(name=name, email=email)


def confirmed(email, name="New Lab"):
    apply(email, name)
    visitor = Visitor()
    visitor.form(link_for(email)).accepted(name="First", password=PASSWORD)
    return visitor


def test_a_mistyped_address_is_cured_by_applying_again(client):
    assert "first@nwe.example. If that address is wrong" in apply("first@nwe.example")
    assert "awaits the members" in confirmed("first@new.example").read("/account/")
    assert Delegate.objects.get().organisation.slug == "new-lab"
    assert client.get(link_for("first@nwe.example")).status_code == 409


def test_a_confirmed_application_keeps_its_name_for_ninety_days(clock):
    confirmed("first@new.example")
    clock.skip(days=89)
    refused = Visitor().form("/apply/").refused(name="new lab!", email="other@new.example")
    assert "already registered" in refused.text
    clock.skip(days=1)
    apply("other@new.example")
    assert letters("first@new.example", "has ended")
    assert not Delegate.objects.get().is_active


def test_a_mistyped_name_is_cured_by_withdrawing():
    visitor = confirmed("first@new.example", "Nwe Lab")
    assert "is withdrawn" in visitor.form("/account/application/withdraw/").accepted()
    assert "New Lab" in confirmed("first@new.example").read("/account/")


@pytest.mark.parametrize("names_the_row", [True, False])
def test_a_vote_never_admits_a_later_application_than_its_voters_saw(assembly, names_the_row):
    apply("first@new.example")
    proposal = assembly.propose("admit_member", organisation="new-lab")
    if not names_the_row:  # As the first release wrote the motion.
        Proposal.objects.update(motion={"format": 1, "slug": "new-lab"})
    assert "Nobody has yet answered" in Visitor().read(proposal.get_absolute_url())
    proposals.second(assembly.seconder, proposal)
    proposals.open_vote(assembly.proposer, proposal)
    stranger = confirmed("stranger@other.example")
    assert assembly.pass_together(proposal) == ["void"]
    assert Organisation.objects.get(slug="new-lab").status == "applicant"
    assert "must move your admission" in stranger.read("/account/")
    assert "New Lab" in Visitor(assembly.proposer).read("/waiting/")


@pytest.mark.parametrize(
    ("choices", "words"), [(["no"] * 3, "have rejected your application"), (["yes"], "Too few")]
)
def test_an_applicant_is_told_where_it_stands(assembly, choices, words):
    applicant = make_delegate(admitted=False)
    proposal = assembly.put("admit_member", organisation=applicant.organisation.slug)
    assert "are voting on your admission" in Visitor(applicant).read("/account/")
    assembly.vote(proposal, *choices)
    assembly.conclude(proposal)
    page = Visitor(applicant).read("/account/")
    assert words in page
    assert "awaits" not in page


def test_a_key_that_an_invitation_does_not_take_is_named(client):
    body, headers = {"email": "a@new.example", "as_chair": True}, bearer(make_delegate())
    answer = client.post("/api/v1/account/invitations", body, "application/json", headers=headers)
    assert answer.status_code == 422
    assert "as_chair" in answer.json()["error"]["message"]
    assert not letters("a@new.example")
