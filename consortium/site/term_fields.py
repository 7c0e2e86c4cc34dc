"""The form field for each of a motion's terms, made from its type, its limits and its `Input`."""

from typing import Any, get_origin

from django import forms
from django.core.files.uploadedfile import UploadedFile
from pydantic.fields import FieldInfo

from consortium.governance.motions.terms import Input, MotionTerms
from consortium.taskdata.readers.data_files import GZIP, SUFFIXES

LONGEST_LINE = 400


class ManyFilesInput(forms.FileInput):
    allow_multiple_selected = True


class ManyFilesField(forms.FileField):
    """A task's data, as contents by file name."""

    widget = ManyFilesInput({"accept": ",".join([*SUFFIXES, GZIP])})

    def clean(self, data: Any, initial: Any = None) -> dict[str, bytes]:
        uploads: list[UploadedFile[bytes]] = [
            forms.FileField.clean(self, each) for each in data or ()
        ]
        contents = {str(upload.name): b"".join(upload.chunks()) for upload in uploads}
        if len(contents) < len(uploads):
            raise forms.ValidationError("Two of these files have the same name.")
        return contents


class WordsField(forms.CharField):
    """A list, written one a line in a text area, and otherwise with spaces between."""

    def prepare_value(self, value: Any) -> Any:
        between = "\n" if isinstance(self.widget, forms.Textarea) else " "
        return between.join(map(str, value)) if isinstance(value, list | tuple) else value

    def clean(self, value: Any) -> Any:
        return super().clean(value).split()


class NumbersField(WordsField):
    def clean(self, value: Any) -> list[float]:
        try:
            return [float(word.rstrip(",")) for word in super().clean(value)]
        except ValueError:
            raise forms.ValidationError("Give numbers with spaces between: 2e-5 0.0002.") from None


def fields_for(terms: type[MotionTerms], form: forms.Form) -> dict[str, forms.Field]:
    return {name: _field(name, term, form) for name, term in terms.model_fields.items()}


def _field(name: str, term: FieldInfo, form: forms.Form) -> forms.Field:
    asked = next((each for each in term.metadata if isinstance(each, Input)), Input())
    options: dict[str, Any] = {
        "label": asked.label,
        "help_text": asked.help,
        "required": term.is_required(),
        # From what the form opened with, since an initial value that moves makes it stale.
        "initial": asked.initial(*asked.arguments(form.initial)) if asked.initial else None,
    }
    is_list = get_origin(term.annotation) is list
    if asked.choices:
        choices = list(asked.choices(*asked.arguments(form.data or form.initial)))
        if is_list:
            boxes = forms.CheckboxSelectMultiple
            return forms.MultipleChoiceField(choices=choices, widget=boxes, **options)
        if term.is_required():
            choices.insert(0, ("", "Choose one" if choices else "There is none"))
        return forms.ChoiceField(choices=choices, **options)
    if name == "files":
        return ManyFilesField(**options)
    if term.annotation is bool:
        options |= {"required": False, "initial": options["initial"] or term.default is True}
        return forms.BooleanField(**options)
    if asked.rows:
        code = {"class": "code", "spellcheck": "false"} if asked.is_code else {}
        options |= {"widget": forms.Textarea({"rows": asked.rows} | code), "strip": not code}
    if is_list:
        words = NumbersField if term.annotation == list[float] else WordsField
        return words(max_length=None if asked.rows else LONGEST_LINE, **options)
    longest = next((each.max_length for each in term.metadata if hasattr(each, "max_length")), None)
    # The terms' own model reads a number from this text, and checks its bounds.
    blank = "" if term.is_required() else term.default
    return forms.CharField(max_length=longest, empty_value=blank, **options)
