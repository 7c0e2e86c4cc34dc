"""What the demonstration's members do. Each step is skipped if an earlier start has done it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from consortium.boards import rankings
from consortium.calibration.models import Panel
from consortium.governance import ballots, proposals
from consortium.governance.models import Pilot, Proposal
from consortium.governance.motions.releases import ReleaseSuite
from consortium.governance.motions.tasks import AddTask, RetireTask
from consortium.operations import demo_tasks
from consortium.operations.demo import cast
from consortium.results import visibility
from consortium.runs.models import Run, Submission
from consortium.runs.submissions import submitting
from consortium.spec.errors import Refusal
from consortium.suites.models import SuiteVersion
from consortium.taskdata import fixtures
from consortium.taskdata.documents import write_document

SECOND_VERSION = "demo-2"
Status = Proposal.Status


@dataclass
class Story:
    wait_until: Callable[[Callable[[], object]], None]
    say: Callable[[str], object]

    def __post_init__(self) -> None:
        self.told = set(Run.objects.filter(state=Run.State.DONE).values_list("pk", flat=True))

    def _wait(self, condition: Callable[[], object]) -> None:
        """Wait, and tell of each run as it ends."""

        def narrated() -> object:
            ended = Run.objects.filter(state=Run.State.DONE).exclude(pk__in=self.told)
            for run in ended.select_related("model", "task", "grading"):
                assert run.grading
                self.told.add(run.pk)
                scores = f"{run.grading.direct_score:.2f} direct, {run.grading.score:.2f} trained"
                self.say(f"  {run.model} on {run.task} ({run.purpose}): {scores}")
            return condition()

        self.wait_until(narrated)

    def rank(self, slug: str, models: Sequence[str]) -> None:
        suite, vendor = SuiteVersion.objects.get(slug=slug), cast.delegate(cast.VENDOR)
        for model in models:
            if not suite.submissions.filter(requested__startswith=f"{model}@").exists():
                submitting.submit(vendor, suite, model)
        awaited = suite.submissions.filter(requested__in=[f"{model}@main" for model in models])
        awaited |= suite.submissions.filter(organisation=None)
        awaited = awaited.exclude(state=Submission.State.CANCELLED)

        def published() -> bool:
            for ended in awaited.filter(state__in=("failed", "refused")):
                raise Refusal(f"{ended} could not be ranked: {ended.cause}")
            return not awaited.exclude(results__published_at__isnull=False).exists()

        self._wait(published)
        rankings.advance()
        self.say(f"{suite}:")
        for result in visibility.ranked(suite).order_by("-ratio"):
            self.say(f"  {result.ratio:.2f}  {result.model}  ({result.get_audit_state_display()})")

    def release_a_second_version(self) -> None:
        first = SuiteVersion.objects.get(slug=cast.CHARTER.suite)
        spare = demo_tasks.SPARE_TASK
        self._carry(
            self._move(
                RetireTask.kind,
                "The demonstration retires a task, to show that vote.",
                task=first.ordered_tasks()[-1].name,
            ),
            self._move(
                AddTask.kind,
                "The demonstration adds a task, to show a pilot and its evidence.",
                definition=write_document(fixtures.load_task(spare)),
                files=demo_tasks.files(spare),
            ),
        )
        title = f"{first.title} 2"
        reason = "Release the two changes that have passed."
        self._carry(self._move(ReleaseSuite.kind, reason, slug=SECOND_VERSION, title=title))

    def _move(self, kind: str, rationale: str, **terms: Any) -> Proposal:
        earlier = Proposal.objects.filter(kind=kind, rationale=rationale)
        alive = earlier.filter(status__in=(*Proposal.UNDECIDED, Status.ENACTED)).first()
        return alive or proposals.propose(cast.delegate(cast.CHAIR), kind, rationale, **terms)

    def _carry(self, *moved: Proposal) -> None:
        chair, member = cast.delegate(cast.CHAIR), cast.delegate(cast.MEMBER)
        for proposal in moved:
            if proposal.status == Status.DISCUSSION:
                self.say(f"Proposed: {proposal.title}")
                if not proposal.seconded_by:
                    proposals.second(member, proposal)
                self._await_pilot(proposal)
                proposals.open_vote(chair, proposal)
            if proposal.vote and proposal.vote.is_open:
                for voter in (chair, member):
                    ballots.cast(voter, proposal, "yes")
                self.say(f"Both members voted yes. It closes at {proposal.vote.closes_at:%X} UTC.")
        ours = Proposal.objects.filter(pk__in=[proposal.pk for proposal in moved])
        self._wait(lambda: not ours.filter(status__in=Proposal.UNDECIDED).exists())
        for proposal in ours:
            if proposal.status != Status.ENACTED:
                raise Refusal(
                    f"“{proposal.title}” ended as {proposal.status}. Start again to retry."
                )
            self.say(f"Enacted: {proposal.title}")

    def _await_pilot(self, proposal: Proposal) -> None:
        runs = Run.objects.filter(pilots__in=Pilot.objects.filter(proposal=proposal))
        self._wait(lambda: not runs.filter(state__in=("queued", "running")).exists())

    def link_the_versions(self) -> None:
        panels = Panel.objects.in_force().filter(new__slug=SECOND_VERSION)
        self._wait(panels.exists)
        link = panels.get().link
        self.say(link.refusal or f"Linked, with an error of {link.error:.1%}: see /progress/.")
