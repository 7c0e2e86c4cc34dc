"""Serving a stored file that never changes, so that a download can be resumed."""

import re
from collections.abc import Iterator

from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.cache import get_conditional_response
from django.utils.http import content_disposition_header

from consortium.core import storage

# One range. A request for several is answered with the whole file, as HTTP allows.
_RANGE = re.compile(r"bytes=(?:([0-9]{1,18})-([0-9]{0,18})|-([0-9]{1,18}))")


def serve(
    request: HttpRequest, name: str, size: int, *, etag: str, filename: str, content_type: str
) -> HttpResponseBase:
    headers = {"ETag": f'"{etag}"', "Accept-Ranges": "bytes"}
    if unchanged := get_conditional_response(request, etag=headers["ETag"]):
        unchanged["ETag"] = headers["ETag"]
        return unchanged
    asked = _asked(request, size, headers["ETag"])
    if asked is not None and not asked:
        return HttpResponse(status=416, headers=headers | {"Content-Range": f"bytes */{size}"})
    span = asked or range(size)
    if asked:
        headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{size}"
    headers["Content-Length"] = str(len(span))
    headers["Content-Disposition"] = str(content_disposition_header(True, filename))
    pieces = () if request.method == "HEAD" else _first(len(span), storage.read(name, span.start))
    return StreamingHttpResponse(pieces, content_type, 206 if asked else 200, headers=headers)


def _asked(request: HttpRequest, size: int, etag: str) -> range | None:
    found = _RANGE.fullmatch(request.headers.get("Range", ""))
    if not found or request.headers.get("If-Range", etag) != etag:
        return None
    first, last, tail = found.groups()
    if tail:
        return range(max(size - int(tail), 0), size)
    return range(int(first), min(int(last) + 1, size) if last else size)


def _first(length: int, pieces: Iterator[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        yield piece[:length]
        if (length := length - len(piece)) <= 0:
            return
