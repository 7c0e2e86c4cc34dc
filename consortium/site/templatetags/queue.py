from collections.abc import Iterable
from typing import Any

from django import template

from consortium.results import following
from consortium.runs.models import QueueState, Submission

register = template.Library()


@register.simple_tag
def queue_pause() -> QueueState | None:
    return QueueState.objects.exclude(paused_at=None).first()


@register.inclusion_tag("site/queue/submissions_table.html")
def submissions_table(submissions: Iterable[Submission]) -> dict[str, Any]:
    return {"rows": following.listed(submissions)}
