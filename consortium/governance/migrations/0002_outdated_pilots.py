from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("governance", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="proposal",
            name="pilot_outdated",
            field=models.BooleanField(
                default=False, help_text="A vote has closed since any pilot of it was planned."
            ),
        ),
    ]
