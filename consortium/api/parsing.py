"""Reading a request's JSON, whatever its content type, into values that any database can hold."""

import json
import math
import re
from typing import Any

from django.http import HttpRequest
from ninja.errors import HttpError
from ninja.parser import Parser

from consortium.spec import bounded_json
from consortium.spec.errors import Refusal

_SURROGATE = re.compile("[\ud800-\udfff]")
_WORKER_ROUTES = "/api/v1/worker/"


def _refusal(status: int, place: tuple[object, ...], cause: str) -> HttpError:
    where = ".".join(ascii(step).strip("'")[:60] for step in place)
    return HttpError(status, f"The {where or 'body'} {cause}")


class StorableJson(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        body = request.body
        if not (encoding := json.detect_encoding(body)).startswith("utf-8"):
            body = body.decode(encoding).encode()  # Values can be counted only in UTF-8.
        try:
            bounded_json.require_few_values(body, "The body")
        except Refusal as refusal:
            raise HttpError(413, str(refusal)) from refusal
        # A worker's logs may hold NULs, and are worth more mended than refused.
        return _storable(json.loads(body), (), request.path.startswith(_WORKER_ROUTES))


def _storable(value: Any, place: tuple[object, ...], mend: bool) -> Any:
    match value:
        case dict():
            return {
                _storable(key, place, mend): _storable(entry, (*place, key), mend)
                for key, entry in value.items()
            }
        case list():
            return [_storable(entry, (*place, at), mend) for at, entry in enumerate(value)]
        case str() if not value.isascii() and (found := _SURROGATE.search(value)):
            cause = f"cannot hold U+{ord(found[0]):04X}, which is half of a surrogate pair."
            raise _refusal(422, place, cause)
        case str() if mend:
            return value.replace("\0", "\N{REPLACEMENT CHARACTER}")
        case str() if "\0" in value:
            raise _refusal(400, place, "cannot hold a NUL character.")
        case float() if not math.isfinite(value):
            raise _refusal(422, place, "must be a finite number.")
    return value
