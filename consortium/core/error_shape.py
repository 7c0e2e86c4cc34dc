"""The one shape of an error in JSON, shared by the API and the middleware in front of it."""

from django.http import JsonResponse


def json_error(status: int, code: str, message: str) -> JsonResponse:
    return JsonResponse({"error": {"code": code, "message": message}}, status=status)
