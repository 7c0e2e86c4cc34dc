import pytest

from consortium.boards import rankings
from consortium.calibration import links
from consortium.calibration.data import LinkData, fit
from consortium.members.models import AuditEntry
from tests.support import factories
from tests.support.linked_suites import first_version, rank, run_panels, version

pytestmark = pytest.mark.django_db


@pytest.mark.slow
def test_a_reader_follows_a_link_from_its_panel_to_estimates_and_progress(client):
    second = version("2.0", "bcd", first_version())
    links.advance()
    assert "3 of 4 runs done" in client.get("/suites/2.0/link/").text
    assert client.get("/api/v1/links/2.0/revisions/1").json()["link"] is None

    run_panels()
    result = rank(second, 0.9)
    rankings.advance()
    assert "b, c: kept as measured" in client.get("/suites/2.0/link/1/").text
    assert "times</strong> the best on Suite 1.0" in client.get("/progress/").text
    [chain] = client.get("/api/v1/progress").json()["items"]
    assert chain["stages"][0]["since"]["value"] > 1

    [placed] = client.get(f"/api/v1/results/{result.pk}/estimates").json()["items"]
    assert (placed["suite"], placed["estimate"]["extrapolated"]) == ("1.0", True)
    assert placed["path"] == client.get("/api/v1/links").json()["items"]
    page = client.get(f"/results/{result.pk}/").text
    assert f"≈&nbsp;{placed['estimate']['ratio']:.2f}" in page
    assert "outside the panel's range" in page
    assert "acme/ability-0.9" not in client.get("/api/v1/suites/1.0/leaderboard").text

    published = client.get("/api/v1/links/2.0/revisions/1").json()["link"]
    data = LinkData.model_validate(published["data"])
    assert data.digest() == AuditEntry.objects.get(act="link.frozen").details["data"]
    assert fit(data).backward.error == pytest.approx(published["backward_error"])


def test_estimates_of_an_unpublished_result_are_only_for_those_who_may_see_it(client):
    submission = factories.make_submission(factories.make_suite())
    path = f"/api/v1/results/{factories.finish_submission(submission).pk}/estimates"
    assert client.get(path).status_code == 404
    assert client.get(path, headers=factories.bearer(submission.delegate)).status_code == 200


def test_the_chair_asks_for_a_refit_on_the_page_and_through_the_api(client):
    version("2.0", "bcd", first_version(()))
    run_panels()
    chair = factories.make_delegate(chair=True)
    client.force_login(chair)
    page = client.post("/suites/2.0/link/refit/", {"reason": "<b>Again</b>"}, follow=True).text
    assert "&lt;b&gt;Again" in page
    assert "Revision 1</a> is the one in force" in page
    links.advance()
    assert "There is no link. The panel is too small" in client.get("/suites/2.0/link/").text

    answer = client.post(
        "/api/v1/links/2.0/revisions",
        {"reason": "Once more"},
        content_type="application/json",
        headers=factories.bearer(chair),
    )
    assert (answer.status_code, answer.json()["revision"]) == (201, 3)


def test_an_empty_site_explains_itself(client):
    assert "nothing to link yet" in client.get("/progress/").text
    assert client.get("/api/v1/progress").json()["items"] == []
    assert client.get("/suites/1.0/link/").status_code == 404
