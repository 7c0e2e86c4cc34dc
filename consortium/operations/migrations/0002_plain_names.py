from django.db import migrations


class Migration(migrations.Migration):
    """Each table keeps its name, so nothing in the database changes."""

    dependencies = [("operations", "0001_initial")]

    operations = [
        migrations.AlterModelTable("Pulse", "operations_pulse"),
        migrations.RenameModel("Pulse", "TickStatus"),
    ]
