import pytest

from consortium.members import bylaws
from consortium.spec.errors import Refusal

pytestmark = pytest.mark.django_db


def test_an_amendment_is_a_new_version_and_keeps_the_other_rules(client):
    bylaws.adopt({"vote_days": 7})
    bylaws.adopt({"review_days": 0})
    assert (bylaws.current().vote_days, bylaws.current().review_days) == (7, 0)
    assert client.get("/api/v1/bylaws").json()["supermajority"] == "2/3"
    assert "version 1" in client.get("/bylaws/1/").text


def test_the_page_gives_each_rule_with_its_unit(client):
    bylaws.adopt({"vote_days": 1, "retest_share": 1})
    page = client.get("/bylaws/").text
    for value in ("1 day", "180 days", "100%", "2%", "2/3", "35,000,000,000"):
        assert f">{value}</td>" in page


@pytest.mark.parametrize(
    "changes",
    [{"vote_days": 0}, {"vote_dais": 1}, {"quorum": "1/1"}, {"supermajority": "0.66"}],
)
def test_a_bad_amendment_names_its_rule(changes):
    with pytest.raises(Refusal, match=next(iter(changes))):
        bylaws.amended(changes)
