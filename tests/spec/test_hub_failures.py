import httpx2
import pytest
from huggingface_hub import hf_raise_for_status
from huggingface_hub.errors import LocalEntryNotFoundError

from consortium.spec.errors import Refusal, Unavailable
from consortium.spec.hub import failures

TOKEN = {"Authorization": "Bearer hf_ours"}


def answer(status, code="", sent=None, message=""):
    request = httpx2.Request("GET", "http://127.0.0.1/api/models/acme/tiny", headers=sent)
    headers = {"X-Error-Code": code, "X-Error-Message": message}
    hf_raise_for_status(httpx2.Response(status, headers=headers, request=request))


@pytest.mark.parametrize(
    ("said", "meaning"),
    [
        ((401, "RepoNotFound"), failures.NoRepository),
        ((401,), failures.Declined),
        ((401, "", TOKEN), failures.TokenRefused),
        ((403, "", TOKEN, "This token is too narrow."), failures.TokenRefused),
        ((403, "GatedRepo", TOKEN), failures.Gated),
        ((403, "", None, "Access to this resource is disabled."), failures.NoRepository),
        ((404, "RevisionNotFound"), failures.NoRevision),
        ((404, "EntryNotFound"), failures.NoFile),
        ((404,), failures.NoReason),
        ((403, "EgressLimitReached"), failures.Declined),
        ((429,), Unavailable),
        ((503,), Unavailable),
    ],
)
def test_each_answer_of_the_hub_has_one_meaning(said, meaning):
    with pytest.raises(Refusal) as caught, failures.translated("acme/tiny", "main"):
        answer(*said)
    assert type(caught.value) is meaning

    not_in_the_cache = LocalEntryNotFoundError("A download found nothing to fall back on.")
    not_in_the_cache.__cause__ = caught.value.__cause__
    assert type(failures.translate(not_in_the_cache, "acme/tiny", "main")) is meaning


def test_silence_is_no_answer():
    with pytest.raises(failures.Unreachable, match="too slow"), failures.translated("acme/tiny"):
        raise TimeoutError("too slow")
