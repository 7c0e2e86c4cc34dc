import pytest

from consortium.spec.records import canonical_json, digest_of
from consortium.suites import versions
from consortium.suites.models import SuiteVersion
from tests.support.factories import bearer, make_delegate, make_suite, make_task

pytestmark = pytest.mark.django_db


@pytest.fixture
def suite():
    return make_suite("1.0", tasks=1)


@pytest.fixture
def drafted(suite):
    task = make_task("secret")
    draft = SuiteVersion.objects.create(slug="next", title="Next", protocol=suite.protocol)
    versions.set_tasks(draft, [*suite.ordered_tasks(), task])
    return task


def test_the_list_holds_released_tasks_whose_records_recompute_their_digests(client, drafted):
    (listed,) = client.get("/api/v1/tasks").json()["items"]
    assert listed["suites"] == ["1.0"]
    assert digest_of(canonical_json(listed["record"])) == listed["digest"] != drafted.digest
    assert client.get(f"/api/v1/tasks/{listed['digest']}").json() == listed


def test_a_released_task_s_items_are_public_and_named_by_their_content(client, suite):
    for digest in suite.ordered_tasks()[0].spec.snapshots.to_json().values():
        response = client.get(f"/api/v1/snapshots/{digest}")
        assert digest_of(response.content) == digest
        assert "public" in response["Cache-Control"]
    again = client.get(f"/api/v1/snapshots/{digest}", headers={"If-None-Match": response["ETag"]})
    assert again.status_code == 304


def test_an_unreleased_task_s_items_go_to_members_only(client, drafted):
    vendor, member = bearer(make_delegate(kind="vendor")), bearer(make_delegate())
    for digest in drafted.spec.snapshots.to_json().values():
        path = f"/api/v1/snapshots/{digest}"
        assert client.get(path).status_code == 404
        assert client.get(path, headers=vendor).status_code == 404
        response = client.get(path, headers=member)
        assert (response.status_code, response["Cache-Control"]) == (200, "no-store")


def test_no_other_stored_file_is_served_as_a_snapshot(client, suite):
    run = suite.submissions.get().runs.get()
    for digest in (run.report, run.adapter, "0" * 64):
        assert client.get(f"/api/v1/snapshots/{digest}").status_code == 404
    assert client.get("/api/v1/snapshots/abc").status_code == 422


def test_a_proposed_task_s_checks_show_no_test_item(client, drafted):
    response = client.get(f"/api/v1/tasks/{drafted.digest}/checks")
    assert response.json()["chance"] == 0.25
    assert "secret train" in response.text and "secret test" not in response.text


def test_health_is_given_for_released_versions_only(client, drafted):
    (health,) = client.get("/api/v1/suites/1.0/health").json()["items"]
    assert health["measures"]["best"] == 0.3
    assert client.get("/api/v1/suites/next/health").status_code == 404
