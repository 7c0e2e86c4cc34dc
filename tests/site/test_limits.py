import pytest
from django.test import Client

from consortium.site.limits import client_address
from tests.support.factories import PASSWORD, make_delegate, make_suite

pytestmark = pytest.mark.django_db


def test_a_large_body_is_refused_with_the_limit(client):
    response = client.post("/api/v1/applications", "x" * (2**20 + 1), "application/json")
    assert response.status_code == 413
    assert "at most 1 MB" in response.json()["error"]["message"]


def test_one_address_cannot_write_without_end(client, settings):
    settings.WRITES_PER_MINUTE = 3
    statuses = [client.post("/apply/").status_code for _ in range(7)]
    assert statuses[0] == 200
    assert 429 in statuses
    assert client.post("/apply/", REMOTE_ADDR="127.0.0.2").status_code == 200


@pytest.mark.parametrize(("proxies", "address"), [(0, "127.0.0.1"), (1, "192.0.2.2")])
def test_a_client_cannot_choose_its_own_address(rf, settings, proxies, address):
    settings.TRUSTED_PROXIES = proxies
    request = rf.get("/", headers={"X-Forwarded-For": "192.0.2.1, 192.0.2.2"})
    assert client_address(request) == address


@pytest.mark.parametrize(("text", "status"), [("a\0b", 400), ("a\ud800", 422), (r"a\u0000", 201)])
def test_text_that_no_database_can_hold_is_refused(client, text, status):
    body = {"name": "Lab", "kind": "vendor", "email": "a@b.example", "statement": text}
    assert client.post("/api/v1/applications", body, "application/json").status_code == status


def test_every_api_error_has_one_shape(client):
    responses = {
        404: client.get("/api/v1/nothing"),
        405: client.delete("/api/v1/bylaws"),
        401: client.post("/api/v1/submissions"),
        400: client.post("/api/v1/applications", "{", "application/json"),
        422: client.get("/api/v1/audit?limit=0"),
    }
    for status, response in responses.items():
        assert response.status_code == status
        assert set(response.json()["error"]) == {"code", "message"}


def test_forms_need_a_csrf_token_and_pages_forbid_inline_scripts():
    client = Client(enforce_csrf_checks=True)
    assert "form has expired" in client.post("/apply/").text
    assert "default-src 'self'" in client.get("/login/")["Content-Security-Policy"]


def test_the_admin_is_for_operators_and_changes_nothing(client):
    suite, delegate = make_suite(), make_delegate()
    page = f"/admin/suites/suiteversion/{suite.pk}/change/"
    client.post("/login/", {"username": delegate.email, "password": PASSWORD})
    assert client.get(page).status_code == 302
    delegate.is_staff = True
    delegate.save()
    assert suite.digest in client.get(page).text
    assert client.get("/admin/").status_code == 200
    assert client.post(page, {"title": "Changed"}).status_code == 403
    own = client.get(f"/admin/members/delegate/{delegate.pk}/change/").text
    assert delegate.email in own
    assert delegate.password not in own
