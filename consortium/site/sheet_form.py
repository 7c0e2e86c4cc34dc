"""The form that takes a delegate from a sheet to a task's definition."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from django import forms
from django.forms import BoundField
from django.http import QueryDict
from django.utils.text import slugify
from pydantic import ValidationError

from consortium.governance import next_version, proposals
from consortium.governance.motions.tasks import LeavingTerms
from consortium.site.forms import PageForm
from consortium.site.term_fields import ManyFilesField, fields_for
from consortium.spec.errors import Refusal
from consortium.spec.records import digest_of
from consortium.spec.task import TaskDefinition
from consortium.taskdata import guide, task_data
from consortium.taskdata.readers.sheets import column_key

KINDS = [
    ("choice", "Choices: the model scores each one as an answer"),
    ("lettered", "Lettered choices: the model sees them all, as A, B, C, and scores the letters"),
    ("cloze", "A blank: each choice fills the ___ in the middle of a sentence"),
    ("generation", "Written answers: the model writes, and its text is compared"),
    ("text", "Plain text: the model predicts it, and there is no answer"),
]
ANSWER_FORMATS = [
    ("", "As a letter or as the choice's text"),
    ("index_from_1", "As a number, where the first choice is 1"),
    ("index_from_0", "As a number, where the first choice is 0"),
    ("letter", "As a letter, though the choices are letters too"),
    ("text", "As the choice's text, though the choices are letters"),
]
MATCHING = [
    ("loose", "The same words, whatever the case and punctuation"),
    ("exact", "Exactly the same text"),
    ("number", "The same number as the last one that it writes"),
]
STATED = ("title", "description", "authors", "licence")
# Needed for a draft, but not for a look at the examples.
ABOUT = (*STATED, "rationale")


def _box(rows: int, **options: Any) -> forms.CharField:
    return forms.CharField(widget=forms.Textarea({"rows": rows}), required=False, **options)


def _token(column: str) -> str:
    return digest_of(column_key(column).encode(errors="replace"))[:8]


@dataclass(frozen=True)
class Start:
    """What the form opens with: a task that is amended, or replaced, and its motion's terms."""

    definition: TaskDefinition | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    terms: dict[str, str] = field(default_factory=dict)
    replaces: bool = False

    @cached_property
    def layout(self) -> guide.Layout:
        said = self.definition and guide.Layout.of(self.definition)
        return said or guide.Layout(kind="choice", roles={})

    def as_post_data(self) -> QueryDict:
        """As a browser would send it."""
        assert self.definition
        layout, typed = self.layout, QueryDict(mutable=True)
        values = guide.beside_layout(self.definition) | asdict(layout) | self.terms
        values |= {"fixed": "\n".join(layout.fixed), "no_headings": bool(self.definition.header)}
        values |= {f"role_{at}": role for at, role in enumerate(layout.roles.values())}
        values["columns"] = " ".join(map(_token, layout.roles))
        typed.update({name: value for name, value in values.items() if value})
        return typed


