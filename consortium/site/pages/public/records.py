"""The consortium's rules: its bylaws and its resolutions, each in all its versions."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from consortium.members import resolutions, roles
from consortium.members.bylaws import Bylaws, shown
from consortium.members.models import BylawsVersion
from consortium.site.routing import public_page


@public_page("bylaws/", "bylaws")
@public_page("bylaws/<int:number>/", "bylaws")
def bylaws(request: HttpRequest, number: int | None = None) -> HttpResponse:
    versions = BylawsVersion.objects.order_by("-number")
    version = get_object_or_404(versions, number=number) if number else versions.first()
    rules = Bylaws.as_adopted(version.rules) if version else Bylaws()
    rows = [
        (name, shown(name, value), Bylaws.model_fields[name].description)
        for name, value in rules.values().items()
    ]
    context = {
        "version": version,
        "versions": versions,
        "rows": rows,
        "is_member": roles.is_member(request.user),
    }
    return render(request, "site/bylaws.html", context)


@public_page("resolutions/", "resolutions")
def resolution_list(request: HttpRequest) -> HttpResponse:
    topics = [(topic, resolutions.current(topic)) for topic in resolutions.Topic]
    context = {"topics": topics, "is_member": roles.is_member(request.user)}
    return render(request, "site/resolutions/list.html", context)


@public_page("resolutions/<slug:topic>/", "resolution")
@public_page("resolutions/<slug:topic>/<int:number>/", "resolution")
def resolution(request: HttpRequest, topic: str, number: int | None = None) -> HttpResponse:
    current = resolutions.current(topic)
    asked = current if number is None else resolutions.version(topic, number)
    if not (current and asked):
        raise Http404
    context = {
        "resolution": asked,
        "current": current,
        "versions": resolutions.history(topic),
        "is_member": roles.is_member(request.user),
    }
    return render(request, "site/resolutions/resolution.html", context)
