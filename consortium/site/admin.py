"""A read-only window on the tables, for operators. Every change goes through a service."""

from typing import Any

from django.apps import apps
from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest

# Operators are delegates too, so they see no ballot, no secret and no private preview.
SHOWN = {
    "members": ("Organisation", "Delegate", "BylawsVersion", "AuditEntry"),
    "suites": ("Task", "Protocol", "SuiteVersion"),
    "runs": ("Worker", "Submission"),
    "results": ("Result",),
    "governance": ("Proposal",),
}
HIDDEN_FIELDS = ("password", "sealed", "token_digest")


class ReadOnly(admin.ModelAdmin[Model]):
    def get_fields(self, request: HttpRequest, obj: Model | None = None) -> list[Any]:
        return [field.name for field in self.opts.fields if field.name not in HIDDEN_FIELDS]

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        return False  # A filter in the address could probe the hidden fields.

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return True

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False


site = admin.AdminSite()
site.site_header = site.site_title = "Consortium records"
for model in apps.get_models():
    if model.__name__ in SHOWN.get(model._meta.app_label, ()):
        site.register(model, ReadOnly)
