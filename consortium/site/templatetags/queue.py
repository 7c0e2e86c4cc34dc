from collections.abc import Iterable, Mapping
from typing import Any

from django import template

from consortium.results import submission_status
from consortium.runs.models import QueueState, Submission

register = template.Library()
# Every page asks this, and building it takes longer than answering it.
_PAUSE = QueueState.objects.exclude(paused_at=None).values("notice")


@register.simple_tag
def queue_pause() -> Mapping[str, object] | None:
    return next(iter(_PAUSE.all()), None)


@register.inclusion_tag("site/queue/submissions_table.html")
def submissions_table(submissions: Iterable[Submission]) -> dict[str, Any]:
    return {"rows": submission_status.listed(submissions)}
