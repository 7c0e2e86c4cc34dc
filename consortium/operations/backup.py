"""A whole consortium in one zip archive: database, stored files and signing keys.

manifest.json          the format, and the migrations that the rows were written under
tables/TABLE.jsonl     one row a line
files/NAME, keys/NAME  as they are stored
"""

import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from zlib import error as ZlibError

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from consortium import permanence
from consortium.operations import tables
from consortium.spec.errors import Conflict, Refusal

FORMAT = 1
Migration = tuple[str, str]


def _applied(executor: MigrationExecutor) -> list[Migration]:
    """Ours that the database has had, less any that a squashed one now stands for."""
    applied, graph = executor.loader.applied_migrations, executor.loader.graph
    return sorted(key for key in applied if key[0] in tables.APPS and key in graph.nodes)


def _tables_at(executor: MigrationExecutor, migrations: list[Migration]) -> list[tables.Table]:
    return tables.tables(executor.loader.graph.make_state(migrations).apps)


def _stored_files(folder: str = "") -> Iterator[str]:
    try:
        folders, files = default_storage.listdir(folder)
    except FileNotFoundError:
        return
    yield from (f"{folder}{name}" for name in files)
    for name in folders:
        yield from _stored_files(f"{folder}{name}/")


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


def write(path: Path) -> str:
    """Safe while the site runs: rows are read at one moment, and files are only ever added."""
    executor = MigrationExecutor(connection)
    if not (migrations := _applied(executor)):
        raise Conflict("This database holds no consortium. Check CONSORTIUM_HOME or DATABASE_URL.")
    with (
        _new_private_file(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive,
    ):
        archive.writestr("manifest.json", json.dumps({"format": FORMAT, "migrations": migrations}))
        with transaction.atomic(durable=True):
            if connection.vendor == "postgresql":
                connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            for table in _tables_at(executor, migrations):
                with archive.open(_member(table), "w", force_zip64=True) as rows:
                    rows.writelines(tables.dump(table))
        for name in _stored_files():
            with (
                default_storage.open(name) as source,
                archive.open(f"files/{name}", "w", force_zip64=True) as target,
            ):
                shutil.copyfileobj(source, target)
        for key in sorted(settings.SIGNING_KEYS.glob("*")):
            archive.writestr(f"keys/{key.name}", key.read_bytes())
        return _contents(archive)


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
        _make_empty_tables(executor, migrations)
        _restore_files(archive)
        with transaction.atomic():
            for table in wanted:
                with archive.open(_member(table)) as rows:
                    tables.load(table, rows)
        call_command("migrate", verbosity=0)
        return _contents(archive)


def _make_empty_tables(executor: MigrationExecutor, migrations: list[Migration]) -> None:
    present = _applied(executor)
    if present and any(table._base_manager.exists() for table in _tables_at(executor, present)):
        raise Conflict(
            "This database already holds a consortium, and restoring never overwrites one. "
            "Point CONSORTIUM_HOME or DATABASE_URL at an empty one."
        )
    permanence.drop_triggers()
    if present and present != migrations:
        executor.migrate([(app, None) for app in {app for app, _ in present}])
    MigrationExecutor(connection).migrate(list(dict(sorted(migrations)).items()))


def _restore_files(archive: zipfile.ZipFile) -> None:
    settings.SIGNING_KEYS.mkdir(mode=0o700, exist_ok=True)
    for member in archive.namelist():
        top, _, name = member.partition("/")
        if top == "files":
            default_storage.delete(name)
            default_storage.save(name, ContentFile(archive.read(member)))
        elif top == "keys":
            key = settings.SIGNING_KEYS / name
            key.touch(mode=0o600)
            key.write_bytes(archive.read(member))
