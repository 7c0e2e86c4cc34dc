"""A vendor's two paths, in a browser and on the command line, with a real worker."""

import re
import subprocess
import sys
from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from consortium.launches.models import SelfRun
from consortium.members import tokens
from consortium.operations.tick import tick
from consortium.runs.models import Submission
from tests.support import bundles
from tests.support import factories as make
from tests.support.environment import ROOT
from tests.support.launches import PRIVATE, TOKEN
from tests.support.servers.processes import consortium
from tests.support.servers.stack import tiny_files


def test_a_private_model_is_run_by_its_vendor_then_held_reviewed_and_published_at_its_launch(
    stack, visit, settings, client, tmp_path, capsys
):
    settings.HUB_TOKEN, suite = TOKEN, stack.make_suite()
    vendor, files = make.make_delegate(kind="vendor"), tiny_files()
    secret = stack.hub.add_model("acme/codename", files, **PRIVATE)
    stack.start_worker(trusted=True, HF_TOKEN=TOKEN)
    environment = {"CONSORTIUM_URL": stack.site, "CONSORTIUM_TOKEN": tokens.issue(vendor, "ci")}
    page = visit(vendor)

    def press(name, role="button"):
        page.get_by_role(role, name=name, exact=True).click()

    press("Hub namespaces", "link")
    page.get_by_label("Repository").fill("acme/codename")
    press("Prove it")
    secret.commit({re.search(r"lm-consortium-\w+\.txt", page.content())[0]: ""})
    press("Prove it")
    expect(page.get_by_text("acme is proved")).to_be_visible()

    page.goto("/submit/")
    page.get_by_label("Model", exact=False).first.fill("acme/codename")
    press("Submit")
    expect(page.get_by_text("It is on hold")).to_be_visible()
    submission = Submission.objects.get(organisation=vendor.organisation)

    folder = tmp_path / "checkpoint-7"
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    flags = ["--suite", suite.slug, "--site", stack.site, "--out", tmp_path / "own"]
    subprocess.run(
        [sys.executable, "-m", "workers", "evaluate", folder, *flags], cwd=ROOT, check=True
    )
    page.goto("/account/")
    press("Send a self-run result", "link")
    page.get_by_label("Evidence").set_input_files(tmp_path / "own/evidence.zip")
    press("Send it")
    expect(page.get_by_role("heading", level=1)).to_have_text("checkpoint-7 self-run, unverified")
    again = ("submit", "Acme One", "--evidence", tmp_path / "own/evidence.zip", "--now")
    assert "Acme One on suite" in consortium("remote", *again, **environment).stdout

    stack.finish(submission)
    result = stack.wait(submission.results.first)
    assert (result.standing, SelfRun.objects.get().state) == ("held", "unverified")
    page.goto(result.get_absolute_url())
    press("Review or release it", "link")
    press("Open the review", "link")
    press("Open the review")
    assert not tick()
    stack.finish()

    weights = bytearray(files["model.safetensors"])
    weights[-2] ^= 1
    public = stack.hub.add_model("acme/one", files | {"model.safetensors": bytes(weights)})
    page.get_by_label("Its public name").fill("acme/one")
    press("Release it now…")
    press("Release it now")
    expect(page.locator(".errorlist")).to_contain_text("model.safetensors differs")

    public.private = True
    public.commit(files)
    press("Release it now")
    assert not tick()
    said = consortium("remote", "release", submission.pk, **environment).stdout
    assert "waits for a public commit" in said
    public.private = False
    assert not tick()
    assert client.get(f"/api/v1/results/{result.pk}").json()["model"] == "acme/one"

    stack.hub.delete("acme/codename")
    bundle = bundles.download(client, result, tmp_path)
    assert bundles.verify(capsys, bundle)[0] == 0
    assert not any(b"codename" in part for part in bundles.unpack(bundle).values())
    reproduced = bundles.reproduce(stack, bundle)
    assert reproduced.returncode == 0, reproduced.stderr
    assert not tick()
    assert SelfRun.objects.get().state == "confirmed"
    assert SelfRun.objects.get().ratio == pytest.approx(result.ratio)


def test_a_scheduled_launch_keeps_its_time_when_its_name_is_corrected(
    site, visit, vendor, suite, hub, clock
):
    make.set_bylaws(review_days=2)
    hub.add_model("acme/codename", make.model_files(), **PRIVATE)
    launch = (timezone.now() + timedelta(days=5)).replace(hour=9, minute=0, second=0, microsecond=0)
    when = f"{launch:%-d %B %Y}, 09:00 UTC"
    page, outsider = visit(vendor), visit()

    def press(name, role="button"):
        page.get_by_role(role, name=name, exact=True).click()

    def shows(text):
        expect(page.get_by_role("main")).to_contain_text(text)

    page.goto("/submit/")
    page.get_by_label("Model", exact=False).first.fill("acme/codename")
    press("Submit")
    shows("It is on hold")
    result = make.finish_submission(Submission.objects.get(organisation=vendor.organisation))
    page.goto(result.get_absolute_url())
    press("Review or release it", "link")
    press("Open the review", "link")
    shows("That cannot be undone")
    press("Open the review")
    assert not tick()
    make.pass_audits(result)

    page.get_by_label("Its public name").fill("acme/onne")
    page.get_by_label("Release it at").fill(f"{launch:%Y-%m-%dT%H:%M}")
    press("Save")
    shows(f"No earlier than {when}, once acme/onne is public")
    clock.skip(days=3)
    hub.add_model("acme/one", make.model_files())
    page.get_by_label("Its public name").fill("acme/one")
    press("Save")
    shows(f"No earlier than {when}, once acme/one is public")
    press("Release it now…")
    shows("Publishing cannot be undone")
    press("No, go back", "link")
    expect(page.get_by_label("Release it at")).to_have_value(f"{launch:%Y-%m-%dT%H:%M}")
    page.goto(result.submission.get_absolute_url())
    shows(when)
    expect(page.get_by_role("main")).not_to_contain_text("on hold")
    press("Change the date or declaration", "link")
    page.goto("/account/")
    assert not tick() and outsider.goto(result.get_absolute_url()).status == 404

    clock.reach(launch)
    assert not tick()
    page.goto(result.submission.get_absolute_url())
    shows("Published")
    outsider.goto("/")
    outsider.get_by_role("link", name="acme/one").first.click()
    expect(outsider.get_by_role("heading", level=1)).to_contain_text("acme/one")
    assert "codename" not in outsider.content()
    outsider.goto("/audit/")
