import io
import os

import pytest
from django.core.files.storage import default_storage

from consortium.core import blobs, storage


def test_a_changed_byte_is_noticed_and_storing_again_mends_it():
    digest = blobs.store(b"some evidence")
    with default_storage.open(f"blobs/{digest[:2]}/{digest}", "wb") as file:
        file.write(b"some evidencE")
    with pytest.raises(blobs.DamagedBlob, match="altered"):
        blobs.read(digest)
    assert blobs.read(blobs.store(b"some evidence")) == b"some evidence"


def test_a_missing_file_is_named():
    with pytest.raises(blobs.DamagedBlob, match="0000 is missing"):
        blobs.read("0" * 64)


def test_a_disk_that_cannot_be_written_is_our_fault_and_the_site_is_not_ready(db, client, files):
    assert client.get("/readyz").json()["checks"]["storage"]
    assert not [path for path in files.rglob("*") if path.is_file()]
    (files / "blobs").rmdir()
    (files / "blobs").touch()
    with pytest.raises(storage.StorageFault, match="storage cannot be") as raised:
        blobs.store(b"some evidence")
    assert (raised.value.status, str(files) in str(raised.value)) == (503, False)
    response = client.get("/readyz")
    assert (response.status_code, response.json()["checks"]["storage"]) == (503, False)


def test_a_write_that_is_cut_short_leaves_no_file(files):
    class Failing(io.BytesIO):
        def read(self, size):
            return super().read(size) or os.write(-1, b"")

    with pytest.raises(storage.StorageFault):
        storage.write("blobs/half", Failing(b"the first half"))
    assert list(storage.names()) == []
