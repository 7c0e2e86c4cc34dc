"""Every file, sheet, list, row and mark of a task's data is used, or is named."""

import datetime
import json

import pytest

from consortium.spec.errors import Refusal
from consortium.taskdata import fixtures, task_data
from consortium.taskdata.freezing import freeze
from consortium.taskdata.readers import json_rows, workbooks
from tests.support.task_definitions import (
    as_csv,
    as_workbook,
    definition,
    frozen_from,
    numbered_rows,
)

TRAIN, VALIDATION, TEST = numbered_rows(50), numbered_rows(10, 100), numbered_rows(20, 200)
FILES = {"train.csv": TRAIN, "validation.csv": VALIDATION, "test.csv": TEST}
WRITTEN = {"kind": "generation", "choices": None, "scoring": {"metric": "exact_match"}}


def from_folder(folder, files, path=None):
    for name, rows in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(rows if isinstance(rows, bytes) else as_csv(rows))
    data = task_data.from_folder(folder / path if path else folder)
    return freeze(definition(), data, fixtures.load_protocol("founding"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("holdout.csv", "holdout.csv: it holds rows, but its name gives no split"),
        ("test.xml", "test.xml cannot be read"),
        ("test/part.csv", "test is a folder"),
    ],
)
def test_what_may_be_the_test_split_is_never_replaced_by_validation(tmp_path, name, message):
    with pytest.raises(Refusal, match=message):
        from_folder(tmp_path, {"train.csv": TRAIN, "dev.csv": VALIDATION, name: TEST})


def test_other_files_are_named_but_for_the_definition_and_a_readme(tmp_path):
    others = dict.fromkeys(["info.json", "test_results/x", "task.yaml", "README.txt"], b"{}")
    twin = {"train.xlsx": as_workbook(Sheet=TRAIN)}
    frozen = from_folder(tmp_path, {"train.csv": TRAIN, "dev.csv": VALIDATION} | others | twin)
    (note,) = frozen.notes
    assert note.replace(f"{tmp_path}/", "").endswith(": info.json, test_results, train.xlsx.")


@pytest.mark.parametrize("path", [None, "driving_test.csv"])
def test_a_lone_file_is_divided_as_an_upload_is_whatever_its_name(tmp_path, path):
    frozen = from_folder(tmp_path, {"driving_test.csv": TRAIN}, path)
    assert frozen.task.snapshots == frozen_from({"driving_test.csv": TRAIN}).task.snapshots
    assert "is taken as undivided" in frozen.notes[0]


def test_a_mark_of_a_split_is_used_or_named():
    def marked(rows, mark):
        return [row | {"split": mark} for row in rows]

    with pytest.raises(Refusal, match="line 52: the split 'holdout' is none of"):
        frozen_from({"quiz.csv": marked(TRAIN, "train") + marked(TEST, "holdout")})
    with pytest.raises(Refusal, match="line 52: the row is marked test, in the train file"):
        frozen_from(FILES | {"train.csv": marked(TRAIN, "train") + marked(TEST, "test")})
    notes = frozen_from(FILES | {"test.csv": marked(TEST, "val")}).notes
    assert notes == ("test.csv serves as test, though its rows are marked validation.",)
    assert "undivided" in frozen_from({"quiz.csv": marked(TRAIN, "fold 1")}).notes[0]


def test_a_withheld_test_split_and_a_title_are_named():
    withheld = [row | {"right": ""} for row in TEST]
    files = FILES | {"test.csv": withheld, "train.csv": b"Our quiz\n" + as_csv(TRAIN)}
    assert frozen_from(files).notes == (
        "test.csv has no answers, so validation is the test.",
        "train.csv: what stands above the header, line 2, is not read.",
    )


def test_the_protocol_s_cap_is_named():
    protocol = fixtures.load_protocol("founding")
    protocol = protocol.model_copy(update={"caps": protocol.caps.model_copy(update={"test": 5})})
    data = task_data.from_upload({name: as_csv(rows) for name, rows in FILES.items()})
    assert freeze(definition(), data, protocol).notes == ("Of 20 test rows, the protocol draws 5.",)


