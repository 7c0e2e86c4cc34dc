from datetime import UTC, datetime

from django.apps.registry import Apps
from django.db import migrations
from django.db.models import Max, Q


def fill(apps: Apps, schema_editor: object) -> None:
    runs = apps.get_model("runs", "Run").objects
    runs.filter(state__in=["done", "failed"]).update(release="0.1.0", procedure=1)
    hidden = Q(cause__endswith="has been deleted, disabled or made private.")
    gone = Q(cause__endswith="is no longer on the Hub.")
    runs.filter(hidden | gone, fault="model").update(can_pass=True)

    apps.get_model("runs", "HubModel").objects.update(counted=False)

    # The upgrade is itself an outage, which must cost no run its lease.
    if seen_at := apps.get_model("runs", "Device").objects.aggregate(at=Max("seen_at"))["at"]:
        apps.get_model("runs", "QueueState").objects.create(pk=1, heard_at=seen_at)

    # A date before the year 1 in UTC can be stored but not read. It never held anything back.
    submissions = apps.get_model("runs", "Submission").objects
    submissions.filter(publish_after__lt=datetime(1, 1, 1, tzinfo=UTC)).update(publish_after=None)


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_releases_and_outages")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
