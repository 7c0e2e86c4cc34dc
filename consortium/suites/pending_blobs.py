"""Files that are stored before it is known whether anything will refer to them for good."""

from collections.abc import Iterable
from datetime import timedelta

from django.utils import timezone

from consortium.suites.models import PendingBlob

# Far longer than it takes for what a file was stored for to be written to the database.
GRACE = timedelta(hours=1)


def note(names: Iterable[str], grace: timedelta = GRACE) -> None:
    """Call it before storing them. After the grace, any that nothing refers to is removed."""
    now = timezone.now()
    PendingBlob.objects.bulk_create(
        [PendingBlob(name=name, stored_at=now, due_at=now + grace) for name in sorted(set(names))],
        update_conflicts=True,
        unique_fields=["name"],
        update_fields=["stored_at", "due_at"],
    )
