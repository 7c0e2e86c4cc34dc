"""Checking every stored file against the database."""

import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from tempfile import TemporaryFile

from consortium.core import blobs, storage
from consortium.operations import references
from consortium.results.signing import bundles


@dataclass
class Findings:
    whole: int = 0
    faults: list[str] = field(default_factory=list)
    unreferenced: list[str] = field(default_factory=list)
    dropped_bundles: int = 0


def check() -> Findings:
    """Read every referenced file. A damaged bundle is dropped, as it will be made again."""
    storage.probe()
    # Listed first, so that a file which arrives meanwhile is not taken for unreferenced.
    stored = [*storage.names(blobs.FOLDER), *storage.names(bundles.FOLDER)]
    found, referenced, signed = Findings(), references.files(), references.present_bundles()
    for name, role in referenced.items():
        try:
            blobs.check(PurePosixPath(name).name)
            found.whole += 1
        except blobs.DamagedBlob as damage:
            found.faults.append(fault(name, role, damage))
    for name in stored:
        if name in signed and _is_whole_archive(name):
            found.whole += 1
        elif name in signed:
            storage.delete(name)
            found.dropped_bundles += 1
        elif name not in referenced:
            found.unreferenced.append(name)
    return found


def fault(name: str, role: str, damage: blobs.DamagedBlob) -> str:
    return f"{name}, {role}, {damage.state}."


def _is_whole_archive(name: str) -> bool:
    with TemporaryFile() as file:
        file.writelines(storage.read(name))
        try:
            return zipfile.ZipFile(file).testzip() is None
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError):
            return False
