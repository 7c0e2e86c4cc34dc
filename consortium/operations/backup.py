"""A whole consortium in one zip archive: database, stored files and signing keys.

manifest.json          the format, and the migrations that the rows were written under
tables/TABLE.jsonl     one row a line
files/NAME, keys/NAME  as they are stored, less the bundles, which can be made again
"""

import json
import os
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from zlib import error as ZlibError

from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from consortium.core import blobs, storage, triggers
from consortium.home import write_private
from consortium.operations import references, storage_check, tables
from consortium.results.models import SigningKey
from consortium.results.signing import keys
from consortium.spec.errors import Conflict, Refusal

FORMAT = 1
Migration = tuple[str, str]


def _applied(executor: MigrationExecutor) -> list[Migration]:
    """Ours that the database has had, less any that a squashed one now stands for."""
    applied, graph = executor.loader.applied_migrations, executor.loader.graph
    return sorted(key for key in applied if key[0] in tables.APPS and key in graph.nodes)


def _tables_at(executor: MigrationExecutor, migrations: list[Migration]) -> list[tables.Table]:
    return tables.tables(executor.loader.graph.make_state(migrations).apps)


def _contents(archive: zipfile.ZipFile) -> str:
    tops = [name.partition("/")[0] for name in archive.namelist()]
    return ", ".join(f"{tops.count(top):,} {top}" for top in ("tables", "files", "keys"))


@contextmanager
def _new_private_file(path: Path) -> Iterator[Path]:
    """A draft that takes the name only when whole, so that no broken backup looks like one."""
    if path.exists():
        raise Conflict(f"{path} exists already, and a backup never overwrites.")
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode=0o600)
        yield draft
        draft.rename(path)
    except OSError as error:
        raise Refusal(f"The backup to {path} failed: {error}.") from error
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, *, incomplete: bool = False) -> str:
    """Safe while the site runs: rows are read at one moment, and files that they refer to stay.

    A referenced file or a signing key that is missing or altered fails the backup. With
    `incomplete`, all the rest is written first.
    """
    _require_hidden_from_the_site(path)
    executor = MigrationExecutor(connection)
    if not (migrations := _applied(executor)):
        raise Conflict("This database holds no consortium. Check CONSORTIUM_HOME or DATABASE_URL.")
    registry = executor.loader.graph.make_state(migrations).apps
    with (
        _new_private_file(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive,
    ):
        archive.writestr("manifest.json", json.dumps({"format": FORMAT, "migrations": migrations}))
        with transaction.atomic(durable=True):
            if connection.vendor == "postgresql":
                connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            for table in tables.tables(registry):
                with archive.open(_member(table), "w", force_zip64=True) as rows:
                    rows.writelines(tables.dump(table))
            referenced = references.files(registry)
            signing = list(registry.get_model("results.SigningKey").objects.filter(retired_at=None))
        for key in sorted(settings.SIGNING_KEYS.glob("*")):
            archive.writestr(f"keys/{key.name}", key.read_bytes())
        lacking = [*_lost_keys(signing), *_write_files(archive, referenced)]
        if lacking and not incomplete:
            advice = "Mend that, or keep the rest with --incomplete."
            raise Conflict(
                _listed(f"No backup was written, as it would not be whole. {advice}", lacking)
            )
        contents = _contents(archive)
    if lacking:
        raise Conflict(_listed(f"Wrote {contents} to {path}, but it is not whole.", lacking))
    return contents


def _require_hidden_from_the_site(path: Path) -> None:
    """Keys are kept outside the home so that the site cannot read them, and a backup has them."""
    home = settings.HOME.resolve()
    kept_apart = not settings.SIGNING_KEYS.resolve().is_relative_to(home)
    if kept_apart and path.resolve().is_relative_to(home):
        raise Refusal(
            f"A backup holds the signing keys, and the site can read what lies in {home}. "
            "Write it elsewhere: under compose, to /backups."
        )


def _listed(message: str, faults: list[str], most: int = 20) -> str:
    more = [f"And {len(faults) - most:,} more: see `consortium check_storage`."]
    return "\n".join([message, *faults[:most], *(more if len(faults) > most else [])])


def _write_files(archive: zipfile.ZipFile, referenced: dict[str, str]) -> Iterator[str]:
    """Write every whole blob, and name those that are referenced but not whole."""
    for name in sorted({*referenced, *storage.names(blobs.FOLDER)}):
        with SpooledTemporaryFile(16 * 2**20) as checked:
            try:
                for piece in blobs.pieces(PurePosixPath(name).name):
                    checked.write(piece)
            except blobs.DamagedBlob as damage:
                if name in referenced:
                    yield storage_check.fault(name, referenced[name], damage)
                continue
            checked.seek(0)
            with archive.open(f"files/{name}", "w", force_zip64=True) as target:
                shutil.copyfileobj(checked, target)


def _lost_keys(signing: Iterable[SigningKey]) -> Iterator[str]:
    """A process with no folder of keys is the wrong one to make a backup."""
    folder = settings.SIGNING_KEYS
    elsewhere = f"There are no signing keys in {folder}. Back up from where the tick runs."
    for key in signing:
        try:
            keys.private_half(key)
        except Conflict as loss:
            yield str(loss) if folder.exists() else elsewhere


def _member(table: tables.Table) -> str:
    return f"tables/{table._meta.db_table}.jsonl"


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, list[Migration]]]:
    """The archive, checked from end to end before anything is changed."""
    try:
        archive = zipfile.ZipFile(path)
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} is damaged")
        manifest = json.loads(archive.read("manifest.json"))
        if manifest["format"] != FORMAT:
            raise Refusal(f"{path} was made by a later release. Upgrade, then restore it.")
        migrations = [(app, name) for app, name in manifest["migrations"]]
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile, ZlibError) as error:
        raise Refusal(f"{path} is not a readable backup: {error}.") from error
    with archive:
        for name in archive.namelist():
            if ".." in PurePosixPath(name).parts or "//" in name or name.startswith("/"):
                raise Refusal(f"{path} names a path outside itself: {name!r}.")
        yield archive, migrations


