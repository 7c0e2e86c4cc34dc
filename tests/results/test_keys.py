import json
from base64 import b64decode

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from django.core.management import call_command

from consortium.results.review import publication
from consortium.results.signing import keys
from consortium.spec.errors import Conflict
from tests.support import bundles, factories

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def folder(settings, tmp_path):
    settings.SIGNING_KEYS = tmp_path / "keys"
    return settings.SIGNING_KEYS


def test_old_bundles_stay_valid_and_unchanged_after_a_rotation(
    client, tmp_path, capsys, folder, django_capture_on_commit_callbacks
):
    suite = factories.make_suite(tasks=1)
    old = factories.publish(suite)
    before = bundles.download(client, old, tmp_path).read_bytes()
    with django_capture_on_commit_callbacks(execute=True):
        call_command("rotate_key")
    new = factories.publish(suite)
    (trusted := tmp_path / "keys.pem").write_bytes(client.get("/keys.pem").content)

    assert bundles.download(client, old, tmp_path).read_bytes() == before
    for result in (old, new):
        path = bundles.download(client, result, tmp_path)
        status, said = bundles.verify(capsys, path, "--key", trusted)
        assert status == 0 and f"{result.disclosure.key} (trusted)" in said
    served = client.get("/api/v1/keys").json()["items"]
    assert [key["retired_at"] is None for key in served] == [True, False]
    (private,) = folder.iterdir()
    assert (private.stem, private.stat().st_mode & 0o777) == (served[0]["fingerprint"], 0o600)


def test_the_envelope_is_plain_dsse(client, tmp_path):
    parts = bundles.unpack(
        bundles.download(client, factories.publish(factories.make_suite()), tmp_path)
    )
    envelope = json.loads(parts["envelope.json"])
    kind, payload = envelope["payloadType"], b64decode(envelope["payload"])
    message = f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload

    load_pem_public_key(parts["key.pem"]).verify(
        b64decode(envelope["signatures"][0]["sig"]), message
    )
    assert payload == parts["manifest.json"]


def test_a_lost_key_stops_publication_loudly_and_loses_nothing(folder):
    submission = factories.make_submission(factories.make_suite(tasks=1))
    next(folder.iterdir()).unlink()
    with pytest.raises(Conflict, match="consortium rotate_key"):
        factories.finish_submission(submission)

    keys.rotate()
    publication.advance()
    assert submission.results.get().disclosure.key == keys.listed().first()
