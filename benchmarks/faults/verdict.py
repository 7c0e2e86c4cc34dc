"""What must hold once the queue has emptied, whatever happened on the way."""

from collections import Counter
from contextlib import suppress
from typing import Any

import psutil
from django.db.models import Count, Q
from django.utils import timezone

from benchmarks.faults.world import QUOTA, World
from consortium.core import storage
from consortium.members.models import OutboxMail
from consortium.results.models import Audit
from consortium.runs import evidence
from consortium.runs.execution import checkpoints
from consortium.runs.hub import lookup
from consortium.runs.models import Attempt, Purpose, Run, Submission
from consortium.runs.submissions import submitting
from tests.support.servers.services import wait_until

# The shortest timeout of mail or the Hub: a tick that had waited for either would be this late.
LATE_SECONDS = lookup.TIMEOUT_SECONDS


def verdict(world: World) -> tuple[dict[str, Any], dict[str, Any]]:
    """What happened, and what went wrong."""
    done = world.runs().filter(state=Run.State.DONE)
    undisturbed = {run.task_id: _outcome(run) for run in done.filter(purpose=Purpose.REFERENCE)}
    disturbed = done.filter(purpose=Purpose.SUBMISSION)
    counted = done.annotate(
        reports=Count("attempts", filter=Q(attempts__outcome="done"), distinct=True),
        grades=Count("gradings", distinct=True),
    )
    finished = Submission.objects.annotate(drawn=Count("results")).filter(state="finished", drawn=1)
    spent = QUOTA - submitting.quota_left(world.vendor.organisation)
    attempts = Attempt.objects.filter(run__in=world.runs())
    judged = Audit.objects.filter(run__in=done).exclude(concluded_at=None)
    counts = {
        "submissions": len(world.submitted),
        "runs": disturbed.count(),
        "runs_with_an_adapter": disturbed.exclude(adapter="").count(),
        "attempts": Counter(attempts.values_list("outcome", flat=True)),
        "attempts_excused": attempts.filter(excused=True).count(),
        "resumed": Attempt.objects.filter(log__contains="Resuming from a checkpoint").count(),
        "runs_of_several_workers": sum(len(run.hands()) > 1 for run in disturbed),
        "retried_at_the_cap": world.retries,
        "latest_lease_end_seconds": round(max(world.leases_late_by, default=0), 1),
    }
    problems = {
        "lost": sorted(set(world.submitted) - {str(each.pk) for each in finished}),
        "counted_twice": [run.pk for run in counted.exclude(reports=1, grades=1)],
        "changed": [run.pk for run in disturbed if _outcome(run) != undisturbed[run.task_id]],
        "set_back_by_the_server": world.set_back,
        "steps_repeated": world.repeated,
        "blamed_on_the_model": list(attempts.filter(outcome="model").values_list("cause")),
        "audited_by_a_hand": [
            run.pk for run in done.exclude(original=None) if run.worker_id in run.original.hands()
        ],
        "audits_not_borne_out": [each.pk for each in judged if not each.passed],
        "checkpoints_left": _checkpoints_left(world),
        "leases_ended_late": [late for late in world.leases_late_by if late > LATE_SECONDS],
        "never_mailed": _never_mailed(world),
        "orphans": world.orphans + _left_behind(world),
        "extra_quota_spent": spent - len(world.submitted),
    }
    return counts, problems


def _outcome(run: Run) -> tuple[object, ...]:
    report = evidence.report_of(run)
    return run.grading.score, report.direct, report.trained, report.curve, report.adapter


def _checkpoints_left(world: World) -> list[str]:
    with suppress(TimeoutError):
        wait_until(lambda: not list(storage.names(checkpoints.FOLDER)), "the tick", seconds=20)
    return list(storage.names(checkpoints.FOLDER))


def _never_mailed(world: World) -> list[str]:
    OutboxMail.objects.update(due_at=timezone.now())
    world.wait(lambda: not OutboxMail.objects.exists(), "the last letters")
    received = b"".join(letter.content for letter in world.postbox.received).decode()
    finished = Submission.objects.filter(pk__in=world.submitted)
    return [str(each.pk) for each in finished if f" {each} has finished" not in received]


def _left_behind(world: World) -> list[int]:
    """Processes that still name a worker's folder after the workers have stopped."""
    for worker in world.workers.values():
        worker.stop()
    return [
        process.pid
        for process in psutil.process_iter(["cmdline"])
        if str(world.site.folder) in " ".join(process.info["cmdline"] or ())
    ]
