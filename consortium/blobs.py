"""Files named by their content, in Django's default storage: snapshots, reports and adapters."""

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from consortium.spec.errors import Conflict
from consortium.spec.records import digest_of


class DamagedBlob(Conflict):
    """A stored file is missing, or no longer has the digest that names it."""

    code = "damaged"


def _name(digest: str) -> str:
    return f"blobs/{digest[:2]}/{digest}"


def exists(digest: str) -> bool:
    return default_storage.exists(_name(digest))


def read(digest: str) -> bytes:
    if not exists(digest):
        raise DamagedBlob(f"The stored file {digest} is missing. Restore it from a backup.")
    with default_storage.open(_name(digest)) as file:
        content = file.read()
    if digest_of(content) != digest:
        raise DamagedBlob(f"The stored file {digest} has been altered. Restore it from a backup.")
    return content


def store(content: bytes) -> str:
    digest = digest_of(content)
    try:
        read(digest)
    except DamagedBlob:
        # What lies under this name, if anything, was cut short by a crash.
        default_storage.delete(_name(digest))
        saved = default_storage.save(_name(digest), ContentFile(content))
        if saved != _name(digest):  # Another process stored the same content first.
            default_storage.delete(saved)
    return digest
