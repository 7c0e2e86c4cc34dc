"""Small files as people really make them. Each folder of `files` holds one way to go wrong."""

import json
from pathlib import Path

import pytest

from consortium.console.commandline import run_subcommand
from consortium.spec.grading import Output, grade_item
from consortium.stats.estimates.tables import read_answers
from consortium.stats.table_files import open_answers
from consortium.taskdata import fixtures, task_data
from consortium.taskdata.freezing import freeze
from consortium.taskdata.rendering import render
from tests.support.task_definitions import frozen_from, read_rows

FILES = Path(__file__).with_name("files")
CHECKED = [
    ("unrecognised-split-file-ignored/data", '"test": 7'),
    ("unrecognised-split-file-ignored/named", '"test": 7'),
    ("whole-answers-written-as-floats/data.jsonl", "written with decimals: 2 of 2"),
    ("answers-lost-to-punctuation-filter/data.csv", "In all splits: 4 of 4"),
    ("answers-lost-to-punctuation-filter/data.csv", "Writing nothing scores"),
    ("stop-in-single-quotes/data.csv", "holds a backslash and the letter n"),
    ("repeated-choice/data", "that repeat a choice: 1 of 1. In all splits: 4 of 4"),
    ("cloze-blank-at-end/blank", "take the blank away and use `kind: choice`"),
    ("non-latin-exact-match/data.csv", "`answer_filter: unicode` allows for them"),
    ("unicode-minus/data.csv", "`metric: numeric_match` reads it"),
    ("list-with-semicolons/data.csv", "say what stands between its entries"),
    ("list-cell-undeclared/data.csv", "Say `answer_format: list`"),
    ("compressed-and-workbook/gz", '"train": 7, "validation": 2, "test": 4'),
    ("headerless-csv/data.csv", "name its columns: `header:"),
]
# A file, what is added to its definition, and each item's answer.
READ = [
    ("tsv-stray-quotes-merge-rows/data.tsv", {}, [" good", " bad", " bad", " good"]),
    ("bigbench-wrapper/task.json", {}, [" 2", " 4"]),
    ("bigbench-wrapper/mc.json", {}, [" 2"]),
    ("yes-no-against-booleans/data.jsonl", {}, [" yes", " no"]),
    ("list-with-semicolons/data.csv", {"separator": ";"}, [" red"]),
    ("list-cell-undeclared/data.csv", {"answer_format": "list"}, [" red"]),
]
SCORED = ["decorated-average-is-a-task", "markdown-table", "board-with-a-gap"]


def command(capsys, name, *words):
    status = run_subcommand("consortium", "consortium.commands", name, list(map(str, words)))
    return status, *capsys.readouterr()


def yaml_for(path):
    named = (path.with_suffix(".yaml"), path.with_name("cloze.yaml"), path.with_name("task.yaml"))
    return next(each for each in named if each.exists())


def items_of(name, **changes):
    path = FILES / name
    definition = fixtures.load_task(str(yaml_for(path))).model_copy(update=changes)
    return render(definition, list(read_rows(path.read_bytes(), name, definition.columns())))


def test_every_folder_is_tried():
    others = ["lone-file-named-test", "json-given-as-table"]
    tried = {Path(name).parts[0] for name, *_ in CHECKED + READ} | {*SCORED, *others}
    assert tried == {folder.name for folder in FILES.iterdir()}


@pytest.mark.parametrize(("name", "words"), CHECKED)
def test_the_check_names_what_is_the_matter(capsys, name, words):
    _, out, _ = command(
        capsys, "task", "check", yaml_for(FILES / name), "--data", FILES / name, "--json"
    )
    assert words in out


@pytest.mark.parametrize(("name", "changes", "answers"), READ)
def test_every_row_is_read_with_its_answer(name, changes, answers):
    assert [item.example()[1] for item in items_of(name, **changes)] == answers


def test_a_declared_list_gives_the_same_items_in_each_format():
    folder = "list-cell-undeclared"
    declared = items_of(f"{folder}/data.csv", answer_format="list")
    assert declared == items_of(f"{folder}/data.jsonl") and declared[0].answers == ("red", "blue")


def test_a_workbook_is_read():
    (item,) = items_of("compressed-and-workbook/bank.xlsx")
    assert item.prompt.startswith("Question: ") and len(item.choices) == 3


def test_named_columns_make_the_first_row_an_item():
    folder = FILES / "headerless-csv"
    header = {"header": ("question", "A", "B", "C", "D", "answer")}
    definition = fixtures.load_task(str(folder / "task.yaml")).model_copy(update=header)
    frozen = frozen_from({"data.csv": (folder / "data.csv").read_bytes()}, definition)
    assert sum(frozen.task.sizes.to_json().values()) == 3


