"""What the errors of the Hub's client mean. Whom to blame for each is for its caller to say.

The client is imported late, since task data can be read where it is not installed.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from consortium.spec.errors import Refusal, Unavailable

if TYPE_CHECKING:
    import httpx2


class BadName(Refusal):
    """The client would not even ask."""


class Declined(Refusal):
    """The Hub has said no, with the HTTP status `answer`."""

    def __init__(self, message: str, answer: int) -> None:
        super().__init__(message)
        self.answer = answer

    def __reduce__(self) -> tuple[type["Declined"], tuple[str, int]]:
        return type(self), (str(self), self.answer)


class TokenRefused(Declined):
    """It says nothing of what was asked for."""


class Gated(Declined):
    """The account has not been admitted to the repository."""


class NoRepository(Declined):
    """Deleted, disabled, private, or never there."""


class NoRevision(Declined):
    """Of a repository that can be read."""


class NoFile(Declined):
    """In a revision that can be read."""


class NoReason(Declined):
    """A bare status, which is all that a mirror gives for a name that it does not hold."""


class Unreachable(Unavailable):
    """No answer came, or none that could be read."""


class Stalled(Unreachable):
    """A download had all but stopped."""


@contextmanager
def translated(name: str, revision: str | None = None) -> Iterator[None]:
    import httpx2
    from huggingface_hub.errors import HFValidationError

    try:
        yield
    except (OSError, httpx2.HTTPError, json.JSONDecodeError, HFValidationError) as error:
        raise translate(error, name, revision) from error


def translate(error: Exception, name: str, revision: str | None) -> Refusal:
    """`name` is what the message calls the repository."""
    from huggingface_hub import errors

    if isinstance(error, errors.HFValidationError):
        return BadName(f"{name} does not exist: the Hub allows no such name.")
    # A download that fails looks into its cache, and raises the Hub's answer only as a cause.
    answered = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
    if not isinstance(answered, errors.HfHubHTTPError):
        return Unreachable(f"{name} could not be fetched: {error}")
    status = answered.response.status_code
    if _refuses_token(answered.response):
        return TokenRefused(f"The Hub refuses the token: {answered.server_message}", status)
    match answered:
        case errors.GatedRepoError():
            return Gated(f"{name} is gated.", status)
        case errors.RepositoryNotFoundError() | errors.DisabledRepoError():
            return NoRepository(f"{name} does not exist, or is private.", status)
        case errors.RevisionNotFoundError():
            return NoRevision(f"{name} has no branch, tag or commit {revision!r}.", status)
        case errors.RemoteEntryNotFoundError():
            return NoFile(f"{name} lacks a file that was asked for.", status)
    if status == 429 or status >= 500:
        return Unavailable(f"The Hub answered {status}. Try again later.")
    if _is_from_storage(answered.response):
        return Unavailable(f"The Hub's file storage answered {status}. Try again later.")
    bare = status in (403, 404, 410) and not isinstance(answered, errors.EgressLimitError)
    said = f" ({answered.server_message:.300})" if answered.server_message else ""
    message = f"{name} cannot be read: the Hub answered {status}{said}."
    return NoReason(message, status) if bare else Declined(message, status)


def _is_from_storage(response: "httpx2.Response") -> bool:
    """The Hub sends for a large file to a CDN, which knows nothing of repositories: it answers 403
    for a link that has expired. The client either follows the redirect or asks there afresh.
    """
    first = (response.history or [response])[0].url
    of_the_hub = "/api/" in first.path or "/resolve/" in first.path
    return not of_the_hub or first.netloc != response.url.netloc


def _refuses_token(response: "httpx2.Response") -> bool:
    """Whether the Hub objects to the token that was sent, whatever was asked for.

    The client takes nearly any 401 for a missing repository. But to a token that it accepts, the
    Hub answers 404 for what is missing or private, and 403 for what is gated.
    """
    if "Authorization" not in response.request.headers:
        return False
    too_narrow = "token" in response.headers.get("X-Error-Message", "").lower()
    return response.status_code == 401 or (response.status_code == 403 and too_narrow)
