"""What is shown of a panel, on its page and through the API."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Q

from consortium.calibration.models import Link, Panel
from consortium.runs.models import Run


@dataclass(frozen=True)
class Member:
    """A panel model's ratios as measured, and as estimated with that model left out of the fit."""

    model: str
    revision: str
    old_ratio: float
    new_ratio: float
    old_left_out: float | None
    new_left_out: float | None


@dataclass(frozen=True)
class Named:
    model: str
    revision: str
    runs: int
    runs_done: int


def members(link: Link) -> list[Member]:
    """Strongest first."""
    data = link.data
    old_left_out: Sequence[float | None] = [None] * len(data.panel)
    new_left_out = old_left_out
    if fitted := link.fitted:
        old_left_out, new_left_out = fitted.backward.left_out_ratios, fitted.forward.left_out_ratios
    rows = [
        Member(row.model, row.revision, data.old.ratio(row.old), data.new.ratio(row.new), old, new)
        for row, old, new in zip(data.panel, old_left_out, new_left_out, strict=True)
    ]
    return sorted(rows, key=lambda row: -row.old_ratio)


def named_models(panel: Panel) -> list[Named]:
    own = Q(runs__panels=panel)
    models = panel.members.order_by("hub_id", "revision").annotate(
        planned=Count("runs", filter=own, distinct=True),
        done=Count("runs", filter=own & Q(runs__state=Run.State.DONE), distinct=True),
    )
    return [Named(*row) for row in models.values_list("hub_id", "revision", "planned", "done")]
