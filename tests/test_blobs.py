import pytest
from django.core.files.storage import default_storage

from consortium import blobs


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
