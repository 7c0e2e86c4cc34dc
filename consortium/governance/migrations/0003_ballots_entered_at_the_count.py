import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models


def copy_what_entries_seal(apps: Apps, editor: object) -> None:
    ballots = apps.get_model("governance", "Ballot").objects
    for pk, sealed in ballots.values_list("pk", "entry__sealed"):
        ballots.filter(pk=pk).update(sealed=sealed)


class Migration(migrations.Migration):
    dependencies = [
        ("governance", "0002_outdated_pilots"),
        ("members", "0003_second_factor_and_resolutions"),
    ]

    operations = [
        migrations.AddField(
            model_name="ballot",
            name="sealed",
            field=models.JSONField(
                default=dict, help_text="What its entry in the audit log commits to."
            ),
        ),
        migrations.AddField(
            model_name="pilot",
            name="told",
            field=models.CharField(
                blank=True,
                help_text="The ending that the proposer has heard of, if any.",
                max_length=8,
            ),
        ),
        migrations.AlterField(
            model_name="ballot",
            name="entry",
            field=models.OneToOneField(
                help_text="Made at the count.",
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="members.auditentry",
            ),
        ),
        migrations.AlterField(
            model_name="proposal",
            name="kind",
            field=models.CharField(
                choices=[
                    ("add_task", "Add a task"),
                    ("retire_task", "Retire a task"),
                    ("replace_task", "Replace a task"),
                    ("change_protocol", "Change the protocol"),
                    ("change_reference", "Change the reference model"),
                    ("release_suite", "Release a suite version"),
                    ("close_suite", "Close a suite version"),
                    ("admit_member", "Admit an organisation"),
                    ("suspend_member", "Suspend an organisation"),
                    ("rename_member", "Rename an organisation"),
                    ("change_role", "Change an organisation's role"),
                    ("change_affiliation", "Change an affiliation"),
                    ("appoint_chair", "Appoint the chair"),
                    ("change_pilot_panel", "Change the pilot panel"),
                    ("amend_bylaws", "Amend the bylaws"),
                    ("adopt_resolution", "Adopt a resolution"),
                    ("uphold_objection", "Uphold an objection"),
                ],
                max_length=20,
            ),
        ),
        migrations.RunPython(copy_what_entries_seal, migrations.RunPython.noop),
    ]
