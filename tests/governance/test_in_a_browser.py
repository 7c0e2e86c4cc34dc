"""From two members' logins to a model ranked on a new version, with a real worker."""

import pytest
from playwright.sync_api import expect

from consortium.governance import pilots
from consortium.governance.models import Pilot, Vote
from consortium.operations.tick import tick
from consortium.results.visibility import ranked
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.suites import versions
from tests.support import factories
from tests.support.voting import task_csv, task_terms

expect.set_options(timeout=30_000)


class Members:
    def __init__(self, stack, visit, clock):
        self.stack, self.clock = stack, clock
        self.proposer, self.seconder = (visit(factories.make_delegate()) for _ in range(2))
        factories.set_bylaws(vote_days=1)
        stack.add_model("acme/candidate", seed=2)

    def begin(self, kind):
        self.proposer.goto("/proposals/")
        self.proposer.get_by_role("link", name="Make a proposal").click()
        self.proposer.get_by_role("link", name=kind).click()

    def introduce(self, title):
        self.proposer.get_by_label("Rationale").fill("It makes a better suite.")
        self.proposer.get_by_role("button", name="Put it to the members").click()
        expect(self.proposer.get_by_role("heading", level=1)).to_contain_text(title)
        if title.startswith("Add"):
            expect(self.proposer.get_by_text("can then read all its 40 rows")).to_be_visible()
            self.proposer.get_by_role("button", name="Yes, put it to the members").click()
        self.follow(self.seconder, title)
        self.seconder.get_by_role("button", name="Second it").click()
        expect(self.seconder.get_by_text("and seconded by")).to_be_visible()
        self.proposer.reload()

    def follow(self, page, title):
        page.get_by_role("link", name="Waiting for you").click()
        page.get_by_role("link", name=title).click()

    def carry(self, title):
        self.proposer.get_by_role("button", name="Open the vote").click()
        expect(self.proposer.get_by_role("heading", name="The vote")).to_be_visible()
        for page in (self.proposer, self.seconder):
            self.follow(page, title)
            page.get_by_label("Yes", exact=True).check()
            page.get_by_role("button", name="Cast the ballot").click()
            expect(page.get_by_text("Counts: yes")).to_be_visible()
            expect(page.get_by_role("cell", name="Sealed")).to_have_count(2)
        self.clock.reach(Vote.objects.get(outcome="").closes_at)
        assert tick() == []
        self.proposer.reload()
        expect(self.proposer.get_by_role("heading", level=1)).to_contain_text("Enacted")

    def release_and_rank(self, change):
        page = self.proposer
        page.get_by_role("link", name="the next version").click()
        page.get_by_role("link", name="Propose its release").click()
        page.get_by_label("Slug").fill("2.0")
        self.introduce("Release Suite 2.0")
        self.carry("Release Suite 2.0")
        page.goto("/suites/2.0/")
        expect(page.get_by_role("listitem").filter(has_text=change)).to_be_visible()

        page.goto("/submit/")
        page.get_by_label("Model:").fill("acme/candidate")
        page.get_by_label("Suite version").select_option("2.0")
        page.get_by_role("button", name="Submit", exact=True).click()
        page.wait_for_url("**/submissions/*/")
        if not self.stack.workers:
            self.stack.start_worker()
        result = self.stack.wait(ranked(versions.current()).exclude(organisation=None).first)
        page.goto("/suites/2.0/board/")
        expect(page.get_by_role("row").filter(has_text="candidate").first).to_be_visible()
        return result


@pytest.fixture
def members(stack, visit, clock):
    return Members(stack, visit, clock)


def test_an_uploaded_task_is_piloted_voted_in_released_and_ranks_a_model(stack, members, tmp_path):
    stack.make_suite([factories.make_task("first", test=12)], slug="1.0")
    stack.add_model("acme/panellist", seed=1)
    pilots.set_panel([intake.pin(parse_name("acme/panellist"))])
    page, upload = members.proposer, tmp_path / "numbers.csv"
    upload.write_bytes(task_csv())

    members.begin("Add a task")
    page.get_by_label("Definition").fill(task_terms()["definition"])
    page.get_by_label("Data").set_input_files(upload)
    members.introduce("Add the task larger")
    expect(page.get_by_text("1 of 4 runs are done")).to_be_visible()
    expect(page.get_by_role("button", name="Open the vote")).to_be_disabled()

    stack.start_worker()
    stack.wait(lambda: Pilot.objects.get().is_finished, "the pilot")
    page.reload()
    expect(page.get_by_text("Headroom").first).to_be_visible()
    members.carry("Add the task larger")
    assert set(members.release_and_rank("Added larger").scores) == {"first", "larger"}


def test_a_task_is_voted_out_and_a_model_is_ranked_without_it(stack, members):
    stack.make_suite([factories.make_task(name, test=12) for name in ("kept", "spent")], slug="1.0")
    page = members.proposer

    members.begin("Retire a task")
    page.get_by_label("Task to retire").select_option("spent")
    page.get_by_label("Rationale").fill("Every model has mastered it.")
    page.get_by_role("button", name="Put it to the members").click()
    expect(page.get_by_text("spent serves 180 days")).to_be_visible()
    page.get_by_label("Cause").select_option("defeated")
    members.introduce("Retire the task spent")
    members.carry("Retire the task spent")
    assert set(members.release_and_rank("Retired spent").scores) == {"kept"}
