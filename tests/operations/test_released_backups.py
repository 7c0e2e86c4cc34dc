"""Backups that releases have written. None of these files may ever be changed.

Each has rows in nearly every table, with made-up outputs. Its private signing key is left out.
"""

import json
import zipfile
from pathlib import Path

import pytest

from tests.support.servers.processes import consortium

BACKUPS = sorted(Path(__file__).with_name("backups").glob("*.zip"))
BOARD = """
from django.test import Client
print(Client(headers={"host": "127.0.0.1"}).get("/api/v1/suites/1.0/leaderboard").text)
"""


def rows(archive, name):
    return [json.loads(line) for line in archive.read(name).splitlines()]


@pytest.mark.parametrize("path", BACKUPS, ids=lambda path: path.stem)
def test_it_opens_whole_and_serves_its_board(path, tmp_path):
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
                    assert old.items() <= new.items(), name

    board = json.loads(consortium("shell", "--no-imports", "--command", BOARD, **home).stdout)
    ratios = {row["model"]: row["ratio"] for row in board["items"]}
    assert len(ratios) == 5
    strongest = (0.75 / 0.38 * 0.70 / 0.30 * 0.63 / 0.21) ** (1 / 3)
    assert ratios["acme/ability-0.7"] == pytest.approx(strongest)
