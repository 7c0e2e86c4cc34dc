"""Files named by their content: snapshots, uploads, reports and adapters."""

import hashlib
from collections.abc import Iterator
from io import BytesIO
from typing import IO

from consortium.core import storage
from consortium.spec.errors import Conflict
from consortium.spec.records import digest_of

FOLDER = "blobs/"


class DamagedBlob(storage.StorageFault, Conflict):
    """A stored file is missing, or no longer has the digest that names it."""

    status = Conflict.status
    code = "damaged"

    def __init__(self, digest: str, state: str) -> None:
        super().__init__(f"The stored file {digest} {state}. Restore it from a backup.")
        self.state = state


def name_of(digest: str) -> str:
    return f"{FOLDER}{digest[:2]}/{digest}"


def size(digest: str) -> int:
    if (found := storage.size(name_of(digest))) is None:
        raise DamagedBlob(digest, "is missing")
    return found


def pieces(digest: str) -> Iterator[bytes]:
    """A file bit by bit. Only at its end is it known to be whole."""
    size(digest)
    found = hashlib.sha256()
    for piece in storage.read(name_of(digest)):
        found.update(piece)
        yield piece
    if found.hexdigest() != digest:
        raise DamagedBlob(digest, "has been altered")


def check(digest: str) -> None:
    for _ in pieces(digest):
        pass


def read(digest: str) -> bytes:
    content = BytesIO()
    content.writelines(pieces(digest))
    return content.getvalue()


def store(content: bytes) -> str:
    digest = digest_of(content)
    store_file(digest, BytesIO(content))
    return digest


def store_file(digest: str, content: IO[bytes]) -> None:
    """Keep content whose digest is known. This mends a file that was damaged."""
    try:
        check(digest)
    except DamagedBlob:
        storage.write(name_of(digest), content)
