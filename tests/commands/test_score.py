import json
import subprocess
import sys

from consortium.console.commandline import run_subcommand
from tests.support.environment import real_data
from tests.support.score_tables import FOUNDING_TASKS, GPT2


def score(*arguments):
    return run_subcommand("consortium", "consortium.commands", "score", list(map(str, arguments)))


def test_json_holds_the_ranked_board_and_the_agreement(capsys):
    table, errors = (real_data("scores", f"harmony_trained{end}.csv") for end in ("", "_stderr"))
    tasks = ",".join(FOUNDING_TASKS)
    assert score(table, "--reference", GPT2, "--tasks", tasks, "--errors", errors, "--json") == 0
    board = json.loads(capsys.readouterr().out)
    best, worst = board["models"][0], board["models"][-1]
    assert (best["model"], round(best["ratio"], 4)) == ("Qwen/Qwen2.5-14B-Instruct", 3.5338)
    assert best["low"] < best["ratio"] < best["high"]
    assert (best["rank"], worst["rank"], best["rank_range"][0]) == (1, 61, 1)
    assert best["pc1"] > 0 > worst["pc1"]
    assert best["average"] > 0.95
    assert worst["floored"] == ["nq_open"]
    assert round(board["mean_kendall_tau"], 4) == 0.7649
    assert round(board["pc1_explained"], 4) == 0.9091


def test_a_small_table_is_ranked_without_django_and_says_what_it_cannot_tell(tmp_path):
    table = tmp_path / "scores.csv"
    table.write_text("model;a;b;Average\nsmall;20;10;15\nlarge;40;20;30\n")
    command = [sys.executable, "-X", "importtime", "-m", "consortium", "score", table]
    done = subprocess.run([*command, "--reference", "small"], capture_output=True, text=True)
    assert done.stdout.splitlines()[1].split()[:3] == ["1", "large", "2.0000"]
    assert "not enough data" in done.stdout
    assert "'Average' is a summary" in done.stderr
    assert "django" not in done.stderr


def test_a_refusal_prints_nothing_on_standard_output(tmp_path, capsys):
    assert score(tmp_path / "absent.csv", "--reference", "x", "--json") == 1
    out, error = capsys.readouterr()
    assert not out
    assert "absent.csv: it cannot be read" in error
