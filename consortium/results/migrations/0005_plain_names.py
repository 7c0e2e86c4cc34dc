from django.db import migrations


class Migration(migrations.Migration):
    """Each table keeps its name, so nothing in the database changes."""

    dependencies = [("results", "0004_audit_states_of_stored_results")]

    operations = [
        migrations.AlterModelTable("Mark", "results_mark"),
        migrations.RenameModel("Mark", "NonCompliance"),
    ]
