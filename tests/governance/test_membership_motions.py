"""Organisations are renamed, promoted, bought and sold."""

import pytest

from consortium.governance import proposals
from consortium.members import delegates, roles
from consortium.spec.errors import Conflict
from tests.support.factories import make_delegate, make_organisation
from tests.support.outbox import letters
from tests.support.pages import Visitor

QUOTA = {"changes": {"submission_quota": 3}}


def electorate(assembly):
    return set(assembly.put("amend_bylaws", **QUOTA).vote.electors.values_list("bloc", flat=True))


def test_a_renamed_organisation_keeps_its_address_and_holds_both_names(assembly):
    make_organisation("Old Name")
    squatter = make_delegate(name="New Name", admitted=False)
    assert (
        assembly.decide("rename_member", organisation="old-name", name="New  Name").status
        == "enacted"
    )
    assert "New Name" in Visitor().read("/organisations/old-name/")
    assert "before: Old Name" in Visitor().read("/audit/?organisation=old-name")
    assert letters(squatter, "has ended")
    for name in ("new name", "Old Name"):
        with pytest.raises(Conflict, match="New Name is already registered"):
            delegates.apply(name, "vendor", "a@new.example")


def test_two_organisations_cannot_be_given_one_name(assembly):
    slugs = [make_organisation().slug for _ in range(2)]
    both = [assembly.put("rename_member", organisation=slug, name="Wanted") for slug in slugs]
    assert assembly.pass_together(*both) == ["enacted", "void"]


def test_a_vendor_that_becomes_a_voting_member_joins_later_electorates(assembly):
    vendor = make_organisation(kind="vendor")
    assembly.decide("change_role", organisation=vendor.slug, role="voting")
    assert vendor.pk in electorate(assembly)


def test_a_member_that_becomes_a_vendor_loses_the_chair_and_its_seconds(assembly):
    proposer, _, seated = assembly.delegates
    proposals.second(seated, waiting := assembly.propose("amend_bylaws", **QUOTA))
    motion = assembly.put("change_role", organisation=seated.organisation.slug, role="vendor")
    assert "would lose the seat" in Visitor().read(motion.get_absolute_url())
    assembly.pass_together(motion)
    waiting.refresh_from_db()
    assert (roles.chair(), waiting.seconded_by) == (None, None)
    for told in (proposer, seated):
        assert "no longer a voting member" in letters(told, "Second dropped")[0]


def test_a_bought_organisation_brings_its_affiliates_and_a_sold_one_votes_alone(assembly):
    buyer = assembly.proposer.organisation
    branch, bought = make_organisation(affiliate_of=buyer), make_organisation()
    subsidiary = make_organisation(affiliate_of=bought)
    assembly.decide("change_affiliation", organisation=bought.slug, affiliate_of=branch.slug)
    assert set(buyer.affiliates.all()) == {branch, bought, subsidiary}
    assembly.decide("change_affiliation", organisation=subsidiary.slug)
    assert electorate(assembly) == {subsidiary.pk, *(d.organisation_id for d in assembly.delegates)}


def test_a_second_does_not_survive_a_merger_with_the_proposer(assembly):
    proposals.second(assembly.seconder, waiting := assembly.propose("amend_bylaws", **QUOTA))
    bought, buyer = assembly.seconder.organisation, assembly.proposer.organisation
    assembly.decide("change_affiliation", organisation=bought.slug, affiliate_of=buyer.slug)
    with pytest.raises(Conflict, match="needs a second"):
        proposals.open_vote(assembly.proposer, waiting)


def test_no_change_leaves_fewer_than_two_voting_blocs(assembly):
    first, second, third = (delegate.organisation.slug for delegate in assembly.delegates)
    both = [
        assembly.put("change_role", organisation=third, role="associate"),
        assembly.put("change_affiliation", organisation=second, affiliate_of=first),
    ]
    assert assembly.pass_together(*both) == ["enacted", "void"]
    with pytest.raises(Conflict, match="fewer than two"):
        assembly.propose("change_role", organisation=second, role="vendor")
