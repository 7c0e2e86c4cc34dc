"""Backups that releases have written. None of these files may ever be changed.

Between them they have rows in nearly every table, with made-up outputs, and in each table whose
model has been renamed. Their private signing keys are left out.
"""

import json
import zipfile
from pathlib import Path

import pytest

from tests.support.servers.processes import consortium

pytestmark = pytest.mark.slow
BACKUPS = Path(__file__).with_name("backups")
BOARD = """
from django.test import Client
print(Client(headers={"host": "127.0.0.1"}).get("/api/v1/suites/1.0/leaderboard").text)
"""
HELD = """
from consortium.results import visibility
print(*visibility.held().values_list("model__hub_id", flat=True))
"""


def rows(archive, name):
    return [json.loads(line) for line in archive.read(name).splitlines()]


def restored_whole(path, tmp_path):
    """A shell on the restored consortium, whose own backup holds all of the old one."""
    home = {"CONSORTIUM_HOME": tmp_path / "home"}
    consortium("restore", path, **home)
    consortium("check_audit_log", **home)
    again = consortium("backup", tmp_path / "again.zip", "--incomplete", check=False, **home)
    _, lacking = again.stderr.splitlines()
    assert (again.returncode, lacking.startswith("The signing key")) == (1, True)

    with zipfile.ZipFile(path) as then, zipfile.ZipFile(tmp_path / "again.zip") as now:
        for name in then.namelist():
            if name.startswith("files/"):
                assert now.read(name) == then.read(name)
            elif name.startswith("tables/"):
                for old, new in zip(rows(then, name), rows(now, name), strict=True):
                    old.pop("held", None)  # It follows from the submission's hold.
                    stored = {key: value for key, value in old.items() if value is not None}
                    assert stored == {key: new[key] for key in stored}, name
    return lambda code: consortium("shell", "--no-imports", "--command", code, **home).stdout


def ratios_on_the_board(shell):
    return {row["model"]: row["ratio"] for row in json.loads(shell(BOARD))["items"]}


def test_that_of_the_first_release_opens_whole_and_serves_its_board(tmp_path):
    ratios = ratios_on_the_board(restored_whole(BACKUPS / "format-1.zip", tmp_path))
    assert len(ratios) == 5
    strongest = (0.75 / 0.38 * 0.70 / 0.30 * 0.63 / 0.21) ** (1 / 3)
    assert ratios["acme/ability-0.7"] == pytest.approx(strongest)


def test_that_of_the_second_keeps_its_mark_and_its_held_result(tmp_path):
    shell = restored_whole(BACKUPS / "format-1-of-0.2.0.zip", tmp_path)
    ranked = {"acme/strongest": 0.75 / 0.3, "acme/reference": 1}
    assert ratios_on_the_board(shell) == pytest.approx(ranked)
    assert shell(HELD).split() == ["acme/held"]
