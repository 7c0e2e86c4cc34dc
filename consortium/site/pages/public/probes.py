"""What orchestrators and Prometheus ask."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from consortium.operations import health
from consortium.site.routing import public_page


@public_page("healthz", "healthz")
def alive(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"alive": True})


@public_page("readyz", "readyz")
def ready(request: HttpRequest) -> HttpResponse:
    checks = health.checks()
    serving = all(checks[name] for name in health.ESSENTIAL)
    return JsonResponse({"ready": serving, "checks": checks}, status=200 if serving else 503)


@public_page("metrics", "metrics")
def metrics(request: HttpRequest) -> HttpResponse:
    return HttpResponse(generate_latest(health.Metrics()), content_type=CONTENT_TYPE_LATEST)
