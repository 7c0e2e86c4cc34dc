"""What an operator decides about the queue as a whole."""

from django.utils import timezone

from consortium.core.lock import global_lock
from consortium.members import audit_log
from consortium.runs.models import Device, QueueState
from consortium.runs.scheduler import dispatch
from consortium.spec.errors import Refusal

LONGEST_NOTICE = 300


@global_lock()
def pause(notice: str = "") -> None:
    """Start no more runs. Those under way finish, and submissions are still taken."""
    notice = " ".join(notice.split())
    if len(notice) > LONGEST_NOTICE or not notice.isprintable():
        raise Refusal(f"A notice holds at most {LONGEST_NOTICE} printable characters.")
    QueueState.write(paused_at=QueueState.read().paused_at or timezone.now(), notice=notice)
    Device.objects.exclude(offer=None).update(offer=None)
    Device.objects.exclude(booked_by=None).update(booked_by=None)
    audit_log.record(None, "queue.paused", "queue", notice=notice)


@global_lock()
def resume() -> None:
    if QueueState.read().paused_at:
        QueueState.write(paused_at=None, notice="")
        audit_log.record(None, "queue.resumed", "queue")
        dispatch.soon()
