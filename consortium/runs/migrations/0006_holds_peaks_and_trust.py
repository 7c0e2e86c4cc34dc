import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("members", "0003_second_factor_and_resolutions"),
        ("runs", "0005_waive_unused_cancellations"),
        ("suites", "0002_deposits_and_uploads"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Hold",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("review_opened_at", models.DateTimeField(null=True)),
                ("released_at", models.DateTimeField(help_text="It may lie ahead.", null=True)),
                (
                    "public_name",
                    models.CharField(
                        blank=True, help_text="If not the tested one.", max_length=400
                    ),
                ),
                (
                    "cause",
                    models.TextField(
                        blank=True, help_text="Why the last look at the Hub did not do."
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Namespace",
            fields=[
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("proved_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="submission",
            name="one_submission_a_model",
        ),
        migrations.AddField(
            model_name="grading",
            name="commitments",
            field=models.CharField(blank=True, help_text="On a sealed task.", max_length=64),
        ),
        migrations.AddField(
            model_name="grading",
            name="validation_score",
            field=models.FloatField(help_text="Release 0.1 did not note it.", null=True),
        ),
        migrations.AddField(
            model_name="hubmodel",
            name="expanded_from",
            field=models.CharField(blank=True, help_text="FP8 or MXFP4.", max_length=10),
        ),
        migrations.AddField(
            model_name="hubmodel",
            name="private",
            field=models.BooleanField(default=False, help_text="It has never been seen in public."),
        ),
        migrations.AddField(
            model_name="submission",
            name="peak",
            field=models.BooleanField(default=False, help_text="It is also run at the peak rates."),
        ),
        migrations.AddField(
            model_name="worker",
            name="trusted",
            field=models.BooleanField(default=False, help_text="It may be given sealed tasks."),
        ),
        migrations.AddConstraint(
            model_name="submission",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "cancelled"), _negated=True),
                fields=("suite", "organisation", "model", "peak"),
                name="one_submission_a_model",
            ),
        ),
        migrations.AddField(
            model_name="hold",
            name="submission",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="hold",
                to="runs.submission",
            ),
        ),
        migrations.AddField(
            model_name="namespace",
            name="organisation",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="namespaces",
                to="members.organisation",
            ),
        ),
    ]
