import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("governance", "0004_sealed_peak_and_self_run_motions"),
        ("members", "0003_second_factor_and_resolutions"),
        ("results", "0003_disputes"),
    ]

    operations = [
        migrations.AlterField(
            model_name="proposal",
            name="objection",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="proposals",
                to="results.objection",
            ),
        ),
        migrations.AlterField(
            model_name="proposal",
            name="organisation",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="proposals",
                to="members.organisation",
            ),
        ),
    ]
