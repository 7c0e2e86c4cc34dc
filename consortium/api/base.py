"""What every route shares: who is calling, paging, and the one shape of an error."""

import re
from typing import Annotated, Any

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Field, Schema
from ninja.pagination import PaginationBase
from ninja.security import HttpBearer
from pydantic import AwareDatetime, BeforeValidator, ConfigDict

from consortium.members import tokens
from consortium.members.models import Delegate
from consortium.spec.errors import Refusal


class Problem(Schema):
    code: str
    message: str


class Error(Schema):
    error: Problem


class Body(Schema):
    """What a request sends. A misspelt key is refused, so that what it meant is not lost."""

    model_config = ConfigDict(extra="forbid")


def _day_or_moment(value: Any) -> Any:
    is_day = isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value)
    return f"{value}T00:00Z" if is_day else value


Moment = Annotated[
    AwareDatetime,
    BeforeValidator(_day_or_moment),
    Field(description="A time with its zone, or a day, which means its start in UTC."),
]


def gives(media_type: str, description: str = "OK") -> dict[str, Any]:
    """The `openapi_extra` of a route that answers with a file."""
    return {"responses": {200: {"description": description, "content": {media_type: {}}}}}


class Unauthorised(Refusal):
    status = 401
    code = "unauthorised"


class DelegateToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Delegate | None:
        return tokens.authenticate(token)


class DelegateRequest(HttpRequest):
    """The type of a request to a route that has `auth=DelegateToken()`."""

    auth: Delegate


def viewer_of(request: HttpRequest) -> Delegate | None:
    """The caller of a public route, who sees more with a token. A bad token is an error."""
    if "Authorization" not in request.headers:
        return None
    if delegate := DelegateToken()(request):
        return delegate
    raise Unauthorised("This token is unknown, expired or revoked.")


class Paging(PaginationBase):
    """A `RouterPaginated` applies it to each route whose response is a list."""

    class Input(Schema):
        limit: int = Field(100, ge=1, le=1000)
        offset: int = Field(0, ge=0, le=10**9)

    class Output(Schema):
        items: list[Any]
        count: int

    def paginate_queryset(
        self, queryset: QuerySet[Any], pagination: Any, request: HttpRequest, **_: Any
    ) -> dict[str, Any]:
        page = queryset[pagination.offset : pagination.offset + pagination.limit]
        return {"items": page, "count": self._items_count(queryset)}
