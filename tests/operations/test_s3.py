"""The storage on a real S3 server."""

import io
import zipfile

import httpx2
import pytest
from botocore.config import Config

from consortium.core import blobs, storage
from consortium.operations import backup, storage_check
from tests.support import factories as make
from tests.support.servers.processes import consortium
from tests.support.servers.services import s3_server

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.slow]


@pytest.fixture(scope="module")
def s3():
    with s3_server() as server:
        yield server


@pytest.fixture
def use_bucket(s3, settings, monkeypatch):
    def use(name, create=True):
        for variable, value in s3.settings(name).items():
            monkeypatch.setenv(variable, value)
        if create:
            s3.create_bucket(name)
        client = Config(signature_version="s3v4", retries={"max_attempts": 0})
        options = {"bucket_name": name, "client_config": client}
        bucket = {"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": options}
        settings.STORAGES = settings.STORAGES | {"default": bucket}

    return use


def test_a_bundle_is_served_by_the_bucket_or_in_ranges(use_bucket, client, settings):
    use_bucket("bundles")
    result = make.publish(make.make_suite(tasks=1))
    route, link = f"/api/v1/results/{result.pk}/bundle", f"/results/{result.pk}/bundle.zip"
    whole = client.get(route).getvalue()
    assert zipfile.ZipFile(io.BytesIO(whole)).testzip() is None
    assert client.get(route, headers={"Range": "bytes=100-199"}).getvalue() == whole[100:200]
    for address in (link, f"{route}?redirect=true"):
        sent = httpx2.get(client.get(address)["Location"], trust_env=False)
        assert sent.content == whole
        assert f"result-{result.pk}.zip" in sent.headers["Content-Disposition"]
    settings.S3_REDIRECTS = False
    assert client.get(link).getvalue() == whole


def test_a_consortium_moves_from_one_bucket_to_another(s3, use_bucket, tmp_path):
    use_bucket("first")
    make.publish(make.make_suite(tasks=1))
    backup.write(tmp_path / "backup.zip")
    held = storage_check.check().whole
    use_bucket("second")
    other = s3.settings("second") | {"CONSORTIUM_HOME": tmp_path / "home"}

    wrong = other | {"AWS_SECRET_ACCESS_KEY": "mistyped"}
    refused = consortium("restore", tmp_path / "backup.zip", check=False, **wrong)
    assert (refused.returncode, "Traceback" in refused.stderr) == (1, False)
    assert "SignatureDoesNotMatch" in refused.stderr.splitlines()[-1]
    assert "AWS_" in refused.stderr.splitlines()[-1]

    consortium("restore", tmp_path / "backup.zip", **other)
    assert f"Whole: {held}." in consortium("check_storage", **other).stdout


def test_a_bucket_that_is_missing_or_down_is_our_fault(s3, use_bucket, client):
    use_bucket("never-made", create=False)
    assert client.get("/readyz").status_code == 503
    with pytest.raises(storage.StorageFault, match=r"NoSuchBucket|AccessDenied"):
        blobs.store(b"some evidence")

    use_bucket("made")
    assert client.get("/readyz").status_code == 200
    digest = blobs.store(b"some evidence")
    s3.stop()
    assert client.get("/readyz").status_code == 503
    with pytest.raises(storage.StorageFault) as raised:
        blobs.read(digest)
    assert raised.value.status == 503
