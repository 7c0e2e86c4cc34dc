from django.conf import settings
from django.http import HttpRequest


def consortium(request: HttpRequest) -> dict[str, str]:
    return {"consortium_name": settings.CONSORTIUM_NAME, "site_url": settings.SITE_URL}
