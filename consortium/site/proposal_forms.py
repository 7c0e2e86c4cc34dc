"""One form for each kind of proposal. Their fields are the terms of the kind's motion."""

from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from consortium.governance import next_version, proposals
from consortium.governance.models import Kind
from consortium.governance.motions.method import ChangePilotPanel
from consortium.members import bylaws, roles
from consortium.members.bylaws import Bylaws
from consortium.members.models import Delegate, Organisation
from consortium.spec.data_files import SUFFIXES
from consortium.spec.documents import write_document
from consortium.suites.models import SuiteVersion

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


def _lines(rows: int, **options: Any) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "class": "code", "spellcheck": "false"})
    return forms.CharField(widget=widget, strip=False, **options)


class ManyFilesInput(forms.FileInput):
    allow_multiple_selected = True


class ManyFilesField(forms.FileField):
    def clean(self, data: Any, initial: Any = None) -> dict[str, bytes]:
        uploads: list[UploadedFile[bytes]] = [
            forms.FileField.clean(self, each) for each in data or ()
        ]
        contents = {str(upload.name): upload.read() for upload in uploads}
        if len(contents) < len(uploads):
            raise forms.ValidationError("Two of these files have the same name.")
        return contents


class ProposalForm(forms.Form):
    purpose = ""

    rationale = forms.CharField(
        widget=forms.Textarea({"rows": 5}),
        max_length=proposals.LONGEST_TEXT,
        help_text="Why the members should vote for it. This is public.",
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.prepare()
        self.fields["rationale"] = self.fields.pop("rationale")

    def prepare(self) -> None:
        """Fill in what depends on the present state of the consortium."""

    def offer(self, name: str, choices: list[tuple[str, str]]) -> None:
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = [("", "Choose one" if choices else "There is none"), *choices]

    def terms(self) -> dict[str, Any]:
        return self.cleaned_data


class AddTaskForm(ProposalForm):
    purpose = "Its data is checked, and it is piloted on a panel of models before the vote."

    definition = _lines(
        17, help_text="The same YAML that <code>consortium-worker evaluate --task</code> reads."
    )
    files = ManyFilesField(  # type: ignore[assignment]
        label="Data",
        required=False,
        widget=ManyFilesInput({"accept": ",".join(SUFFIXES)}),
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


class ChangeProtocolForm(ProposalForm):
    purpose = "The next version trains and tests under new settings. Give them a new name."

    protocol = _lines(30)

    def prepare(self) -> None:
        self.fields["protocol"].initial = write_document(next_version.so_far().protocol.spec)


class ChangeReferenceForm(ProposalForm):
    purpose = "The next version's ratios are taken against another model."

    model = forms.CharField(max_length=400, help_text="Its id on the Hub, or id@revision.")


class ReleaseSuiteForm(ProposalForm):
    purpose = "The changes that have passed are frozen as a new version, open for submissions."

    slug = forms.CharField(max_length=40, help_text="Its name in addresses, such as 2.0.")
    title = forms.CharField(max_length=100, required=False)
    description = forms.CharField(
        widget=forms.Textarea({"rows": 3}), max_length=4000, required=False
    )


class CloseSuiteForm(ProposalForm):
    purpose = "A version stops taking submissions now. Its results stay."

    suite = forms.ChoiceField(label="Suite version")

    def prepare(self) -> None:
        self.offer("suite", list(SuiteVersion.objects.open().values_list("slug", "title")))


class AdmitMemberForm(ProposalForm):
    purpose = "An applicant joins in the role that it asked for, or a suspended one returns."

    organisation = forms.ChoiceField()

    def prepare(self) -> None:
        outside = Organisation.objects.exclude(status=Organisation.Status.ACTIVE)
        self.offer("organisation", list(outside.values_list("slug", "name")))


class SuspendMemberForm(ProposalForm):
    purpose = "An organisation can neither submit nor vote until it is admitted again."

    organisation = forms.ChoiceField()

    def prepare(self) -> None:
        active = Organisation.objects.filter(status=Organisation.Status.ACTIVE)
        self.offer("organisation", list(active.values_list("slug", "name")))


class AppointChairForm(ProposalForm):
    purpose = "A member's delegate runs the process, with no extra vote."

    email = forms.ChoiceField(label="Delegate")

    def prepare(self) -> None:
        eligible = Delegate.objects.filter(
            organisation__in=roles.members(), is_active=True, is_chair=False
        ).select_related("organisation")
        self.offer("email", [(each.email, f"{each}, {each.organisation}") for each in eligible])


class ChangePilotPanelForm(ProposalForm):
    purpose = "Other models try the tasks that are proposed."

    models = _lines(8, help_text="One a line: its id on the Hub, or id@revision.")

    def prepare(self) -> None:
        self.initial["models"] = "\n".join(self.initial.get("models", ChangePilotPanel.present()))

    def clean_models(self) -> list[str]:
        return self.cleaned_data["models"].split()


class AmendBylawsForm(ProposalForm):
    purpose = "Change any of the rules. Votes that are open keep the old ones."

    def prepare(self) -> None:
        values = bylaws.current().to_json() | self.initial.get("changes", {})
        for name, field in Bylaws.model_fields.items():
            shown = str(values[name]).removesuffix(".0")
            self.fields[name] = forms.CharField(
                max_length=30,
                required=False,
                initial=shown,
                show_hidden_initial=True,
                help_text=field.description or "",
            )

    def terms(self) -> dict[str, Any]:
        # Only what was edited, or a form opened before a vote would move to undo that vote.
        meant = {*self.changed_data, *self.initial.get("changes", ())} & set(Bylaws.model_fields)
        changes = {name: self.cleaned_data[name] for name in meant}
        return {"changes": changes, "rationale": self.cleaned_data["rationale"]}


FORMS: dict[str, type[ProposalForm]] = {
    Kind.ADD_TASK: AddTaskForm,
    Kind.RETIRE_TASK: RetireTaskForm,
    Kind.REPLACE_TASK: ReplaceTaskForm,
    Kind.CHANGE_PROTOCOL: ChangeProtocolForm,
    Kind.CHANGE_REFERENCE: ChangeReferenceForm,
    Kind.RELEASE_SUITE: ReleaseSuiteForm,
    Kind.CLOSE_SUITE: CloseSuiteForm,
    Kind.ADMIT_MEMBER: AdmitMemberForm,
    Kind.SUSPEND_MEMBER: SuspendMemberForm,
    Kind.APPOINT_CHAIR: AppointChairForm,
    Kind.CHANGE_PILOT_PANEL: ChangePilotPanelForm,
    Kind.AMEND_BYLAWS: AmendBylawsForm,
}
