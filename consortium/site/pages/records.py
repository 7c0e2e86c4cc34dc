"""The consortium's public records: its bylaws and its audit log."""

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.http import require_safe

from consortium.members.bylaws import Bylaws
from consortium.members.models import AuditEntry, BylawsVersion


@require_safe
def bylaws(request: HttpRequest, number: int | None = None) -> HttpResponse:
    versions = BylawsVersion.objects.order_by("-number")
    version = get_object_or_404(versions, number=number) if number else versions.first()
    rules = Bylaws.model_validate(version.rules if version else {})
    rows = [
        (name, _in_words(name, getattr(rules, name)), field.description)
        for name, field in Bylaws.model_fields.items()
    ]
    context = {"version": version, "versions": versions, "rows": rows}
    return render(request, "site/bylaws.html", context)


def _in_words(name: str, value: object) -> str:
    if name.endswith("_days") and isinstance(value, int | float):
        return "1 day" if value == 1 else f"{value:g} days"
    if isinstance(value, float):
        return f"{100 * value:g}%"
    return f"{value:,}" if isinstance(value, int) else str(value)


@require_safe
def audit_log(request: HttpRequest) -> HttpResponse:
    entries = AuditEntry.objects.defer("sealed").order_by("-number")
    page = Paginator(entries, 50).get_page(request.GET.get("page"))
    return render(request, "site/audit_log.html", {"page": page})


urlpatterns = [
    path("bylaws/", bylaws, name="bylaws"),
    path("bylaws/<int:number>/", bylaws, name="bylaws"),
    path("audit/", audit_log, name="audit_log"),
]
