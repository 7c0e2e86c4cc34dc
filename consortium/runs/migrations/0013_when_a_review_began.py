from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("runs", "0012_blame_needs_a_self_check")]

    operations = [
        migrations.AddField(
            model_name="hold",
            name="review_began_at",
            field=models.DateTimeField(help_text="Members see results from then on.", null=True),
        ),
    ]
