import json

import pytest

from consortium.console.commandline import run_subcommand
from consortium.stats.ratios import ratio
from tests.support.score_tables import GPT2, published_table

OLD = ("arc_easy", "piqa", "hellaswag", "winogrande")
NEW = ("hellaswag", "winogrande", "arc_challenge", "medmcqa")
BEST, MIDDLING = "Qwen/Qwen2.5-14B-Instruct", "Qwen/Qwen2.5-1.5B"


@pytest.fixture
def scores():
    return published_table("harmony_trained", OLD[:2] + NEW).scores


@pytest.fixture
def calibrate(scores, tmp_path):
    def run(panel, others, *options):
        lines = [",".join(["model", *OLD[:2], *NEW])]
        for model in [*panel, *others]:
            retired = [scores[model][task] if model in panel else "" for task in OLD[:2]]
            lines.append(",".join(map(str, [model, *retired, *map(scores[model].get, NEW)])))
        (table := tmp_path / "scores.csv").write_text("\n".join(lines))
        suites = ["--old", ",".join(OLD), "--new", ",".join(NEW), "--reference", GPT2]
        arguments = [str(table), *suites, *options]
        return run_subcommand("consortium", "consortium.commands", "calibrate", arguments)

    return run


@pytest.fixture
def panel(scores):
    return [GPT2, *[model for model in scores if "pythia" in model or "Yi-1.5" in model]]


def test_rows_without_the_retired_tasks_are_estimated(calibrate, scores, panel, capsys):
    assert calibrate(panel, [MIDDLING, BEST], "--json") == 0
    estimates = json.loads(capsys.readouterr().out)["estimates"]
    assert [(row["model"], row["extrapolated"]) for row in estimates] == [
        (MIDDLING, False),
        (BEST, True),
    ]
    for row in estimates:
        truth = ratio(scores[row["model"]], {task: scores[GPT2][task] for task in OLD})
        assert row["ratio"] == pytest.approx(truth, rel=0.02)
        assert row["low"] < row["ratio"] < row["high"]


def test_the_text_marks_estimates_and_extrapolation(calibrate, panel, capsys):
    assert calibrate(panel, [BEST]) == 0
    heading, row, *_ = capsys.readouterr().out.splitlines()
    assert "estimated ratio" in heading
    assert row.endswith("outside the panel's range")


def test_no_link_says_why(calibrate, panel, capsys):
    assert calibrate(panel[:4], [BEST]) == 1
    assert "panel is too small" in capsys.readouterr().err
    assert calibrate(panel, [BEST], "--max-error", "0.0001") == 1
    assert "fit is too poor" in capsys.readouterr().err
    assert calibrate(panel[1:], [GPT2]) == 1
    assert "needs scores for the retired tasks" in capsys.readouterr().err


def test_of_many_complete_rows_the_panel_takes_some_from_weak_to_strong(calibrate, scores, capsys):
    complete = [model for model in scores if model != MIDDLING]
    assert calibrate(complete, [MIDDLING], "--json", "--max-panel", "12") == 0
    link = json.loads(capsys.readouterr().out)
    old = {model: ratio(scores[model], {t: scores[GPT2][t] for t in OLD}) for model in scores}
    assert (len(link["panel"]), link["rows_with_every_task"]) == (12, len(complete))
    assert {min(complete, key=old.get), max(complete, key=old.get)} <= set(link["panel"])
    [estimate] = link["estimates"]
    assert estimate["low"] < old[MIDDLING] < estimate["high"]
