from typing import Any

from django import template

from consortium.launches import self_runs
from consortium.members import roles
from consortium.members.models import Delegate

register = template.Library()


@register.inclusion_tag("site/launches/unlisted.html")
def unlisted_self_runs(viewer: roles.Viewer) -> dict[str, Any]:
    if not isinstance(viewer, Delegate):
        return {}
    return {"self_runs": self_runs.sent_by(viewer.organisation).filter(published_at=None)}
