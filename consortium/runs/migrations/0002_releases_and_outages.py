from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="QueueState",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("paused_at", models.DateTimeField(null=True)),
                (
                    "notice",
                    models.CharField(blank=True, help_text="Why it is paused.", max_length=300),
                ),
                ("least_procedure", models.PositiveIntegerField(default=1)),
                (
                    "heard_at",
                    models.DateTimeField(help_text="When any worker last got through.", null=True),
                ),
                (
                    "resumed_at",
                    models.DateTimeField(help_text="When the last outage ended.", null=True),
                ),
            ],
        ),
        migrations.AddField(
            model_name="attempt",
            name="excused",
            field=models.BooleanField(
                default=False, help_text="It ended through the server's fault."
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="excused_until",
            field=models.DateTimeField(
                help_text="A lease that runs out by then was cut short by the server.", null=True
            ),
        ),
        migrations.AddField(
            model_name="device",
            name="procedure",
            field=models.PositiveIntegerField(default=1),
        ),
        migrations.AddField(
            model_name="device",
            name="release",
            field=models.CharField(default="0.1.0", max_length=40),
        ),
        migrations.AddField(
            model_name="device",
            name="unfit",
            field=models.CharField(
                blank=True, help_text="What its self-check says.", max_length=200
            ),
        ),
        migrations.AddField(
            model_name="hubmodel",
            name="counted",
            field=models.BooleanField(
                default=True,
                help_text="False while `parameters` is the Hub's count, buffers and all.",
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="awaits",
            field=models.CharField(
                choices=[("hub", "Hub"), ("server", "Server")], default="hub", max_length=10
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="can_pass",
            field=models.BooleanField(default=False, help_text="The cause is not in the files."),
        ),
        migrations.AddField(
            model_name="run",
            name="held_for",
            field=models.CharField(
                blank=True, help_text="The machine with its work.", max_length=32
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="procedure",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="release",
            field=models.CharField(blank=True, help_text="That it ended under.", max_length=40),
        ),
        migrations.AlterField(
            model_name="attempt",
            name="outcome",
            field=models.CharField(
                blank=True,
                choices=[
                    ("done", "Done"),
                    ("model", "The model failed"),
                    ("infrastructure", "A fault of ours"),
                    ("memory", "Out of memory"),
                    ("time", "Out of time"),
                    ("hub", "The Hub did not deliver"),
                    ("released", "Handed back"),
                    ("lost", "The worker was lost"),
                    ("cancelled", "Cancelled"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="delays",
            field=models.PositiveIntegerField(default=0, help_text="Attempts that met an outage."),
        ),
    ]
