"""What every form does: keep its input and uploads, and notice that its record has changed.

form = AmendForm.of(request, initial=present_values, record=proposal.revision)
if form.is_valid():
    with shown_on(form):
        return redirect(service(**form.cleaned_data))
return show_form(request, form, "Amend the proposal", "Save")
"""

from contextlib import suppress
from datetime import timedelta
from typing import Any, Self

from django import forms
from django.core import signing
from django.core.files.uploadedfile import SimpleUploadedFile, UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString

from consortium.core import blobs, storage
from consortium.spec.records import digest_of
from consortium.suites import store

UPLOADS_KEPT_FOR = timedelta(days=1)
CARRIED = "carried"
CHANGED = (
    "This has changed since you opened the form, so nothing was saved. The form now holds those "
    "changes and yours. Check it, and send it again."
)


def _fingerprint(value: object) -> str:
    """The same for a value and for the text that a browser sends back for it."""
    if isinstance(value, list | tuple):
        value = "\n".join(map(str, value))
    text = "" if value is None or value is False else str(value)
    return digest_of(text.replace("\r\n", "\n").strip().encode(errors="replace"))[:16]


def _keep(file: UploadedFile[bytes]) -> str:
    """If the storage is down, the next sending finds the file missing, and asks for it again."""
    content = b"".join(file.chunks())
    with suppress(storage.StorageFault):
        store.put_pending(content, UPLOADS_KEPT_FOR)
    return digest_of(content)


class PageForm(forms.Form):
    """Make it with `of`. A template that lays out the fields itself starts with `form.carried`."""

    template_name = "site/forms/fields.html"
    _record: object = None
    _visitor: object = None
    _deferred_errors: tuple[tuple[str | None, str], ...] = ()

    @classmethod
    def of(cls, request: HttpRequest, *, record: object = None, **options: Any) -> Self:
        """The blank form, or the one that was sent.

        It is refused if its initial values are no longer those that the visitor was shown, or if
        `record` has changed, which stands for whatever else they relied on.
        """
        sent = (request.POST.copy(), request.FILES.copy()) if request.method == "POST" else ()
        form = cls(*sent, **options)
        form._record, form._visitor = record, request.user.pk
        if sent:
            form._resume(request.POST.get(CARRIED))
        return form

    def _resume(self, carried: str | None) -> None:
        try:
            before = self._signer().unsign_object(carried) if carried else {}
        except signing.BadSignature:
            before = {}
            self._defer_error(None, "This form has expired. Check it, and send it again.")
        self._restore_uploads(before.get("uploads", {}))
        if before:
            self._merge(before["shown"], before["record"])
        self.resumed()

    def resumed(self) -> None:
        """For a form that depends on its own uploads, which are now back in place."""

    def _signer(self) -> signing.Signer:
        return signing.Signer(salt=f"form of {self._visitor}")

    def _defer_error(self, field: str | None, message: str) -> None:
        self._deferred_errors += ((field, message),)

    def full_clean(self) -> None:
        super().full_clean()
        for field, message in self._deferred_errors:
            self.add_error(field, message)

    def _shown(self) -> dict[str, str]:
        """A fingerprint of each initial value."""
        return {
            each.name: _fingerprint(each.field.prepare_value(each.initial))
            for each in self
            if not isinstance(each.field, forms.FileField)
        }

    def _merge(self, shown: dict[str, str], record: str) -> None:
        """A field that the visitor left alone takes its new value. One that they edited stays."""
        now = self._shown()
        changed = [self[name] for name in now if shown.get(name, now[name]) != now[name]]
        if changed or record != _fingerprint(self._record):
            self._defer_error(None, CHANGED)
        data: Any = self.data
        for each in changed:
            present = each.field.prepare_value(each.initial)
            values = present if isinstance(present, list | tuple) else [present]
            if _fingerprint(each.data) == shown[each.name]:
                data.setlist(each.html_name, [value for value in values if value is not None])
            elif _fingerprint(each.data) != now[each.name]:
                self._defer_error(each.name, f"Sending yours replaces what it says now:\n{present}")
            if each.field.show_hidden_initial:
                data.setlist(each.html_initial_name, values)

    def _restore_uploads(self, kept: dict[str, list[list[str]]]) -> None:
        for each in self:
            if not isinstance(each.field, forms.FileField):
                continue
            if each.html_name not in self.files and each.name in kept:
                try:
                    files = [SimpleUploadedFile(name, blobs.read(d)) for name, d in kept[each.name]]
                except storage.StorageFault:
                    self._defer_error(
                        each.name, "Your files are no longer kept. Choose them again."
                    )
                    continue
                self.files.setlist(each.html_name, [*files])
            if names := [str(file.name) for file in self.files.getlist(each.html_name)]:
                each.field.required = False
                each.help_text = format_html(
                    "We have kept <strong>{}</strong>. Choose files only to replace that.",
                    ", ".join(names),
                )

    def _keep_uploads(self) -> dict[str, list[list[str]]]:
        return {
            each.name: [[str(file.name), _keep(file)] for file in files]
            for each in self
            if (files := self.files.getlist(each.html_name))
            and isinstance(each.field, forms.FileField)
        }

    def carried(self) -> SafeString:
        """What the form takes to the browser and back. Only a form that is shown stores files."""
        state = {
            "shown": self._shown(),
            "record": _fingerprint(self._record),
            "uploads": self._keep_uploads(),
        }
        context = {
            "name": CARRIED,
            "value": self._signer().sign_object(state, compress=True),
            "takes_writing": self._takes_writing(),
        }
        return render_to_string("site/forms/carried.html", context)

    def _takes_writing(self) -> bool:
        """Enter in a one-line field does not send such a form, which is seldom finished by then."""
        return any(
            field.required and isinstance(field.widget, forms.Textarea)
            for field in self.fields.values()
        )


def show_form(
    request: HttpRequest, form: forms.Form, heading: str, button: str, introduction: str = ""
) -> HttpResponse:
    """A page that is one form, and nothing else."""
    context = {"form": form, "heading": heading, "introduction": introduction, "button": button}
    return render(request, "site/form.html", context)


def ask_first(
    request: HttpRequest, question: str, consequence: str, button: str, back: str
) -> HttpResponse:
    """The page before an act that cannot be undone. Link to it, and act on its POST."""
    context = {"question": question, "consequence": consequence, "button": button, "back": back}
    return render(request, "site/forms/ask_first.html", context)