class SheetForm(PageForm):
    """Once it has a file, it gains a field for each column. If only just now, it `is_new`."""

    use_required_attribute = False

    files = ManyFilesField(  # type: ignore[assignment]
        label="Data",
        required=False,
        help_text="A workbook or other file with every row, or files named train, validation "
        "and test.",
    )
    no_headings = forms.BooleanField(label="The first row is data, not headings", required=False)
    columns = forms.CharField(widget=forms.HiddenInput, required=False)

    kind = forms.ChoiceField(
        label="Kind of task", choices=KINDS, widget=forms.RadioSelect, required=False
    )
    answer_format = forms.ChoiceField(
        label="How the right choice is given", choices=ANSWER_FORMATS, required=False
    )
    fixed = _box(
        2, label="Choices that all rows share", help_text="One a line, such as yes and no."
    )
    matching = forms.ChoiceField(
        label="When a written answer is right", choices=MATCHING, required=False
    )
    separator = forms.CharField(
        label="What stands between the entries of a list",
        max_length=10,
        required=False,
        help_text="Such as ; where one cell holds several choices or accepted answers.",
    )
    prompt = _box(
        3, label="Your own wording", help_text="Put a column's heading in braces: {question}."
    )

    title = forms.CharField(max_length=120, required=False)
    description = _box(2, max_length=4000, help_text="What the task tests.")
    authors = forms.CharField(max_length=300, required=False, help_text="Who made the data.")
    licence = forms.CharField(
        max_length=300, required=False, help_text="One that lets the items be published."
    )
    sealed = forms.BooleanField(
        label="Seal it: keep its test items secret while it serves", required=False
    )
    rationale = _box(
        3, max_length=proposals.LONGEST_TEXT, help_text="Why the members should vote for it."
    )

    glance: guide.Glance | None = None
    is_new = False

    def __init__(self, *sent: Any, start: Start, **options: Any) -> None:
        super().__init__(*sent, **options)
        self.start, self.rows = start, dict[str, bytes]()
        schedules = next_version.so_far().protocol.spec.schedules
        self.fields["schedule"] = forms.ChoiceField(
            label="Training",
            required=False,
            choices=[(name, f"{name}: {each.epochs}×") for name, each in schedules.items()],
            help_text="How often each model reads the training rows.",
        )
        if start.replaces:
            self.fields |= fields_for(LeavingTerms, self)
            self.fields["task"].required = False
        if not sent and start.definition:
            self.data, self.is_bound = start.as_post_data(), True
            if start.files:
                self.resumed()
            else:
                self._keep_roles()

    def resumed(self) -> None:
        data: Any = self.data
        try:
            self.rows = self.fields["files"].clean(self["files"].data) or self.start.files
            if not self.rows:
                raise Refusal("Choose the file that holds the task's rows.")
            self.glance = guide.glance(task_data.from_upload(self.rows), "no_headings" not in data)
        except (Refusal, forms.ValidationError) as error:
            self._defer_error("files", getattr(error, "message", str(error)))
            self._keep_roles()
            return
        said, shown = self._roles_said(), " ".join(map(_token, self.glance.columns))
        self.is_new = data.get("columns") != shown and bool(self.files)
        data["columns"] = shown
        data.setdefault("kind", "choice")
        data.setdefault("schedule", next(iter(next_version.so_far().protocol.spec.schedules)))
        # Once a sheet's roles have been settled, a column that is new to it is not guessed at.
        is_settled = any(said.get(_token(column)) for column in self.glance.columns)
        for position, column in enumerate(self.glance.columns):
            name = f"role_{position}"
            self.fields[name] = forms.ChoiceField(
                label=column, choices=list(guide.ROLES.items()), required=False
            )
            data[name] = said.get(_token(column), "" if is_settled else guide.likely_role(column))
        for name in (*ABOUT, *self.fields.keys() & {"task"}):
            self.fields[name].required = "draft" in data and not self.is_new

    def _roles_said(self) -> dict[str, str]:
        """By each column's token, so that they outlast a file whose columns stand elsewhere."""
        tokens = self.data.get("columns", "").split()[: guide.MOST_COLUMNS]
        return {token: self.data.get(f"role_{at}", "") for at, token in enumerate(tokens)}

    def _keep_roles(self) -> None:
        """While there is no sheet to show them on."""
        for position in range(len(self._roles_said())):
            self.fields[f"role_{position}"] = forms.CharField(required=False)

    def roles(self) -> list[BoundField]:
        return [each for each in self if each.name.startswith("role_")]

    def definition(self) -> TaskDefinition | None:
        """What is yet to be said about the task is filled in, so that its rows can be tried."""
        assert self.glance
        given = self.cleaned_data
        layout = guide.Layout(
            kind=given.get("kind") or "choice",
            # Choices and passages stay in the order that they had.
            roles=dict.fromkeys(self.start.layout.roles, "")
            | {str(each.label): given.get(each.name, "") for each in self.roles()},
            prompt=given.get("prompt", "").replace("\r\n", "\n"),
            fixed=[line.strip() for line in given.get("fixed", "").splitlines() if line.strip()],
            answer_format=given.get("answer_format", ""),
            separator=given.get("separator", ""),
            matching=given.get("matching") or "loose",
        )
        about: dict[str, Any] = {name: given.get(name) or "…" for name in STATED}
        # A title in another script leaves nothing of itself in a name.
        unnamed = f"task_{digest_of(about['title'].encode())[:6]}"
        about["name"] = slugify(about["title"]).replace("-", "_")[:60] or unnamed
        about |= {"schedule": given.get("schedule") or "…", "sealed": given.get("sealed")}
        if earlier := self.start.definition:
            about |= {"name": earlier.name, "human": earlier.human}
        if not (faults := list(layout.faults())):
            try:
                fields = about | layout.fields() | {"header": self.glance.header}
                return TaskDefinition.model_validate(fields)
            except ValidationError as error:
                causes = (each["msg"].removeprefix("Value error, ") for each in error.errors())
                faults = [f"{cause[0].upper()}{cause[1:]}." for cause in causes]
        for fault in faults:
            self.add_error(None, fault)
        return None
