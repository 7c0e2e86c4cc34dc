import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("members", "0003_second_factor_and_resolutions"),
        ("results", "0002_held_and_peak"),
        ("runs", "0007_fingerprints_and_barred_workers"),
    ]

    operations = [
        migrations.CreateModel(
            name="Outvoted",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="objection",
            name="one_objection_an_audit",
        ),
        migrations.AddField(
            model_name="audit",
            name="agrees_with",
            field=models.ForeignKey(
                help_text="Another worker's audit that did not pass.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                to="results.audit",
            ),
        ),
        migrations.AddField(
            model_name="mark",
            name="of_weights",
            field=models.BooleanField(
                default=True, help_text="It was made for the model's weights, and so follows them."
            ),
        ),
        migrations.AddField(
            model_name="rerun",
            name="disproved",
            field=models.BooleanField(default=False, help_text="It is off the board meanwhile."),
        ),
        migrations.AddField(
            model_name="result",
            name="audit_state",
            field=models.CharField(
                choices=[
                    ("unchecked", "No other worker has checked it"),
                    ("checked", "Another worker has checked it"),
                    ("disputed", "Another worker disputes it"),
                ],
                db_index=True,
                default="unchecked",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="result",
            name="audit_state_at",
            field=models.DateTimeField(help_text="When that last changed.", null=True),
        ),
        migrations.AlterField(
            model_name="audit",
            name="reason",
            field=models.CharField(
                choices=[
                    ("random", "Drawn at random"),
                    ("leader", "New leader"),
                    ("reference", "The reference model"),
                    ("ordered", "Ordered by an operator"),
                    ("dispute", "To settle a dispute"),
                    ("suspect", "Its worker was outvoted"),
                ],
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="objection",
            name="lapses_at",
            field=models.DateTimeField(help_text="One from an audit never lapses.", null=True),
        ),
        migrations.AddConstraint(
            model_name="objection",
            constraint=models.UniqueConstraint(
                condition=models.Q(("closed_at", None)),
                fields=("result", "audit"),
                name="one_open_objection_an_audit",
            ),
        ),
        migrations.AddField(
            model_name="outvoted",
            name="run",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to="runs.run"
            ),
        ),
        migrations.AddField(
            model_name="outvoted",
            name="worker",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="outvoted",
                to="runs.worker",
            ),
        ),
        migrations.AddConstraint(
            model_name="outvoted",
            constraint=models.UniqueConstraint(
                fields=("worker", "run"), name="outvoted_once_a_run"
            ),
        ),
    ]
