import json
import zipfile

import pytest

from consortium.governance.motions.rules import AmendBylaws
from consortium.members import bylaws
from consortium.members.models import BylawsVersion
from consortium.spec.errors import Refusal
from tests.support.environment import ROOT
from tests.support.factories import bearer, make_delegate
from tests.support.pages import Visitor

pytestmark = pytest.mark.django_db


def test_an_amendment_is_a_new_version_and_keeps_the_other_rules(client):
    bylaws.adopt({"vote_days": 7})
    bylaws.adopt({"review_days": 0})
    assert (bylaws.current().vote_days, bylaws.current().review_days) == (7, 0)
    assert client.get("/api/v1/bylaws").json()["supermajority"] == "2/3"
    assert "version 1" in client.get("/bylaws/1/").text


def test_a_new_right_is_on_at_a_founding_and_off_in_an_existing_consortium(monkeypatch):
    class NextRelease(bylaws.Bylaws):
        anonymous_results: bylaws.Allowance = True

    bylaws.adopt({})
    monkeypatch.setattr(bylaws, "Bylaws", NextRelease)
    assert NextRelease().anonymous_results and not bylaws.current().anonymous_results
    bylaws.adopt({"vote_days": 7})
    assert not bylaws.current().anonymous_results
    bylaws.adopt({"anonymous_results": True})
    assert bylaws.current().anonymous_results


def test_an_upgrade_puts_no_further_bylaw_in_force_without_a_vote():
    """If this fails, make the new bylaw read as off, or as 0, where it was never adopted."""
    with zipfile.ZipFile(ROOT / "tests/operations/backups/format-1.zip") as backup:
        first_release = json.loads(backup.open("tables/members_bylawsversion.jsonl").readline())
    rules = BylawsVersion.objects.create(number=1, rules=first_release["rules"]).rules
    unvoted = {name: v for name, v in bylaws.current().values().items() if v and name not in rules}
    assert unvoted == {"held_results": True, "self_run_results": True, "self_run_days": 90}


def test_a_stored_size_limit_stays_until_the_members_lift_it():
    stored = bylaws.Bylaws().to_json() | {"max_parameters": 36 * 10**9}
    BylawsVersion.objects.create(number=1, rules=stored)
    assert bylaws.current().to_json() == stored
    bylaws.adopt({"vote_days": 7})
    assert bylaws.current().max_parameters == 36 * 10**9

    motion = AmendBylaws.create(AmendBylaws.Terms(changes={"max_parameters": "none"}))
    motion = AmendBylaws.model_validate(motion.to_json())
    assert "36,000,000,000 → none" in next(motion.clauses()).text
    motion.enact(bylaws.current())
    assert bylaws.current().max_parameters is None


def test_the_page_gives_each_rule_with_its_unit(client):
    bylaws.adopt({"vote_days": 1, "retest_share": 1})
    page = client.get("/bylaws/").text
    for value in ("1 day", "180 days", "100%", "2%", "2/3", "none"):
        assert f">{value}</td>" in page


@pytest.mark.parametrize(
    "changes",
    [{"vote_days": 0}, {"vote_dais": 1}, {"quorum": "1/1"}, {"supermajority": "0.66"}],
)
def test_a_bad_amendment_names_its_rule(changes):
    with pytest.raises(Refusal, match=next(iter(changes))):
        bylaws.amended(changes)


def test_the_form_takes_back_whatever_the_page_shows():
    bylaws.adopt({"vote_days": 2 / 1440, "review_days": 0, "objection_days": 0.5})
    visitor = Visitor(make_delegate())
    page, form = visitor.read("/bylaws/"), visitor.form("/proposals/new/amend_bylaws/")
    assert (form.fields["vote_days"], form.fields["retest_share"]) == ("2 minutes", "10%")
    for name, value in bylaws.current().values().items():
        assert f"{name}{form.fields[name]} " in page
        assert bylaws.read(name, form.fields[name]) == value
    moved = form.accepted(rationale="Why not.", vote_days="2 weeks", retest_share="25 %")
    assert "2 minutes → 14 days" in moved
    assert "10% → 25%" in moved


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("vote_days", "36 Hours", 1.5),
        ("vote_days", "0.00138889 days", 0.00138889),
        ("vote_days", " 7 ", 7),
        ("retest_share", ".05", 0.05),
        ("max_parameters", "70B", 70 * 10**9),
        ("max_parameters", "1,500,000,000", 1_500_000_000),
        ("max_parameters", " None", None),
        ("quorum", "2 / 5", "2/5"),
        ("voters_need_second_factor", "Yes", True),
    ],
)
def test_a_value_is_read_as_people_write_it(name, typed, value):
    assert bylaws.read(name, typed) == value


@pytest.mark.parametrize(
    ("name", "typed", "cause"),
    [
        ("vote_days", "0.0000001", "must last at least a minute"),
        ("vote_days", "1,5", "such as 14 days"),
        ("vote_days", "20 years", "such as 14 days"),
        ("supermajority", "1/99", "at least 1/2"),
        ("supermajority", "66%", "a fraction, such as 2/3"),
        ("retest_share", "10", "at most 100%"),
        ("max_parameters", "0", "more than 0"),
        ("max_parameters", "large", "or none"),
        ("panel_size", "2.5", "a whole number"),
    ],
)
def test_a_value_that_cannot_work_is_refused_in_words_by_form_and_route(client, name, typed, cause):
    delegate = make_delegate()
    form = Visitor(delegate).form("/proposals/new/amend_bylaws/")
    assert cause in form.refused(rationale="Why not.", **{name: typed}).text
    body = {"kind": "amend_bylaws", "rationale": "Why not.", "changes": {name: typed}}
    answer = client.post("/api/v1/proposals", body, "application/json", headers=bearer(delegate))
    assert cause in answer.json()["error"]["message"]


def test_a_value_that_is_seldom_meant_carries_a_caution():
    form = Visitor(make_delegate()).form("/proposals/new/amend_bylaws/")
    page = form.accepted(rationale="Why not.", vote_days="1 hour", quorum="1/99", review_days="7")
    assert "within one weekend" in page
    assert "A few members could decide for all" in page
    assert "no time to review" not in page
