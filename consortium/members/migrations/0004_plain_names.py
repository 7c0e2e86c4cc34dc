from django.db import migrations


class Migration(migrations.Migration):
    """Each table keeps its name, so nothing in the database changes."""

    dependencies = [("members", "0003_second_factor_and_resolutions")]

    operations = [
        migrations.AlterModelTable("Letter", "members_letter"),
        migrations.RenameModel("Letter", "OutboxMail"),
        migrations.AlterModelTable("Setback", "members_setback"),
        migrations.RenameModel("Setback", "Retry"),
    ]
