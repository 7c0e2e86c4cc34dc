from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0006_holds_peaks_and_trust"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="queuestate",
            name="least_procedure",
        ),
        migrations.AddField(
            model_name="hubmodel",
            name="weights",
            field=models.CharField(
                db_index=True, default="", help_text="Their fingerprint.", max_length=64
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="not_by",
            field=models.JSONField(
                default=list, help_text="The ids of workers that may not do it."
            ),
        ),
    ]
