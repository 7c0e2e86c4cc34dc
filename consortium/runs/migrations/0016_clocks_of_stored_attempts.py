"""Attempts from before the ledger count until they ended, on their device as it was last described."""

from typing import Any

from django.db import migrations
from django.db.models.functions import Coalesce


def fill(apps: Any, schema_editor: Any) -> None:
    apps.get_model("runs", "Attempt").objects.update(heard_at=Coalesce("ended_at", "started_at"))
    for device in apps.get_model("runs", "Device").objects.all():
        parts = device.name.count(",") + 1
        device.attempts.update(parts=parts, kind=device.description.removeprefix(f"{parts} × "))


class Migration(migrations.Migration):
    dependencies = [("runs", "0015_workers_that_come_and_go")]
    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
