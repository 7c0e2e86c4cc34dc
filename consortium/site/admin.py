"""A read-only window on the tables, for operators. Every change goes through a service."""

from typing import Any

from django.apps import apps
from django.contrib import admin
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest, HttpResponse

from consortium.results.models import HELD

# Operators are delegates too, so they see no ballot, no secret, no preview and nothing held.
SHOWN = {
    "members": ("Organisation", "Delegate", "BylawsVersion", "AuditEntry"),
    "suites": ("Task", "Protocol", "SuiteVersion"),
    "runs": ("Worker", "Submission"),
    "results": ("Result",),
    "governance": ("Proposal",),
}
HIDDEN_FIELDS = ("password", "sealed", "token_digest")
HIDDEN_ROWS = {
    # A model that has not been pinned may be a private one.
    "Submission": Q(hold__isnull=False, hold__review_began_at=None) | Q(model=None),
    "Result": HELD,
}


class ReadOnly(admin.ModelAdmin[Model]):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Model]:
        rows = super().get_queryset(request)
        hidden = HIDDEN_ROWS.get(self.model.__name__)
        return rows.exclude(pk__in=rows.filter(hidden)) if hidden else rows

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


class Site(admin.AdminSite):
    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Django's own would take a password without the second factor."""
        if request.user.is_authenticated and not self.has_permission(request):
            raise PermissionDenied
        return redirect_to_login(request.GET.get("next", "/admin/"))


site = Site()
site.site_header = site.site_title = "Consortium records"
for model in apps.get_models():
    if model.__name__ in SHOWN.get(model._meta.app_label, ()):
        site.register(model, ReadOnly)
