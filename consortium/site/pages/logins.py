"""Logging in and out, and passwords. The views are Django's own."""

from typing import Any

from django.contrib.auth import forms, views
from django.urls import path, reverse, reverse_lazy

from consortium.members import mail


class ResetForm(forms.PasswordResetForm):
    def send_mail(self, *templates: Any, **_: Any) -> None:
        _subject, _body, context, _sender, address = templates
        link = reverse("password_reset_confirm", args=[context["uid"], context["token"]])
        body = "If you did not ask for this, ignore it. Otherwise choose a new password here:"
        mail.write([address], "Reset your password", body, link)


def form_page(heading: str, button: str) -> dict[str, Any]:
    context = {"heading": heading, "button": button}
    return {"template_name": "site/form.html", "extra_context": context}


urlpatterns = [
    path(
        "login/",
        views.LoginView.as_view(
            template_name="site/accounts/login.html",
            extra_context={"heading": "Log in", "button": "Log in"},
        ),
        name="login",
    ),
    path("logout/", views.LogoutView.as_view(), name="logout"),
    path(
        "password/",
        views.PasswordChangeView.as_view(
            success_url=reverse_lazy("account"), **form_page("Change your password", "Change it")
        ),
        name="password_change",
    ),
    path(
        "password/reset/",
        views.PasswordResetView.as_view(
            form_class=ResetForm, **form_page("Reset your password", "Mail me a link")
        ),
        name="password_reset",
    ),
    path(
        "password/reset/sent/",
        views.PasswordResetDoneView.as_view(template_name="site/accounts/reset_sent.html"),
        name="password_reset_done",
    ),
    path(
        "password/reset/<uidb64>/<token>/",
        views.PasswordResetConfirmView.as_view(
            template_name="site/accounts/reset_confirm.html",
            extra_context={"heading": "Choose a new password", "button": "Save it"},
            success_url=reverse_lazy("login"),
        ),
        name="password_reset_confirm",
    ),
]
