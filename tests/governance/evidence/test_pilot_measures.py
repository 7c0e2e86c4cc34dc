import pytest
from django.template.loader import render_to_string

from consortium.governance import pilots
from consortium.governance.evidence.pilot import pilot_measures
from consortium.governance.models import Pilot
from tests.support.factories import bearer, finish_run, make_model, make_suite, make_task
from tests.support.voting import task_terms

SKILLS = {
    "acme/reference": {"first": 0.3, "second": 0.3, "larger": 0.25},
    "acme/small": {"first": 0.4, "second": 0.3, "larger": 0.5},
    "acme/medium": {"first": 0.5, "second": 0.6, "larger": 1.0},
    "acme/large": {"first": 0.6, "second": 0.6, "larger": 0.75},
}


@pytest.fixture(autouse=True)
def suite(db):
    pilots.set_panel([make_model(name) for name in list(SKILLS)[1:]])
    return make_suite("1.0", [make_task("first", test=10), make_task("second", test=10)])


def finished(proposal, skills=SKILLS):
    pilot = Pilot.objects.get(proposal=proposal)
    for run in pilot.runs.exclude(state="done"):
        finish_run(run, skills[run.model.hub_id], direct_skill=0.25)
    return pilot_measures(pilot)


def test_a_pilot_shows_how_the_board_would_change(assembly):
    found = finished(assembly.propose("add_task", **task_terms()))
    assert [(row.model, row.rank_before, row.rank_after) for row in found.models] == [
        ("acme/medium", 2, 1),
        ("acme/large", 1, 2),
        ("acme/small", 3, 3),
        ("acme/reference", 4, 4),
    ]
    large = found.models[1]
    assert (large.score, large.direct_score, large.ratio_before) == (0.75, 0.25, 2.0)
    assert large.ratio_after == pytest.approx(12 ** (1 / 3))
    assert (found.ranks_changed, found.measures.headroom) == (2, 0)
    assert found.measures.agreement == pytest.approx(4 / 6)
    assert (found.seconds, found.suite_seconds_before, found.suite_seconds_after) == (2, 4, 6)
    assert [flag.kind for flag in found.flags] == ["saturated"]
    page = render_to_string("site/evidence/pilot_measures.html", {"measures": found})
    assert "2 would change rank" in page and "Saturated." in page and "2.29" in page


def test_a_replacement_is_measured_against_the_tasks_that_stay(assembly):
    terms = {"task": "first", "cause": "defeated", **task_terms()}
    found = finished(assembly.propose("replace_task", **terms))
    assert found.measures.closest_task == "second"
    assert found.models[0].ratio_after == pytest.approx(8**0.5)
    assert found.suite_seconds_before == found.suite_seconds_after == 4


def test_a_reference_under_the_floor_is_pointed_out(assembly):
    skills = SKILLS | {"acme/reference": {"larger": 0.0}}
    found = finished(assembly.propose("add_task", **task_terms()), skills)
    assert found.reference_is_floored
    assert found.models[1].ratio_after == pytest.approx((2 * 2 * 75) ** (1 / 3))


def test_the_api_gives_the_checks_at_once_and_the_pilot_when_it_has_finished(assembly, client):
    proposal = assembly.propose("add_task", **task_terms())
    path = f"/api/v1/proposals/{proposal.pk}/evidence"
    early = client.get(path).json()
    assert (early["checks"]["chance"], early["pilot"]) == (0.5, None)
    finished(proposal)
    assert client.get(path).json()["pilot"]["ranks_changed"] == 2


def test_a_draft_s_evidence_is_its_organisation_s_alone(assembly, client):
    draft = assembly.propose("add_task", draft=True, **task_terms())
    path = f"/api/v1/proposals/{draft.pk}/evidence"
    assert client.get(path, headers=bearer(assembly.seconder)).status_code == 404
    assert client.get(path, headers=bearer(assembly.proposer)).status_code == 200
