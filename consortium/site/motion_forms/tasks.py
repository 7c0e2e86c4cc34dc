"""Forms to add, retire and replace a task."""

from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from consortium.governance import next_version
from consortium.site.motion_forms.base import ProposalForm, lines
from consortium.taskdata.readers.data_files import GZIP, SUFFIXES

STARTER = """\
name: short_name
title: A title
description: What the task tests.
authors: Who made the data
licence: One that lets the items be published
# human: {{score: 0.9, source: Where this was measured}}
# hub: {{dataset: owner/name}}

# Words in braces, and `answer`, name columns of the data.
kind: choice
prompt: "Question: {{question}}\\nAnswer:"
choices: ["{{a}}", "{{b}}", "{{c}}", "{{d}}"]
answer: answer
scoring: {{metric: acc_norm}}
schedule: {schedule}
"""


class ManyFilesInput(forms.FileInput):
    allow_multiple_selected = True


class ManyFilesField(forms.FileField):
    def clean(self, data: Any, initial: Any = None) -> dict[str, bytes]:
        uploads: list[UploadedFile[bytes]] = [
            forms.FileField.clean(self, each) for each in data or ()
        ]
        contents = {str(upload.name): b"".join(upload.chunks()) for upload in uploads}
        if len(contents) < len(uploads):
            raise forms.ValidationError("Two of these files have the same name.")
        return contents


class AddTaskForm(ProposalForm):
    purpose = "Its data is checked, and it is piloted on a panel of models before the vote."

    definition = lines(
        17, help_text="The same YAML that <code>consortium-worker evaluate --task</code> reads."
    )
    files = ManyFilesField(  # type: ignore[assignment]
        label="Data",
        required=False,
        widget=ManyFilesInput({"accept": ",".join([*SUFFIXES, GZIP])}),
        help_text="One file with every row, or files named train, validation and test. "
        "Leave it empty to use the definition's Hub data set, or the files already uploaded.",
    )
    owner = forms.CharField(
        max_length=300, required=False, help_text="Who maintains the task, if not its authors."
    )

    def prepare(self) -> None:
        super().prepare()
        schedules = next_version.so_far().protocol.spec.schedules
        shortest = min(schedules, key=lambda name: schedules[name].epochs)
        self.fields["definition"].initial = STARTER.format(schedule=shortest)


class RetireTaskForm(ProposalForm):
    purpose = "The task leaves the next version. Released versions keep it, and their results."

    task = forms.ChoiceField(label="Task to retire")
    cause = forms.ChoiceField(
        required=False,
        choices=[
            ("", "None: it has served its term"),
            ("defeated", "It is defeated: it no longer tells models apart"),
            ("compromised", "It is compromised: its items have leaked, or are wrong"),
        ],
    )

    def prepare(self) -> None:
        super().prepare()
        self.offer("task", [(t.name, t.name) for t in next_version.so_far().ordered_tasks()])


class ReplaceTaskForm(AddTaskForm, RetireTaskForm):
    purpose = "One vote retires a task and adds another, which may keep its name."