def restore(path: Path) -> str:
    """Load the rows under the migrations that wrote them, then migrate on to today's."""
    with _opened(path) as (archive, migrations):
        executor = MigrationExecutor(connection)
        if any(migration not in executor.loader.graph.nodes for migration in migrations):
            raise Refusal(f"{path} was made by a later release. Upgrade, then restore it.")
        wanted = _tables_at(executor, migrations)
        if absent := sorted(set(map(_member, wanted)) - set(archive.namelist())):
            raise Refusal(f"{path} is incomplete: it lacks {absent[0]}.")
        storage.probe()
        _make_empty_tables(executor, migrations)
        _restore_keys(archive)
        _restore_files(archive)
        with transaction.atomic():
            for table in wanted:
                with archive.open(_member(table)) as rows:
                    tables.load(table, rows)
        call_command("migrate", verbosity=0)
        contents = _contents(archive)
        lacking = [
            f"{name}, {role}, is missing."
            for name, role in references.files().items()
            if f"files/{name}" not in archive.NameToInfo and storage.size(name) is None
        ]
    if lacking:
        raise Conflict(_listed(f"Restored {contents}, but {path} was not whole.", lacking))
    return contents


def restore_files(path: Path) -> str:
    """Bring back the stored files that are missing or altered. Nothing else is changed."""
    with _opened(path) as (archive, _):
        return f"{_restore_files(archive):,} files"


def _make_empty_tables(executor: MigrationExecutor, migrations: list[Migration]) -> None:
    present = _applied(executor)
    if present and any(table._base_manager.exists() for table in _tables_at(executor, present)):
        raise Conflict(
            "This database already holds a consortium, and restoring never overwrites one. "
            "Point CONSORTIUM_HOME or DATABASE_URL at an empty one."
        )
    triggers.drop_triggers()
    if present and present != migrations:
        executor.migrate([(app, None) for app in {app for app, _ in present}])
    MigrationExecutor(connection).migrate(list(dict(sorted(migrations)).items()))


def _restore_keys(archive: zipfile.ZipFile) -> None:
    try:
        settings.SIGNING_KEYS.mkdir(mode=0o700, parents=True, exist_ok=True)
        for member in archive.namelist():
            if member.startswith("keys/"):
                key = settings.SIGNING_KEYS / member.removeprefix("keys/")
                write_private(key, archive.read(member))
    except OSError as error:
        raise Refusal(f"The keys cannot be written to {settings.SIGNING_KEYS}: {error}.") from error


def _restore_files(archive: zipfile.ZipFile) -> int:
    """A backup may be older than the storage, so a whole file is never replaced."""
    restored = 0
    for member in archive.namelist():
        if member.startswith(f"files/{blobs.FOLDER}"):
            try:
                blobs.check(PurePosixPath(member).name)
            except blobs.DamagedBlob:
                with archive.open(member) as content:
                    storage.write(member.removeprefix("files/"), content)
                restored += 1
    return restored
