"""The queue and a submission's page, as a vendor uses them."""

import pytest
from playwright.sync_api import expect

from consortium.runs.scheduler import timeouts
from tests.support.factories import make_delegate, make_model, make_submission, make_suite
from tests.support.stand_ins.simulated_workers import SimulatedWorker

SCRIPT = "<script>alert(1)</script>"


@pytest.mark.django_db
def test_the_page_says_when_no_worker_fits_and_what_would(client):
    submission = make_submission(make_suite(), make_model(parameters=30 * 10**9))
    SimulatedWorker(gib=80)
    public = client.get(f"/submissions/{submission.pk}/").text
    client.force_login(submission.delegate)
    own = client.get(f"/submissions/{submission.pk}/").text
    assert "No worker fits this model." in public and "billion" not in public
    assert "30.0 billion parameters" in own and "125.9\xa0GB" in own
    assert "No worker fits this model." in client.get("/queue/").text


@pytest.mark.django_db
def test_what_workers_and_vendors_write_stays_text(client):
    submission = make_submission(make_suite(), delegate=make_delegate(name=f"A {SCRIPT}"))
    worker = SimulatedWorker(SCRIPT, description=SCRIPT)
    worker.take()
    worker.give_up("time", SCRIPT, log=SCRIPT)
    worker.take()
    worker.heartbeat(phase=SCRIPT)
    client.force_login(submission.delegate)
    for path in (
        "/queue/",
        f"/submissions/{submission.pk}/",
        f"/submissions/{submission.pk}/logs/",
    ):
        page = client.get(path).text
        assert SCRIPT not in page and "&lt;script&gt;" in page


@pytest.mark.django_db
def test_a_rival_can_neither_read_logs_nor_cancel(client):
    submission = make_submission(make_suite())
    client.force_login(make_delegate())
    assert client.get(f"/submissions/{submission.pk}/logs/").status_code == 403
    assert client.post(f"/submissions/{submission.pk}/cancel/").status_code == 403


def test_a_vendor_watches_retries_and_cancels(visit, settings, monkeypatch):
    monkeypatch.setattr(timeouts, "silence", timeouts.lease)
    settings.CELERY_BROKER_URL = "memory://"
    submission = make_submission(make_suite(), make_model("acme/falcon-1b"))
    page = visit(submission.delegate)
    page.goto(f"/submissions/{submission.pk}/")
    expect(page.locator("#status")).to_contain_text("No worker has joined.")

    worker = SimulatedWorker("gpu-1", description="NVIDIA H100 80GB HBM3")
    worker.work(seconds=600)
    worker.take()
    worker.heartbeat(0.1, "training", log="Step 10 of 100.")
    expect(page.locator("#runs")).to_contain_text("10%, training", timeout=60_000)
    expect(page.locator("time")).to_contain_text("in about 19 min")

    worker.give_up("time", "The run passed its time limit of 48 hours.")
    page.get_by_role("button", name="Retry").click(timeout=60_000)
    expect(page.locator("#status")).to_contain_text("Waiting for its turn.", timeout=60_000)
    page.get_by_role("link", name="Read the logs").click()
    expect(page.locator("pre").first).to_contain_text("Step 10 of 100.")

    page.go_back()
    page.get_by_role("link", name="Cancel").click()
    page.get_by_role("button", name="Cancel the submission").click()
    expect(page.locator("#status")).to_contain_text("Cancelled")
    assert page.locator("#live").get_attribute("hx-get") is None, "the page has stopped polling"
