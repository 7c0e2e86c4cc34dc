"""Checkpoints on the server, time limits, workers' owners, and what the ledger counts."""

import datetime

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("members", "0004_plain_names"),
        ("runs", "0014_groups_on_demand"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="checkpoint_step",
            field=models.PositiveIntegerField(help_text="Of the last that it sent.", null=True),
        ),
        migrations.AddField(
            model_name="attempt",
            name="first_fraction",
            field=models.FloatField(help_text="Where it was when it first said.", null=True),
        ),
        migrations.AddField(
            model_name="attempt",
            name="heard_at",
            field=models.DateTimeField(
                default=django.utils.timezone.now, help_text="Its worker's last word on it."
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="kind",
            field=models.CharField(
                blank=True, help_text="Of its device, at the time.", max_length=200
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="outages",
            field=models.DurationField(
                default=datetime.timedelta, help_text="How long no worker was heard."
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="parts",
            field=models.PositiveIntegerField(default=1, help_text="That device's GPUs or shares."),
        ),
        migrations.AddField(
            model_name="device",
            name="leaves_at",
            field=models.DateTimeField(help_text="When its time limit ends its work.", null=True),
        ),
        migrations.AddField(
            model_name="device",
            name="polls",
            field=models.BooleanField(default=False, help_text="Its machine has no broker."),
        ),
        migrations.AddField(
            model_name="device",
            name="said",
            field=models.CharField(
                blank=True, help_text="A digest of its last check-in.", max_length=64
            ),
        ),
        migrations.AddField(
            model_name="device",
            name="stay_seconds",
            field=models.FloatField(help_text="How long that was when it came.", null=True),
        ),
        migrations.AddField(
            model_name="hold",
            name="looked_at",
            field=models.DateTimeField(help_text="When the tick last asked the Hub.", null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="not_by_blocs",
            field=models.JSONField(default=list, help_text="Nor may these blocs' workers."),
        ),
        migrations.AddField(
            model_name="run",
            name="outlasted_seconds",
            field=models.FloatField(default=0, help_text="A stay found too short."),
        ),
        migrations.AddField(
            model_name="run",
            name="void_attempts",
            field=models.PositiveIntegerField(default=0, help_text="Their work was thrown away."),
        ),
        migrations.AddField(
            model_name="worker",
            name="organisation",
            field=models.ForeignKey(
                help_text="Whose machines these are, if not the consortium's own.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="workers",
                to="members.organisation",
            ),
        ),
    ]
