"""Workers of procedure 1 did not check themselves, so a fault that they found may be their own."""

from django.apps.registry import Apps
from django.db import migrations


def fill(apps: Apps, schema_editor: object) -> None:
    blamed = apps.get_model("runs", "Run").objects.filter(state="failed", fault="model")
    blamed.exclude(procedure__gte=2).update(can_pass=True)


class Migration(migrations.Migration):
    dependencies = [("runs", "0011_deferred_entries")]
    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
