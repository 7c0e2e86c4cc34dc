from django.db import migrations


class Migration(migrations.Migration):
    """Each table keeps its name, so nothing in the database changes."""

    dependencies = [("site", "0001_receipts")]

    operations = [
        migrations.AlterModelTable("Receipt", "site_receipt"),
        migrations.RenameModel("Receipt", "IdempotencyKey"),
    ]
