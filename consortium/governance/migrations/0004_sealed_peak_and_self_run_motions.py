from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("governance", "0003_ballots_entered_at_the_count"),
    ]

    operations = [
        migrations.AlterField(
            model_name="proposal",
            name="kind",
            field=models.CharField(
                choices=[
                    ("add_task", "Add a task"),
                    ("retire_task", "Retire a task"),
                    ("replace_task", "Replace a task"),
                    ("name_custodians", "Name a sealed task's custodians"),
                    ("open_task", "Open a sealed task"),
                    ("change_protocol", "Change the protocol"),
                    ("change_reference", "Change the reference model"),
                    ("set_peak_rates", "Set the peak rates"),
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
                    ("strike_self_run", "Object to a self-run result"),
                    ("uphold_objection", "Uphold an objection"),
                ],
                max_length=20,
            ),
        ),
    ]
