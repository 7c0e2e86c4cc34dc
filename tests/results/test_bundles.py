"""A bundle is built once, and its download can be resumed."""

import io
import json
import zipfile

import pytest

from consortium.core import storage
from consortium.operations import garbage_collection, storage_check
from consortium.results.signing import bundles
from tests.support import factories as make
from tests.support.reviews import Review
from tests.support.voting import movable_clock

pytestmark = pytest.mark.django_db


@pytest.fixture
def address(files):
    return f"/results/{make.publish(make.make_suite(tasks=1)).pk}/bundle.zip"


def test_a_bundle_is_built_once(client, address, monkeypatch):
    first = client.get(address)
    whole = first.getvalue()
    monkeypatch.delattr(bundles.archive, "write")
    assert client.get(address).getvalue() == whole
    assert client.head(address)["Content-Length"] == str(len(whole))
    assert client.get(address, headers={"If-None-Match": first["ETag"]}).status_code == 304


def test_a_range_gives_those_bytes(client, address, monkeypatch):
    monkeypatch.setattr(storage, "CHUNK", 64)
    first = client.get(address)
    whole, size = first.getvalue(), int(first["Content-Length"])
    spans = {"0-0": whole[:1], "10-999": whole[10:1000], "500-": whole[500:], "-22": whole[-22:]}
    for span, expected in (spans | {"5-99999999": whole[5:]}).items():
        response = client.get(
            address, headers={"Range": f"bytes={span}", "If-Range": first["ETag"]}
        )
        assert (response.status_code, response.getvalue()) == (206, expected)
        assert int(response["Content-Length"]) == len(expected)
    assert response["Content-Range"] == f"bytes 5-{size - 1}/{size}"
    assert client.get(address, headers={"Range": f"bytes={size}-"}).status_code == 416
    for ignored in ({"Range": "bytes=0-1,5-6"}, {"Range": "bytes=5-", "If-Range": '"another"'}):
        assert client.get(address, headers=ignored).getvalue() == whole


def test_a_damaged_bundle_is_found_and_made_again(client, address, files):
    whole = client.get(address).getvalue()
    [stored] = (files / bundles.FOLDER).iterdir()
    stored.write_bytes(whole[:100] + bytes(50) + whole[150:])
    assert storage_check.check().dropped_bundles == 1
    assert client.get(address).getvalue() == whole


def test_publication_replaces_the_bundle_of_the_review(client, files):
    def published_at():
        address = f"/api/v1/results/{review.result.pk}/bundle"
        content = client.get(address, headers=make.bearer(review.submitter)).getvalue()
        return json.loads(zipfile.ZipFile(io.BytesIO(content)).read("manifest.json")).get(
            "published_at"
        )

    review = Review()
    assert published_at() is None
    assert client.get(f"/results/{review.result.pk}/bundle.zip").status_code == 404
    assert review.standing_after(15) == "ranked"
    assert published_at()
    with movable_clock() as clock:
        clock.skip(days=20)
        garbage_collection.collect()
    assert len(list(storage.names(bundles.FOLDER))) == 1
