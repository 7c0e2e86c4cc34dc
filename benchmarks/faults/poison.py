"""A row that cannot be handled in every step of the tick at once.

Each is made due, and the database is told to refuse the write that its step would make.
"""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db import connection
from django.db.models import Model
from django.utils import timezone

from benchmarks.faults.world import World
from consortium.boards.models import Summary
from consortium.calibration.models import Panel
from consortium.core.lock import global_lock
from consortium.governance.models import Vote
from consortium.members import mail
from consortium.members.models import OutboxMail, Retry
from consortium.previews import asking
from consortium.previews.models import Preview
from consortium.results.models import Result
from consortium.runs.models import Attempt, HubModel, Purpose, Run, Submission
from consortium.runs.submissions import completion, planning
from consortium.suites import versions
from consortium.suites.models import SuiteVersion
from tests.support import factories
from tests.support.voting import Assembly, movable_clock

Poison = tuple[type[Model], str, Any]
UNKNOWN_ADDRESS = "nobody@poison.example"


def poisoned_rows(world: World) -> None:
    world.victim()
    with world.sparing():
        world.site.tick.stop()  # Changing a table's constraints would wait for it.
        with global_lock():
            side = factories.make_suite(tasks=1, reference=factories.make_model())
            poisons = list(_plant(side))
        _constrain(poisons, "ADD CONSTRAINT {name} CHECK ({column} <> %s) NOT VALID")
        world.postbox.unknown.add(UNKNOWN_ADDRESS)
        mail.write([UNKNOWN_ADDRESS], "A letter that is refused", "")
        world.site.tick.start()
        for cause in [UNKNOWN_ADDRESS, *(f'"poison_{number}"' for number in range(len(poisons)))]:
            world.wait(Retry.objects.filter(cause__contains=cause).exists, f"{cause} to show")
    # Everyone else's work gets through every step meanwhile.
    world.finish()

    world.site.tick.stop()
    _constrain(poisons, "DROP CONSTRAINT {name}")
    preview = Preview.objects.get(suite=side)
    asking.cancel(preview.delegate, preview)
    completion.stop_runs(Run.objects.filter(task__in=side.ordered_tasks()))
    OutboxMail.objects.filter(recipient=UNKNOWN_ADDRESS).delete()
    Retry.objects.update(due_at=timezone.now())
    Retry.objects.filter(cause__contains=UNKNOWN_ADDRESS).delete()
    world.site.tick.start()
    drawn = side.submissions.filter(state="finished", results__summary__isnull=False)
    world.wait(lambda: drawn.count() == 4, "the mended rows to be handled")


def _constrain(poisons: list[Poison], change: str) -> None:
    for number, (model, column, value) in enumerate(poisons):
        clause = change.format(name=f"poison_{number}", column=column)
        with connection.cursor() as cursor:
            values = [value] if "%s" in clause else None
            cursor.execute(f"ALTER TABLE {model._meta.db_table} {clause}", values)


def _plant(side: SuiteVersion) -> Iterator[Poison]:
    """Each table, column and value that is to be refused."""
    long_ago, vendor = timezone.now() - timedelta(days=20), factories.make_delegate(kind="vendor")

    def trained() -> Submission:
        submission = factories.make_submission(side)
        factories.finish_run(submission.runs.get(), skill=0.1)
        return submission

    factories.pass_audits(result := factories.finish_submission(trained()))
    yield Summary, "result_id", result.pk
    undrawn = trained()
    completion.settle()
    yield Result, "submission_id", undrawn.pk
    yield Submission, "id", trained().pk
    unchecked = {"requested": "poison/absent@main", "state": Submission.State.CHECKING}
    yield (
        Submission,
        "id",
        side.submissions.create(organisation=vendor.organisation, **unchecked).pk,
    )
    yield HubModel, "id", factories.make_model(checked_at=long_ago).pk
    yield HubModel, "id", factories.make_model(counted=False).pk
    preview = vendor.organisation.previews.create(
        suite=side, delegate=vendor, model=factories.make_model()
    )
    yield Preview, "id", preview.pk

    (run,) = planning.ensure_suite_runs(factories.make_model(), side, Purpose.PILOT)
    Run.objects.filter(pk=run.pk).update(state=Run.State.RUNNING)
    gone = {"name": "cpu", "machine": str(run.pk), "memory_bytes": 1, "seen_at": long_ago}
    device = factories.make_worker().devices.create(**gone)
    yield Attempt, "id", device.attempts.create(run=run, number=1, lease_until=long_ago).pk

    same = ("title", "protocol", "reference_id", "reference_revision")
    following = SuiteVersion.objects.create(
        slug=f"{side.slug}-next", previous=side, **{name: getattr(side, name) for name in same}
    )
    versions.set_tasks(following, side.ordered_tasks())
    versions.release(following)
    yield Submission, "suite_id", following.pk
    yield Panel, "new_id", following.pk

    with movable_clock() as clock:
        clock.skip(days=-20)
        assembly = Assembly([factories.make_delegate() for _ in range(2)], clock)
        proposal = assembly.put("amend_bylaws", changes={"preview_quota": 31})
    yield Vote, "id", proposal.vote.pk
