"""Reading a page's forms and sending them as a browser does, with its hidden fields and cookies."""

import copy
import html
import re
from dataclasses import dataclass

import lxml.html
from django.test import Client
from django.utils.html import strip_tags


def text_of(response):
    return re.sub(r"\s+", " ", html.unescape(strip_tags(response.text)))


class Visitor:
    def __init__(self, delegate=None):
        self.client = Client(enforce_csrf_checks=True, headers={"Host": "testserver"})
        if delegate:
            self.client.force_login(delegate, "django.contrib.auth.backends.ModelBackend")

    def read(self, path):
        response = self.client.get(path, follow=True)
        assert response.status_code == 200, f"{path}: {response.status_code}"
        return text_of(response)

    def form(self, path, button=None):
        """The form on that page with that button, or its first."""
        response = self.client.get(path, follow=True)
        assert response.status_code == 200, f"{path}: {response.status_code}"
        return self.form_in(response, button)

    def form_in(self, response, button=None):
        path = response.wsgi_request.get_full_path()
        buttons = lxml.html.fromstring(response.text).xpath("//main//form[@method='post']//button")
        pressed = next(each for each in buttons if button in (None, each.text_content().strip()))
        form = next(pressed.iterancestors("form"))
        fields = {name: value.removeprefix("\n") for name, value in form.form_values()}
        if pressed.get("name"):
            fields[pressed.get("name")] = pressed.get("value", "")
        return Form(self, path, form.get("action", path), button, fields, text_of(response))


@dataclass
class Form:
    visitor: Visitor
    page: str
    action: str
    button: str | None
    fields: dict
    text: str

    def send(self, *, dropped=False, **typed):
        """A browser drops the answer to the first of two clicks, and its cookies with it."""
        client = self.visitor.client
        cookies = copy.deepcopy(client.cookies)
        headers = {"Referer": f"http://testserver{self.page}"}
        response = client.post(self.action, self.fields | typed, headers=headers)
        if dropped:
            client.cookies = cookies
        return response

    def refused(self, **typed):
        """The form as it comes back."""
        response = self.send(**typed)
        assert response.status_code == 200, response.get("Location", text_of(response))
        return self.visitor.form_in(response, self.button)

    def accepted(self, **typed):
        """The text of the page that it leads to."""
        response = self.send(**typed)
        errors = response.context and response.context.get("form")
        assert response.status_code == 302, errors.errors if errors else text_of(response)
        return self.visitor.read(response["Location"])
