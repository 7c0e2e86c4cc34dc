"""What the partials that show a task's evidence need beyond their context."""

from django import template
from django.urls import reverse
from django.utils.safestring import SafeString

from consortium.governance.evidence.health import TaskHealth
from consortium.governance.evidence.pilot import PilotMeasures
from consortium.site import charts
from consortium.taskdata.checks import DataChecks

register = template.Library()


@register.simple_tag
def balance_chart(checks: DataChecks) -> SafeString:
    return charts.bars(
        "The right answers of the test split",
        [entry.answer[:40] for entry in checks.balance],
        {"Share": [entry.share for entry in checks.balance]},
        charts.Axis("Share of the items", charts.percent),
    )


@register.simple_tag
def pilot_chart(measures: PilotMeasures) -> SafeString:
    models = measures.models
    return charts.bars(
        "Scores on the proposed task",
        [row.model for row in models],
        {
            "Trained": [row.score for row in models],
            "Untrained": [row.direct_score for row in models],
        },
        charts.Axis("Score", charts.percent, include=(1,)),
    )


@register.simple_tag
def retirement_url(health: TaskHealth) -> str:
    """The form for a retirement, filled in from the task's flags."""
    fields = {
        "task": health.name,
        "cause": "defeated" if any(flag.kind == "saturated" for flag in health.flags) else "",
        "rationale": "\n".join(f"{flag.kind.capitalize()}. {flag.reason}" for flag in health.flags),
    }
    return reverse("propose", args=["retire_task"], query=fields)
