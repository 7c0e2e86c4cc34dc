from django.apps.registry import Apps
from django.db import migrations
from django.db.models import F
from django.utils import timezone


def fill(apps: Apps, schema_editor: object) -> None:
    """The tick then takes up each dispute, and finds those that are settled already."""
    audits = apps.get_model("results", "Audit").objects.filter(run__discarded_at=None)
    passed = audits.filter(outcome__in=["identical", "within_tolerance"])
    states = {
        "checked": passed.exclude(run__worker=F("run__original__worker")),
        "disputed": audits.filter(outcome__in=["different", "failed"]),
    }
    results = apps.get_model("results", "Result").objects
    for state, telling in states.items():
        rest_on_them = results.filter(gradings__run__in=telling.values("run__original"))
        rest_on_them.update(audit_state=state, audit_state_at=timezone.now())

    objections = apps.get_model("results", "Objection").objects
    objections.filter(closed_at=None).exclude(audit=None).update(lapses_at=None)
    upheld = objections.filter(state="upheld").exclude(rule__in=["declaration", "test_items"])
    marks = apps.get_model("results", "Mark").objects  # type: ignore[misc]  # renamed since
    marks.filter(result__in=upheld.values("result")).update(of_weights=False)


class Migration(migrations.Migration):
    dependencies = [("results", "0003_disputes")]
    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
