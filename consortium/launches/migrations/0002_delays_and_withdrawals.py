import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("launches", "0001_initial"),
        ("runs", "0006_holds_peaks_and_trust"),
    ]

    operations = [
        migrations.AlterField(
            model_name="selfrun",
            name="publish_after",
            field=models.DateTimeField(help_text="Without one it is not listed.", null=True),
        ),
        migrations.AlterField(
            model_name="selfrun",
            name="state",
            field=models.CharField(
                choices=[
                    ("unverified", "self-run, unverified"),
                    ("lapsed", "self-run, unverified, lapsed"),
                    ("confirmed", "self-run, confirmed"),
                    ("contradicted", "self-run, contradicted"),
                    ("struck", "self-run, struck by vote"),
                    ("withdrawn", "self-run, withdrawn"),
                ],
                default="unverified",
                max_length=12,
            ),
        ),
        migrations.CreateModel(
            name="Delay",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("released_at", models.DateTimeField()),
                ("cause", models.TextField()),
                (
                    "hold",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="delays",
                        to="runs.hold",
                    ),
                ),
            ],
        ),
    ]