def test_the_advised_filter_and_metric_grade_as_meant():
    scoring = fixtures.load_task(str(FILES / "unicode-minus/task.yaml")).scoring
    minus, plus = items_of("unicode-minus/data.csv")
    assert grade_item(scoring, minus, Output(text="So it is −5."))["numeric_match"]
    assert not grade_item(scoring, plus, Output(text="So it is −5."))["numeric_match"]
    scoring = scoring.model_copy(update={"answer_filter": "unicode"})
    written = ["北京。", "दिल्ली।", "4\N{NO-BREAK SPACE}May 1931", "cafe\N{COMBINING ACUTE ACCENT}"]
    for item, text in zip(items_of("non-latin-exact-match/data.csv"), written, strict=True):
        assert grade_item(scoring, item, Output(text=text))["exact_match"], text


def test_a_lone_file_gives_what_its_upload_does():
    path = FILES / "lone-file-named-test/driving_test.csv"
    definition = fixtures.load_task(str(yaml_for(path)))
    here = freeze(definition, task_data.from_folder(path), fixtures.load_protocol("founding"))
    assert (
        here.task.snapshots
        == frozen_from({path.name: path.read_bytes()}, definition).task.snapshots
    )


def board(capsys, path, *words, reference="base"):
    status, out, notes = command(capsys, "score", path, "--reference", reference, "--json", *words)
    assert status == 0, notes
    return json.loads(out), notes


def test_summaries_and_sizes_are_left_out_however_they_are_decorated(capsys):
    found, notes = board(capsys, FILES / "decorated-average-is-a-task/board.csv")
    assert [row["model"] for row in found["models"]] == ["good", "big", "base"]
    assert "'Average ⬆️' is a summary" in notes and "'#Params (B)' is a size" in notes


def test_markdown_gives_the_plain_table_and_its_errors(capsys, tmp_path):
    plain, _ = board(capsys, FILES / "markdown-table/board.md")
    bold, _ = board(capsys, FILES / "markdown-table/bold.csv")
    assert [row["ratio"] for row in bold["models"]] == [row["ratio"] for row in plain["models"]]
    assert bold["models"][0]["low"] is None and 0.9 < bold["models"][1]["low"] < 1

    table = (FILES / "markdown-table/board.md").read_text().replace("large", "[**large**](x)")
    (tmp_path / "page.md").write_text(f"# Results\n\nSee, for one:\n\n{table}\nThat is all, folks.")
    assert board(capsys, tmp_path / "page.md")[0] == plain
    (tmp_path / "page.md").write_text(f"{table}\n{table}")
    assert "a second table" in command(capsys, "score", tmp_path / "page.md", "--reference", "b")[2]


def test_all_gaps_are_named_at_once_and_can_be_left_unranked(capsys):
    path = FILES / "board-with-a-gap/board.csv"
    status, _, cause = command(capsys, "score", path, "--reference", "base")
    assert status == 1 and all(part in cause for part in ("'new'", "'newer'", "--skip-incomplete"))
    found, _ = board(capsys, path, "--skip-incomplete")
    assert [row["model"] for row in found["models"]] == ["large", "base"]
    assert found["unranked"] == [
        {"model": "new", "lacks": ["ARC"]},
        {"model": "newer", "lacks": ["PIQA"]},
    ]


def test_the_harness_s_output_is_a_table_of_scores_and_one_of_answers(capsys, tmp_path):
    given = FILES / "json-given-as-table"
    for name, score in (("base", "0.63"), ("large", "0.84")):
        (folder := tmp_path / f"acme__{name}").mkdir()
        results = (given / "results.json").read_text().replace("base", name).replace("0.63", score)
        (folder / "results_2026-01-02T03-04-05.6.json").write_text(results)
        samples = (given / "samples.jsonl").read_bytes()
        (folder / "samples_piqa_2026-01-02T03-04-05.6.jsonl").write_bytes(samples)
    best = board(capsys, tmp_path, reference="acme/base")[0]["models"][0]
    assert (best["model"], round(best["ratio"], 3)) == ("acme/large", 1.333)
    assert best["low"] < best["ratio"]
    for path, models in ((tmp_path, 2), (given / "samples.jsonl", 1)):
        answers = read_answers(open_answers(path))
        assert answers.items == ("piqa/0", "piqa/1", "piqa/2") and len(answers.models) == models
