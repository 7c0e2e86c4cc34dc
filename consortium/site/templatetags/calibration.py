from typing import Any

from django import template

from consortium.calibration.estimates import on_other_versions
from consortium.results.models import Result

register = template.Library()


@register.inclusion_tag("site/calibration/estimates.html")
def estimates_on_other_versions(result: Result) -> dict[str, Any]:
    """A section for a result that the viewer may see. Empty while its version is the only one."""
    return {"result": result, "placed": on_other_versions(result)}
