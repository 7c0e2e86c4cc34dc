import pytest

from consortium.previews import progress
from consortium.previews.models import Preview
from tests.support.factories import bearer, make_delegate, publish
from tests.support.previews import finish_preview, make_suite, start_preview

pytestmark = [pytest.mark.usefixtures("repository"), pytest.mark.slow]


def test_a_preview_is_asked_for_followed_and_checked_over_the_api(client, vendor):
    suite, headers = make_suite(), bearer(vendor)
    body = {"model": "acme/tiny", "suite": "1.0"}
    first, second = (
        client.post("/api/v1/previews", body, "application/json", headers=headers) for _ in range(2)
    )
    assert (first.status_code, second.status_code) == (201, 200)
    path = f"/api/v1/previews/{second.json()['id']}"
    progress.advance()
    assert client.get(path, headers=headers).json()["waiting_because"] == "No worker has joined."

    preview = finish_preview(Preview.objects.get())
    result = publish(suite, preview.model, skill=0.6)
    progress.advance()
    shown = client.get(path, headers=headers).json()
    assert (shown["is_estimate"], shown["result_id"]) == (True, result.pk)
    assert shown["error"] == pytest.approx(shown["forecast"]["ratio"] / result.ratio - 1)
    assert [task["official_score"] for task in shown["tasks"]] == [0.48, 0.48]
    lists = {key for each in (shown, *shown["tasks"]) for key in each if type(each[key]) is list}
    assert lists == {"tasks", "cautions"}, "no list of items may reach the vendor"

    listed = client.get("/api/v1/previews", headers=headers).json()
    assert (listed["items"][0]["id"], listed["quota_left"]) == (shown["id"], 29)
    assert client.get("/api/v1/previews/record").json()["scores"]["checked"] == 0
    assert client.post(f"{path}/cancel", headers=headers).status_code == 409


def test_nobody_else_sees_a_preview_not_even_the_chair(client, vendor):
    preview = start_preview(vendor, make_suite(published=()))
    chair = make_delegate(chair=True)
    headers, path = bearer(chair), f"/previews/{preview.pk}"
    assert client.get(f"/api/v1{path}").status_code == 401
    assert client.get(f"{path}/").status_code == 302
    client.force_login(chair)
    assert client.get(f"/api/v1{path}", headers=headers).status_code == 404
    assert client.post(f"/api/v1{path}/cancel", headers=headers).status_code == 404
    assert client.get(f"{path}/").status_code == 404
    assert client.post(f"{path}/cancel/").status_code == 404
    for public in ("/previews/", "/queue/", "/audit/", "/api/v1/previews", "/api/v1/queue"):
        response = client.get(public, headers=headers)
        assert (response.status_code, b"acme/tiny" in response.content) == (200, False)


def test_a_vendor_previews_a_model_in_a_browser_and_goes_on_to_submit_it(visit, vendor):
    make_suite()
    page = visit(vendor)
    page.goto("/previews/")
    page.get_by_role("link", name="Ask for a preview").click()
    page.get_by_label("Model").fill("acme/tiny")
    page.get_by_role("button", name="Start the preview").click()
    page.get_by_text("Drawing the items.").wait_for()

    progress.advance()
    preview = finish_preview(Preview.objects.get())
    page.get_by_text(f"≈ {preview.ratio:.2f}").wait_for()
    assert page.locator("#tasks").get_by_text("small pool").count() == 2
    page.get_by_role("link", name="Submit this commit").click()
    assert page.get_by_label("Revision").input_value() == preview.model.revision
