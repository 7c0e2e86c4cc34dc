"""A self-run result without a date was listed at the next tick. Now it would be held."""

from typing import Any

from django.db import migrations
from django.db.models import F


def date(apps: Any, schema_editor: Any) -> None:
    self_runs = apps.get_model("launches", "SelfRun").objects
    self_runs.filter(publish_after=None, published_at=None).update(publish_after=F("created_at"))


class Migration(migrations.Migration):
    dependencies = [("launches", "0002_delays_and_withdrawals")]
    operations = [migrations.RunPython(date, migrations.RunPython.noop)]
