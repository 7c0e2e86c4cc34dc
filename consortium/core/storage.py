"""Named files on a disk or in an S3 bucket: each is there whole or not at all.

Whatever the disk or the bucket does wrong is raised as a `StorageFault`.
"""

import logging
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from pathlib import Path
from typing import IO

from boto3.exceptions import Boto3Error  # type: ignore[import-untyped]
from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]
from django.core.files import File
from django.core.files.storage import default_storage
from django.utils.http import content_disposition_header

from consortium.spec.errors import Unavailable

logger = logging.getLogger(__name__)

CHUNK = 64 * 2**10


class StorageFault(Unavailable):
    """Our storage is at fault, and never the caller, who should keep its work and try again."""

    code = "storage"


@contextmanager
def _explained(act: str) -> Iterator[None]:
    try:
        yield
    except (OSError, BotoCoreError, Boto3Error, ClientError) as error:
        logger.error("the storage failed", extra={"cause": str(error)})
        raise StorageFault(
            f"The consortium's storage cannot be {act} ({_in_short(error)}). Its operator should "
            f"check {'CONSORTIUM_S3_BUCKET and the AWS_… settings' if on_s3() else 'its disk'}."
        ) from error


def _in_short(error: BaseException) -> str:
    """The cause without paths or addresses, since visitors may read it."""
    if isinstance(error, ClientError):
        return str(error.response["Error"]["Code"])
    if isinstance(error, Boto3Error) and error.__context__:
        return _in_short(error.__context__)
    return getattr(error, "strerror", None) or type(error).__name__


def on_s3() -> bool:
    return hasattr(default_storage, "bucket")


def size(name: str) -> int | None:
    """None if there is no such file."""
    with _explained("read"):
        try:
            return default_storage.size(name)
        except FileNotFoundError:
            return None


def read(name: str, start: int = 0) -> Iterator[bytes]:
    """The file from `start` on, in pieces. It is opened at once, and fetched as it is read."""
    with _explained("read"):
        if on_s3():
            # Django's S3 file would first download all of it.
            stored = default_storage.bucket.Object(name)  # type: ignore[attr-defined]
            file = stored.get(**{"Range": f"bytes={start}-"} if start else {})["Body"]
        else:
            file = default_storage.open(name)
            file.seek(start)

    def pieces() -> Iterator[bytes]:
        with _explained("read"), closing(file):
            while piece := file.read(CHUNK):
                yield piece

    return pieces()


def signed_address(name: str, filename: str) -> str:
    """Where the bucket itself serves a file, to whoever starts within a quarter of an hour."""
    saved_as = {"ResponseContentDisposition": content_disposition_header(True, filename)}
    with _explained("read"):
        return default_storage.url(name, saved_as, expire=900)  # type: ignore[call-arg]


def write(name: str, content: IO[bytes]) -> None:
    """Replace whatever has this name."""
    with _explained("written"):
        if on_s3():
            default_storage.save(name, File(content))
            return
        path = Path(default_storage.path(name))
        draft = path.with_name(f".draft-{secrets.token_hex(8)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def delete(name: str) -> None:
    with _explained("written"):
        default_storage.delete(name)


def names(folder: str = "") -> Iterator[str]:
    """Every file under a folder, whose own name ends in a slash."""
    with _explained("read"):
        try:
            folders, files = default_storage.listdir(folder)
        except FileNotFoundError:
            return
    yield from (f"{folder}{name}" for name in files)
    for name in folders:
        yield from names(f"{folder}{name}/")


def probe() -> None:
    """Prove that a file can be written, read back and deleted."""
    content = secrets.token_hex(8)
    # Beside the blobs, as their folder may have a disk or permissions of its own.
    name = f"blobs/.probe-{content}"
    write(name, BytesIO(content.encode()))
    found = b"".join(read(name))
    delete(name)
    if found != content.encode():
        raise StorageFault("The consortium's storage does not return what was written to it.")
