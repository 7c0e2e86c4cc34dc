"""What orchestrators and Prometheus ask."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from consortium.operations import health
from consortium.runs.execution import workers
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
    """Any other credentials than a worker's may be meant for the operator's proxy."""
    token, worker = request.headers.get("Authorization", "").removeprefix("Bearer ").strip(), None
    if token.startswith(workers.TOKEN_PREFIX) and not (worker := workers.authenticate(token)):
        return HttpResponse("No worker has this token.", status=401, content_type="text/plain")
    return HttpResponse(generate_latest(health.Metrics(worker)), content_type=CONTENT_TYPE_LATEST)
