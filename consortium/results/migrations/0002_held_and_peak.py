from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("results", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="result",
            name="held",
            field=models.BooleanField(default=False, help_text="Only its submitter has seen it."),
        ),
        migrations.AddField(
            model_name="result",
            name="peak",
            field=models.JSONField(
                default=dict, help_text="Each task's chosen rate and its score."
            ),
        ),
        migrations.AddField(
            model_name="result",
            name="peak_ratio",
            field=models.FloatField(null=True),
        ),
    ]
