from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("governance", "0006_pilots_of_reference_models"),
    ]

    operations = [
        migrations.AlterField(
            model_name="proposal",
            name="kind",
            field=models.CharField(max_length=20),
        ),
    ]
