import django.db.models.functions.text
import django.utils.timezone
from django.apps.registry import Apps
from django.db import migrations, models


def unseat_a_suspended_chair(apps: Apps, editor: object) -> None:
    delegates = apps.get_model("members", "Delegate").objects
    delegates.filter(is_chair=True, organisation__status="suspended").update(is_chair=False)


class Migration(migrations.Migration):
    dependencies = [
        ("members", "0002_setbacks"),
    ]

    operations = [
        migrations.CreateModel(
            name="Resolution",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "topic",
                    models.CharField(
                        choices=[
                            ("run-rules", "Run rules"),
                            ("fair-use", "Fair use of results"),
                            ("terms", "Terms"),
                        ],
                        max_length=20,
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("text", models.TextField()),
                ("adopted_at", models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="organisation",
            name="organisation_name_is_unique",
        ),
        migrations.AddField(
            model_name="apitoken",
            name="submit_only",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="delegate",
            name="second_factor_since",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AlterField(
            model_name="organisation",
            name="slug",
            field=models.SlugField(max_length=80, unique=True),
        ),
        migrations.AlterField(
            model_name="organisation",
            name="status",
            field=models.CharField(
                choices=[
                    ("applicant", "Applicant"),
                    ("active", "Active"),
                    ("suspended", "Suspended"),
                    ("lapsed", "Application ended"),
                ],
                default="applicant",
                max_length=12,
            ),
        ),
        migrations.AddConstraint(
            model_name="organisation",
            constraint=models.UniqueConstraint(
                django.db.models.functions.text.Lower("name"),
                condition=models.Q(("status", "lapsed"), _negated=True),
                name="organisation_name_is_unique",
            ),
        ),
        migrations.AddConstraint(
            model_name="resolution",
            constraint=models.UniqueConstraint(fields=("topic", "number"), name="one_resolution"),
        ),
        migrations.RunPython(unseat_a_suspended_chair, migrations.RunPython.noop),
    ]