def test_the_faults_of_all_files_come_at_once():
    train = [*TRAIN, TRAIN[0] | {"question": ""}, TRAIN[1] | {"question": ""}]
    test = [*TEST, TEST[0] | {"right": "F"}]
    validation = [{"question": "Why?", "first": "So", "right": "A"}]
    with pytest.raises(Refusal) as refusal:
        frozen_from({"train.csv": train, "test.csv": test, "dev.csv": validation})
    stray, empty, lacking = str(refusal.value).splitlines()
    assert stray.startswith("test.csv, line 22: the answer 'F'")
    assert empty.startswith("train.csv, line 52") and empty.endswith("Likewise line 53.")
    assert lacking.startswith("dev.csv, line 2: there is no column 'second', nor 'third'")


def test_a_file_with_no_header_has_its_columns_named_in_the_definition():
    bare = as_csv(TRAIN).partition(b"\n")[2]
    with pytest.raises(Refusal, match="name its columns: `header:"):
        frozen_from({"quiz.csv": bare})
    named, expected = definition(header=list(TRAIN[0])), frozen_from({"quiz.csv": TRAIN})
    book = as_workbook(Sheet=[row.values() for row in TRAIN])
    for files in ({"quiz.csv": bare}, {"quiz.csv": TRAIN}, {"quiz.xlsx": book}):
        assert frozen_from(files, named).task.snapshots == expected.task.snapshots


def test_a_workbook_s_sheets_are_its_splits_and_other_sheets_are_named():
    book = as_workbook(About=[["Made in May"]], Train=TRAIN, Dev=VALIDATION, Test=TEST, Empty=[])
    frozen = frozen_from({"bank.xlsx": book})
    assert frozen.task == frozen_from(FILES).task
    assert "bank.xlsx: sheet About is not read, as it has none" in frozen.notes[1]
    with pytest.raises(Refusal, match="sheet Extra, row 2: the split 'Extra' is none of"):
        frozen_from({"bank.xlsx": as_workbook(Train=TRAIN, Extra=TEST)})


def test_a_workbook_s_cells_are_read_as_a_spreadsheet_shows_them():
    cells = [48.0, 0.1 + 0.2, True, datetime.date(2026, 1, 2), "007"]
    rows = [["A title"], [], ["question", "right"], *([f"q{n}", c] for n, c in enumerate(cells))]
    files = {"train.csv": TRAIN, "test.xlsx": as_workbook(Sums=rows)}
    frozen = frozen_from(files, definition(**WRITTEN))
    assert [item.answers[0] for item in frozen.test] == ["48", "0.3", "TRUE", "2026-01-02", "007"]
    assert "in sheet Sums, B7 is a date, which is read as 2026-01-02" in frozen.notes[-1]


def test_a_workbook_past_a_limit_is_refused(monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_CELLS", 100)
    with pytest.raises(Refusal, match="spans more than 100 cells"):
        frozen_from({"bank.xlsx": as_workbook(Sheet=TRAIN)})
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(Refusal, match="unpacks to more than"):
        frozen_from({"bank.xlsx": as_workbook(Sheet=TRAIN)})


@pytest.mark.parametrize("streamed", [False, True])
def test_rows_are_found_among_a_wrapper_s_other_lists(monkeypatch, streamed):
    if streamed:
        monkeypatch.setattr(json_rows, "PIECE", 64)
        monkeypatch.setattr(json_rows, "MAX_ROW_CHARACTERS", 300)
    about = {"keywords": ["colours"], "people": [{"team": "Acme"}]}
    wrapped = json.dumps(about | {"train": TRAIN, "dev": VALIDATION, "test": TEST}).encode()
    frozen = frozen_from({"task.json": wrapped})
    assert frozen.task == frozen_from(FILES).task
    assert frozen.notes == (
        "task.json: the list 'people' is not read, as it has none of the task's columns.",
    )
