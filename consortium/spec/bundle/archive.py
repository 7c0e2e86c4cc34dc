"""The ZIP file that evidence travels in. It may come from anyone, so no path in it is written."""

import hashlib
import io
import stat
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from consortium.spec.errors import Refusal

MIB = 2**20
MOST_FILES = 10_000
MOST_BYTES = 16 * 1024 * MIB
MOST_ADAPTER_BYTES = 1024 * MIB
MOST_EVIDENCE_BYTES = 256 * MIB
MOST_RECORD_BYTES = 8 * MIB
# An entry of the list of files takes 46 bytes and its path.
MOST_LIST_BYTES = 256 * MOST_FILES
# Items and outputs unpack to a few times their size, and trained weights to hardly more than it.
MOST_GROWTH, MOST_ADAPTER_GROWTH = 100, 4
# A model that writes the same for every item leaves a report that packs to almost nothing.
SPARE_BYTES = 32 * MIB
REPACK = "If it is sound, zip its files again without compression."

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)


def write(file: IO[bytes], parts: Iterable[tuple[str, bytes]], *, deflate: bool = True) -> None:
    """The same parts always make the same archive: it holds no time."""
    with zipfile.ZipFile(file, "w") as archive:
        for path, content in parts:
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            packed = deflate and not _is_adapter(path)
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED if packed else zipfile.ZIP_STORED)


def listed(file: IO[bytes]) -> zipfile.ZipFile:
    """`zipfile` lists every entry before any can be counted, so the list is measured first."""
    # These names are private, but only they give the very record that `zipfile` will go by.
    end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if not end or end[zipfile._ECD_SIZE] <= MOST_LIST_BYTES:  # type: ignore[attr-defined]
        archive = zipfile.ZipFile(file)
        if len(archive.infolist()) <= MOST_FILES:
            return archive
    raise Refusal(f"The archive is oversized: it can list at most {MOST_FILES:,} files.")


class Archive:
    """It may unpack to `MOST_GROWTH` times its `size`, and to `spare` bytes more."""

    def __init__(self, archive: zipfile.ZipFile, size: int, spare: int) -> None:
        self._archive, entries = archive, archive.infolist()
        self.paths: set[str] = set()
        for entry in entries:
            _check(entry)
            if entry.filename in self.paths:
                raise Refusal(f"The archive holds {entry.filename!r} twice.")
            if not entry.is_dir():
                self.paths.add(entry.filename)
        if sum(entry.compress_size for entry in entries) > size:
            raise Refusal("The archive is damaged: its files overlap, or reach beyond its end.")
        self.unpacked = sum(entry.file_size for entry in entries)
        _require_at_most(MOST_BYTES, self.unpacked, "its content")
        if self.unpacked > MOST_GROWTH * size + spare:
            growth = f"its {size:,} bytes unpack to {self.unpacked:,}"
            raise Refusal(f"The archive is oversized: {growth}. {REPACK}")

    def read(self, path: str) -> bytes:
        with self.open(path) as file:
            # Without a size, the whole stream would be inflated before any of it is dropped.
            return file.read(self._archive.getinfo(path).file_size + 1)

    def size(self, path: str) -> int:
        with self.open(path):
            return self._archive.getinfo(path).file_size

    def packed_size(self, path: str) -> int:
        with self.open(path):
            return self._archive.getinfo(path).compress_size

    def digest(self, path: str) -> str:
        digest = hashlib.sha256()
        for piece in self._pieces(path):
            digest.update(piece)
        return digest.hexdigest()

    @contextmanager
    def unpacked_copy(self, path: str) -> Iterator[io.BufferedRandom]:
        """A nameless temporary file, for what is large and has to be read in any order."""
        with TemporaryFile() as copy:
            copy.writelines(self._pieces(path))
            copy.seek(0)
            yield copy

    def _pieces(self, path: str) -> Iterator[bytes]:
        with self.open(path) as file:
            while piece := file.read(MIB):
                yield piece

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        if path not in self.paths:
            raise Refusal(f"{path} is missing.")
        try:
            with self._archive.open(path) as file:
                yield file
        except _DAMAGE as error:
            raise Refusal(f"{path} is damaged and cannot be read.") from error


@contextmanager
def opened(path: Path) -> Iterator[Archive]:
    try:
        size = path.stat().st_size
        file = path.open("rb")
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.") from error
    with file:
        _require_at_most(MOST_BYTES, size, "the file")
        yield in_file(file, f"{path} is cut short, or is not a bundle at all. Download it again.")


def in_file(file: IO[bytes], if_unreadable: str, spare: int = SPARE_BYTES) -> Archive:
    try:
        archive = listed(file)
    except _DAMAGE as error:
        raise Refusal(if_unreadable) from error
    return Archive(archive, file.seek(0, io.SEEK_END), spare)


def _check(entry: zipfile.ZipInfo) -> None:
    path = entry.filename
    steps = path.removesuffix("/").split("/")
    if {"", ".", ".."} & set(steps) or {"\\", ":"} & set(path) or path != entry.orig_filename:
        raise Refusal(f"The archive holds a path outside itself: {entry.orig_filename!r}.")
    if stat.S_ISLNK(entry.external_attr >> 16):
        raise Refusal(f"The archive holds a link, which could lead outside it: {path!r}.")
    # The other methods cannot be inflated within a bound.
    plain = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if not plain or entry.flag_bits & 1:
        raise Refusal(f"{path!r} is encrypted, or compressed otherwise than by deflate.")
    if _is_adapter(path):
        limit = MOST_ADAPTER_BYTES
    else:
        limit = MOST_EVIDENCE_BYTES if len(steps) > 1 else MOST_RECORD_BYTES
    _require_at_most(limit, entry.file_size, repr(path))
    if _is_adapter(path) and entry.file_size > MOST_ADAPTER_GROWTH * entry.compress_size:
        raise Refusal(
            f"The archive is oversized: {path!r} unpacks from {entry.compress_size:,} bytes to "
            f"{entry.file_size:,}, which trained weights do not. {REPACK}"
        )


def _is_adapter(path: str) -> bool:
    return path.endswith(".safetensors")


def _require_at_most(limit: int, size: int, what: str) -> None:
    if size > limit:
        raise Refusal(f"The archive is oversized: {what} is over {limit // MIB:,} MiB.")
