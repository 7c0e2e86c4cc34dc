"""A sealed task's whole life, as its members click through it."""

from playwright.sync_api import expect

from consortium.governance.models import Proposal
from consortium.operations.tick import tick
from consortium.suites import versions
from tests.support import factories as make
from tests.support import riddles
from tests.support.voting import finish_pilot

ABOUT = {"Title": "Riddles", "Description": "Each has a number.", "Authors": "Us", "Licence": "CC0"}


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def test_it_is_amended_twice_serves_and_is_opened(suite, visit, assembly, tmp_path):
    make.set_bylaws(task_service_days=0, overlap_days=0, vote_days=1)
    proposer, rival, public = visit(assembly.proposer), visit(assembly.seconder), visit()
    for count in (100, 150):
        (tmp_path / f"{count}.csv").write_bytes(riddles.as_csv(riddles.rows(range(count))))

    proposer.goto("/proposals/from-a-sheet/")
    proposer.get_by_label("Data:").set_input_files(tmp_path / "100.csv")
    press(proposer, "Show its first rows")
    for label, text in (ABOUT | {"Rationale": "Nobody has seen them."}).items():
        proposer.get_by_label(f"{label}:").fill(text)
    proposer.get_by_label("Seal it").check()
    press(proposer, "Save as a draft")
    press(proposer, "Put it to the members", "link")
    expect(proposer.get_by_text("but not its 20 sealed test rows")).to_be_visible()
    press(proposer, "Yes, put it to the members")
    proposal = Proposal.objects.get()
    first = riddles.splits(riddles.task_of(proposal))
    for _ in range(2):
        proposer.go_back()
        expect(proposer.get_by_text("ut it to the members")).to_have_count(0)

    custodian = {"task": "riddles", "custodians": [assembly.delegates[2].organisation.slug]}
    assembly.decide("name_custodians", **custodian)
    press(proposer, "Amend", "link")
    press(proposer, "amend it as a spreadsheet", "link")
    proposer.get_by_text("Shared choices, lists").click()
    proposer.get_by_label("Your own wording").fill("{hint} {question} It is")
    press(proposer, "Amend")
    expect(proposer.get_by_text("revision 2")).to_be_visible()
    assert riddles.splits(riddles.task_of(proposal)) == first

    press(proposer, "Amend", "link")
    written = proposer.get_by_label("Definition").input_value()
    proposer.get_by_label("Definition").fill(written.replace("sealed: true", ""))
    proposer.get_by_label("Data").set_input_files(tmp_path / "150.csv")
    press(proposer, "Amend")
    expect(proposer.get_by_text("read 20 of the sealed test rows")).to_be_visible()
    proposer.get_by_label("Definition").fill(written)
    press(proposer, "Amend")
    expect(proposer.get_by_text("revision 3")).to_be_visible()
    task = riddles.task_of(proposal)
    assert all(first[name] < rows for name, rows in riddles.splits(task).items())

    finish_pilot(proposal)
    assert not tick()
    rival.goto(proposal.get_absolute_url())
    press(rival, "Second it")
    proposer.reload()
    press(proposer, "Open the vote")
    proposal.refresh_from_db()
    assert assembly.pass_together(proposal) == ["enacted"]
    assembly.decide("release_suite", slug="2.0")
    make.finish_submission(versions.current().submissions.get())
    result = make.publish(versions.current(), delegate=assembly.proposer)
    rival.goto(f"/tasks/{task.digest}/")
    expect(
        rival.get_by_role("definition").filter(has_text=str(assembly.delegates[2].organisation))
    ).to_be_visible()
    assert rival.goto(f"/tasks/{task.digest}/test/").status == 403
    public.goto(result.get_absolute_url())
    expect(public.get_by_text("has seen the sealed items of riddles").first).to_be_visible()

    assembly.decide("retire_task", task="riddles")
    assembly.decide("release_suite", slug="3.0")
    rival.goto(f"/tasks/{task.digest}/")
    press(rival, "Propose to open it", "link")
    rival.get_by_label("Rationale").fill("It has served.")
    press(rival, "Put it to the members")
    proposer.goto(rival.url)
    press(proposer, "Second it")
    rival.reload()
    press(rival, "Open the vote")
    assert assembly.pass_together(Proposal.objects.first()) == ["enacted"]
    public.goto(f"/tasks/{task.digest}/")
    press(public, "test", "link")
    assert riddles.numbers_in(public.content()) <= riddles.split(task, "test")
    expect(public.get_by_text("Items 1 to 25 of 30")).to_be_visible()
