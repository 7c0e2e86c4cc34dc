from django.db import migrations, models


class Migration(migrations.Migration):
    """Each table keeps its name, so nothing in the database changes."""

    dependencies = [("suites", "0004_fingerprints_of_rows")]

    operations = [
        migrations.AlterModelTable("Sighting", "suites_sighting"),
        migrations.RenameModel("Sighting", "SealedAccess"),
        migrations.AlterModelTable("Deposit", "suites_deposit"),
        migrations.RenameModel("Deposit", "PendingBlob"),
        migrations.AlterField(
            "SealedAccess",
            "task",
            models.ForeignKey("suites.Task", models.CASCADE, related_name="accesses"),
        ),
    ]
