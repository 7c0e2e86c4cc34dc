import json

import pytest

from consortium.console.commandline import run_subcommand
from tests.support.stand_ins.simulated_answers import World, as_csv


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = World(items=200)
    (tmp_path / "pool.csv").write_text(as_csv(world.pool(25)))
    return world


@pytest.fixture
def estimate(capsys):
    def run(line):
        status = run_subcommand("consortium", "consortium.commands", "estimate", line.split())
        return status, *capsys.readouterr()

    return run


def test_predict_needs_only_the_selected_columns(world, estimate, tmp_path):
    assert estimate("select pool.csv --items 80 --seed 3 --out plan.json")[0] == 0
    items = json.loads((tmp_path / "plan.json").read_text())["items"]
    assert len(set(items)) == 80
    new = world.answers([0, 4])
    (tmp_path / "few.csv").write_text(as_csv(new.on_items(items[::-1])))
    (tmp_path / "all.csv").write_text(as_csv(new))

    status, out, _ = estimate("predict pool.csv plan.json few.csv --json")
    assert (status, out) == estimate("predict pool.csv plan.json all.csv --json")[:2]
    rows = json.loads(out)["estimates"]
    assert [(row["model"], row["extrapolated"]) for row in rows] == [("m0", False), ("m1", True)]
    for row, truth in zip(rows, new.scores, strict=True):
        assert row["low"] <= row["score"] <= row["high"]
        assert row["score"] == pytest.approx(truth, abs=0.1)
    assert "stronger than every model" in estimate("predict pool.csv plan.json few.csv")[1]


def test_a_seed_repeats_a_draw_and_no_seed_does_not(world, estimate):
    line = "select pool.csv --items 40 --out plan.json --json"
    assert estimate(f"{line} --seed 1")[:2] == estimate(f"{line} --seed 1")[:2]
    assert estimate(line)[1] != estimate(line)[1]


def test_an_earlier_plan_is_moved_aside(world, estimate, tmp_path):
    line = "select pool.csv --items 40 --method random --out plan.json --json"
    first = json.loads(estimate(line)[1])
    assert "plan.earlier-1.json" in estimate(line)[2]
    assert json.loads((tmp_path / "plan.earlier-1.json").read_text()) == first


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("select pool.csv --items 201 --out plan.json", "from 2 to 200 items"),
        ("select pool.csv --items 0 --out plan.json", "from 2 to 200 items"),
        ("select pool.csv --items 10 --control 6 --out plan.json", "0 to 5 of 10"),
        ("select pool.csv --items 10 --seed -1 --out plan.json", "cannot be negative"),
        ("select pool.csv --items 10 --out pool.csv", "would overwrite the pool"),
        ("select pool.csv --items 10 --out .", "cannot be written"),
        ("select absent.csv --items 10 --out plan.json", "cannot be read"),
        ("predict pool.csv pool.csv pool.csv", "not a plan"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(world, estimate, line, cause):
    status, out, error = estimate(line)
    assert (status, out) == (1, "")
    assert cause in error
