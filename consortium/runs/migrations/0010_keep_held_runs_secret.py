from django.apps.registry import Apps
from django.db import migrations
from django.db.models import Exists, OuterRef, Q


def fill(apps: Apps, schema_editor: object) -> None:
    """A run that open work shares has been disclosed already, and stays shared."""
    runs, submissions = (apps.get_model("runs", name).objects for name in ("Run", "Submission"))
    published = apps.get_model("results", "Result").objects.exclude(published_at=None)
    held = submissions.filter(~Exists(published.filter(submission=OuterRef("pk")))).exclude(
        hold=None
    )
    others = submissions.exclude(pk__in=held).exclude(state="cancelled")
    unshared = runs.filter(kept=False).exclude(submissions__in=others)
    # Of two holders of one run, the one that still wants it comes first.
    for each in sorted(held, key=lambda each: (each.state == "cancelled", each.created_at)):
        unshared.filter(submissions=each, secret_to=None).update(secret_to=each.organisation_id)

    of_private_models = runs.filter(model__private=True, original=None, secret_to=None)
    for pk, organisation in list(of_private_models.values_list("pk", "organisation")):
        runs.filter(pk=pk).update(secret_to=organisation)
    audits = runs.filter(original__secret_to__isnull=False)
    for pk, organisation in list(audits.values_list("pk", "original__secret_to")):
        runs.filter(pk=pk).update(secret_to=organisation)

    devices = apps.get_model("runs", "Device").objects
    devices.filter(~Q(offer__secret_to=None)).update(offer=None)


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0009_secret_runs_and_dropped_rates"),
        ("results", "0002_held_and_peak"),
    ]
    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
