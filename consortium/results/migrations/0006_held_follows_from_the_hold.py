"""Whether a result is held follows from when its submission's review began."""

from typing import Any

from django.db import migrations
from django.db.models import F, Q


def fill(apps: Any, schema_editor: object) -> None:
    results = apps.get_model("results", "Result").objects
    for hold in apps.get_model("runs", "Hold").objects.exclude(review_opened_at=None):
        held = results.filter(submission=hold.submission_id, held=True)
        ended = list(held.values_list("withdrawn_at", flat=True))
        if None not in ended:  # Otherwise the tick has yet to begin the review.
            hold.review_began_at = max([hold.review_opened_at, *ended])
            hold.save(update_fields=["review_began_at"])


def unfill(apps: Any, schema_editor: object) -> None:
    began = "submission__hold__review_began_at"
    results = apps.get_model("results", "Result").objects.filter(submission__hold__isnull=False)
    results.filter(Q((began, None)) | Q(withdrawn_at__lte=F(began))).update(held=True)


class Migration(migrations.Migration):
    dependencies = [("results", "0005_plain_names"), ("runs", "0013_when_a_review_began")]

    operations = [
        migrations.RunPython(fill, unfill),
        migrations.RemoveField(model_name="result", name="held"),
    ]
