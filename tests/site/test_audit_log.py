import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

import consortium
from consortium.members import audit_log, chair
from consortium.site import audit_words
from tests.support.factories import finish_submission, make_submission, make_suite, publish
from tests.support.pages import Visitor

pytestmark = pytest.mark.django_db
QUOTA = {"changes": {"submission_quota": 3}}


def test_every_act_in_the_source_has_words():
    source = "".join(path.read_text() for path in Path(consortium.__file__).parent.rglob("*.py"))
    acts = set(re.findall(r'record\(\s*[\w.]+,\s*"(\w+\.\w+)"', source))
    assert len(acts) > 50
    assert acts - set(audit_words.WORDS) == set()


def test_entries_are_sentences_with_links(assembly, client):
    result = publish(make_suite("1.0"))
    chair.appoint(seated := assembly.proposer)
    proposal = assembly.put("amend_bylaws", **QUOTA)
    audit_log.record(None, "later.act", "<b>")
    page, html = Visitor().read("/audit/"), client.get("/audit/").text
    assert f"The consortium appointed {seated.name} of {seated.organisation} as chair." in page
    assert f"{assembly.seconder.organisation} seconded proposal {proposal.pk}, “{proposal}”" in page
    assert "later.act <b>" in page
    organisation = f"/organisations/{seated.organisation.slug}/"
    for path in (
        proposal.get_absolute_url(),
        organisation,
        f"/results/{result.pk}/",
        "/suites/1.0/",
    ):
        assert f'href="{path}"' in html


def test_details_are_words_and_not_python():
    details = {
        "models": [f"acme/one@{'a' * 40}", "acme/two"],
        "changes": {"held_results": False, "vote_days": 7},
        "custodians": [],
        "until": datetime(2030, 1, 31, 9, tzinfo=UTC),
    }
    audit_log.record(None, "later.act", "it", **details)
    page = Visitor().read("/audit/")
    assert "models: acme/one@aaaaaaaaaaaa…, acme/two" in page and "custodians: none" in page
    assert "held results no" in page and "until: 31 January 2030, 09:00 UTC" in page
    assert not set(page.partition("later.act")[2]) & set("[]{}")


def test_the_log_names_no_draft_no_delegate_and_no_model_under_review(assembly):
    result = finish_submission(make_submission(make_suite()))
    assembly.propose("amend_bylaws", **QUOTA, draft=True)
    page = Visitor().read("/audit/")
    assert f"opened the review of result {result.pk}" in page
    for private in ("submission_quota", assembly.proposer.name, result.model.hub_id):
        assert private not in page


def test_the_log_is_filtered_by_topic_organisation_and_subject(assembly, client):
    proposal = assembly.put("amend_bylaws", **QUOTA)
    seconder = assembly.seconder.organisation.slug
    for query, acts in {
        "topic=vote": ["vote.opened"],
        f"topic=proposal&organisation={seconder}": ["proposal.seconded"],
        f"subject={proposal.subject}&organisation={seconder}": ["proposal.seconded"],
        "topic=none": [],
    }.items():
        assert [entry.act for entry in client.get(f"/audit/?{query}").context["page"]] == acts
        assert [e["act"] for e in client.get(f"/api/v1/audit?{query}").json()["items"]] == acts
