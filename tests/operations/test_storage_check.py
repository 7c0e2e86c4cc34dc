"""Every stored file against the database: checking, backing up, mending and sweeping."""

import io
import re
import zipfile

import pytest
import yaml
from django.core.management import call_command

from consortium.core import blobs, storage
from consortium.governance import proposals
from consortium.operations import backup, garbage_collection, storage_check
from consortium.results.signing import keys
from consortium.spec.errors import Conflict, Refusal
from consortium.suites.models import Task
from tests.support import factories as make
from tests.support.environment import ROOT
from tests.support.voting import Assembly, movable_clock, task_csv, task_terms

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def result(files):
    return make.publish(make.make_suite("1.0", [make.make_task("first")]))


@pytest.fixture
def assembly(result):
    with movable_clock() as clock:
        yield Assembly([make.make_delegate(), make.make_delegate()], clock)


def check_storage(*flags):
    call_command("check_storage", *flags, stdout=(said := io.StringIO()))
    return said.getvalue()


@pytest.mark.slow
def test_a_missing_or_altered_file_is_named_fails_a_backup_and_can_be_brought_back(
    result, files, tmp_path
):
    backup.write(tmp_path / "whole.zip")
    run = result.runs().get()
    test, report = blobs.name_of(run.task.spec.snapshots.test), blobs.name_of(run.report)
    (files / test).unlink()
    (files / report).write_text("{}")
    faults = {
        f"{test}, the test snapshot of task first, is missing.",
        f"{report}, the report of run {run.pk}, has been altered.",
    }
    assert set(storage_check.check().faults) == faults
    with pytest.raises(Conflict, match="missing or altered: 2"):
        check_storage()

    with pytest.raises(Conflict, match="No backup was written") as raised:
        backup.write(tmp_path / "holed.zip")
    assert set(str(raised.value).splitlines()[1:]) == faults
    assert not list(tmp_path.glob("*holed*"))
    with pytest.raises(Conflict, match="but it is not whole"):
        backup.write(tmp_path / "holed.zip", incomplete=True)
    assert (
        f"files/{blobs.name_of(run.adapter)}" in zipfile.ZipFile(tmp_path / "holed.zip").namelist()
    )

    assert backup.restore_files(tmp_path / "whole.zip") == "2 files"
    assert "Held by nothing: 0" in check_storage()


@pytest.mark.slow
def test_a_backup_without_the_signing_key_fails(result, settings, tmp_path):
    archive, folder = tmp_path / "backup.zip", tmp_path / "keys"
    settings.SIGNING_KEYS = folder
    with pytest.raises(Conflict, match="from where the tick runs"):
        backup.write(archive)
    key = folder / f"{keys.rotate().fingerprint}.pem"
    for spoil in (lambda: key.write_text(key.read_text()[:40]), key.unlink):
        spoil()
        with pytest.raises(Conflict, match=r"(?s)No backup was written.*missing or damaged"):
            backup.write(archive)
    with pytest.raises(Conflict, match=r"(?s)but it is not whole.*rotate_key"):
        backup.write(archive, incomplete=True)
    assert archive.exists()


def test_no_backup_is_put_where_the_site_could_read_its_keys(result, settings, tmp_path):
    settings.HOME = tmp_path / "data"
    settings.HOME.mkdir()
    (tmp_path / "link").symlink_to(settings.HOME)
    for folder in (settings.HOME, tmp_path / "link"):
        with pytest.raises(Refusal, match="the site can read"):
            backup.write(folder / "backup.zip")
    assert not any(settings.HOME.iterdir())


def test_under_compose_the_site_has_no_volume_that_holds_keys(settings, tmp_path):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    folder = services["tick"]["environment"]["CONSORTIUM_KEYS"]
    signers = {
        name for name, each in services.items() if f"keys:{folder}" in each.get("volumes", ())
    }
    assert signers == {"tick", "migrate"}
    backups = re.search(r"tick consortium backup (/\w+)", (ROOT / "docs/operators.md").read_text())
    (volume,) = (each for each in services["tick"]["volumes"] if each.endswith(f":{backups[1]}"))
    assert {name for name, each in services.items() if volume in each.get("volumes", ())} == signers
    assert "consortium move_keys" in services["migrate"]["command"][-1]

    settings.HOME, settings.SIGNING_KEYS = tmp_path, tmp_path / "volume"
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys" / "old.pem").write_text("A key from before the upgrade.")
    call_command("move_keys", stdout=io.StringIO())
    [moved] = tmp_path.rglob("*.pem")
    assert (moved.parent, moved.stat().st_mode & 0o777) == (settings.SIGNING_KEYS, 0o600)
    assert moved.read_text() == "A key from before the upgrade."


def collect_after(assembly, **time):
    assembly.clock.skip(**time)
    garbage_collection.collect()
    found = storage_check.check()
    assert found.faults == []
    return sorted(Task.objects.values_list("name", flat=True)), len(found.unreferenced)


@pytest.mark.slow
def test_data_that_no_proposal_or_version_holds_is_removed_and_no_other(assembly):
    amended = assembly.propose("add_task", **task_terms("amended"))
    proposals.amend(assembly.proposer, amended, **task_terms("withdrawn", rows=42))
    proposals.withdraw(assembly.proposer, amended)
    draft = assembly.propose("add_task", draft=True, **task_terms("drafted", rows=44))
    with pytest.raises(Conflict, match="already has a task named first"):
        assembly.propose("add_task", **task_terms("first", rows=46))

    held = ["amended", "drafted", "first", "withdrawn"]
    assert collect_after(assembly, minutes=30) == (sorted([*held, "first"]), 5)
    assert collect_after(assembly, minutes=31) == (held, 0)
    proposals.amend(assembly.proposer, draft, files={"items.csv": task_csv(48)})
    assert collect_after(assembly, days=1) == (held, 0)


def test_data_that_is_sent_again_just_before_a_sweep_stays(assembly):
    for _ in range(2):
        assembly.clock.skip(hours=2)
        with pytest.raises(Conflict):
            assembly.propose("add_task", **task_terms("first"))
    assert collect_after(assembly, minutes=1) == (["first", "first"], 5)


def test_any_other_unheld_file_goes_only_when_the_operator_says_so(assembly):
    stray = blobs.store(b"a report that came too late")
    assembly.propose("add_task", **task_terms())
    assert collect_after(assembly, days=2)[1] == 1
    check_storage("--remove-unheld")
    assert collect_after(assembly, hours=2)[1] == 0
    assert storage.size(blobs.name_of(stray)) is None
