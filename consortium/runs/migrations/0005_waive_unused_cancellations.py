"""Cancellations that were free before waivers were recorded stay free."""

from typing import Any

from django.db import migrations
from django.db.models import Exists, OuterRef


def waive(apps: Any, schema_editor: Any) -> None:
    used = apps.get_model("runs", "Attempt").objects.filter(
        run__submissions=OuterRef("pk"),
        started_at__lte=OuterRef("finished_at"),
        outcome__in=["", "done", "model", "cancelled"],
        run__can_pass=False,
    )
    cancelled = apps.get_model("runs", "Submission").objects.filter(state="cancelled")
    cancelled.exclude(Exists(used)).update(waiver="unused")


class Migration(migrations.Migration):
    dependencies = [("runs", "0004_prices_and_waivers")]
    operations = [migrations.RunPython(waive, migrations.RunPython.noop)]
