"""The vendor's and the operator's main paths, in a browser."""

import re

from playwright.sync_api import expect

from consortium.members import delegates, organisations
from consortium.members.models import Organisation, OutboxMail
from consortium.operations.tick import tick
from consortium.runs.models import Submission
from tests.support import factories as make
from tests.support.stand_ins.simulated_workers import SimulatedWorker

expect.set_options(timeout=30_000)


def test_a_vendor_joins_submits_and_finds_its_model_on_the_board(visit, hub):
    hub.add_model("acme/tiny", make.model_files())
    make.set_bylaws(review_days=0)
    make.make_suite("1.0")
    page = visit()
    page.goto("/")
    page.get_by_role("link", name="Submit a model").first.click()
    page.get_by_role("link", name="Apply to join").click()
    page.get_by_label("Organisation:").fill("Acme")
    page.get_by_label("Your email address").fill("first@acme.example")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("status")).to_contain_text("Acme has applied")
    page.goto(
        re.search(r"/invitations/\S+", OutboxMail.objects.get(recipient__contains="acme").body)[0]
    )
    page.get_by_label("Your name").fill("First delegate")
    page.get_by_label("Password").fill(make.PASSWORD)
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_text("awaits the members")).to_be_visible()

    organisations.admit(Organisation.objects.get(name="Acme"))
    page.goto("/submit/")
    page.get_by_label("Model:").fill("acme/tinny")
    page.get_by_role("button", name="Submit", exact=True).click()
    expect(page.get_by_text("is not on the Hub, or is private")).to_be_visible()
    page.get_by_label("Model:").fill("https://huggingface.co/acme/tiny")
    page.get_by_role("button", name="Submit", exact=True).click()
    page.wait_for_url("**/submissions/*/")

    result = make.finish_submission(Submission.objects.exclude(organisation=None).get(), 0.6)
    tick()
    page.locator(f'a[href="/results/{result.pk}/"]').first.click()  # It appears with no reload.
    expect(page.get_by_role("heading", level=1)).to_contain_text("acme/tiny")
    page.goto("/")
    expect(page.get_by_role("row").filter(has_text="acme/tiny").first).to_contain_text("2.00")


def test_an_operator_watches_the_queue_and_reads_the_records(visit):
    operator = make.make_delegate()
    delegates.set_operator(operator, True)
    make.make_submission(make.make_suite("1.0"))
    SimulatedWorker("gpu-1", description="A large GPU").take()
    page = visit(operator)
    page.get_by_role("link", name="Queue").click()
    expect(page.get_by_role("main")).to_contain_text("A large GPU")
    page.get_by_role("link", name="Audit log").click()
    expect(page.get_by_role("row").filter(has_text="enrolled").first).to_contain_text("gpu-1")
    page.goto("/admin/")
    page.get_by_role("link", name="Workers").click()
    expect(page.get_by_role("link", name="gpu-1")).to_be_visible()
