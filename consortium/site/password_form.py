from typing import Any

from django import forms
from django.contrib import auth

from consortium.site.forms import PageForm
from consortium.site.routing import DelegateRequest


class PasswordForm(PageForm):
    """For an act with which someone at an unattended browser could take the account over."""

    password = forms.CharField(
        label="Your password",
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
    )

    def __init__(self, *arguments: Any, asking: DelegateRequest, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.request = asking

    def clean_password(self) -> None:
        """A wrong one counts toward the same lockout as at the login."""
        email, password = self.request.user.email, self.cleaned_data["password"]
        if not auth.authenticate(self.request, username=email, password=password):
            raise forms.ValidationError("That is not your password.")
