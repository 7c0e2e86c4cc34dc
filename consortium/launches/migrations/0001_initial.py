import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("members", "0003_second_factor_and_resolutions"),
        ("results", "0002_held_and_peak"),
        ("suites", "0002_deposits_and_uploads"),
    ]

    operations = [
        migrations.CreateModel(
            name="SelfRun",
            fields=[
                ("id", models.CharField(max_length=20, primary_key=True, serialize=False)),
                (
                    "evidence",
                    models.CharField(help_text="The digest of the archive's index.", max_length=64),
                ),
                (
                    "name",
                    models.CharField(
                        help_text="What its submitter calls the model.", max_length=200
                    ),
                ),
                ("claimed", models.JSONField(help_text="The model, as the evidence pins it.")),
                ("trained_on_suite", models.TextField(blank=True)),
                ("runs", models.JSONField(help_text="By task name, as a manifest has them.")),
                ("scores", models.JSONField()),
                ("direct_scores", models.JSONField()),
                ("ratio", models.FloatField(help_text="Over the tasks in `scores`.")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("publish_after", models.DateTimeField(null=True)),
                ("published_at", models.DateTimeField(null=True)),
                ("lapses_at", models.DateTimeField(null=True)),
                ("manifest", models.BinaryField(default=b"")),
                ("signature", models.BinaryField(default=b"")),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("unverified", "self-run, unverified"),
                            ("lapsed", "self-run, unverified, lapsed"),
                            ("confirmed", "self-run, confirmed"),
                            ("contradicted", "self-run, contradicted"),
                            ("struck", "self-run, struck by vote"),
                        ],
                        default="unverified",
                        max_length=12,
                    ),
                ),
                ("finding", models.TextField(blank=True)),
                (
                    "compared_until",
                    models.DateTimeField(help_text="No result published by then has its weights."),
                ),
                (
                    "key",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="results.signingkey",
                    ),
                ),
                (
                    "organisation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="self_runs",
                        to="members.organisation",
                    ),
                ),
                (
                    "result",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="self_runs",
                        to="results.result",
                    ),
                ),
                (
                    "suite",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="self_runs",
                        to="suites.suiteversion",
                    ),
                ),
            ],
            options={
                "verbose_name": "self-run result",
                "constraints": [
                    models.UniqueConstraint(
                        fields=("organisation", "evidence"), name="one_self_run_a_file"
                    )
                ],
            },
        ),
    ]
