import gzip
import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from consortium.spec.items import Item
from consortium.taskdata import fixtures
from consortium.taskdata.readers import data_files, json_rows, parquet_rows, sheets
from consortium.taskdata.readers.sheets import FileError
from consortium.taskdata.rendering import render
from tests.support.task_definitions import as_csv, as_workbook, read_rows

ROWS = [
    {
        "question": 'Which is "cold", then;\nreally?',
        "choices": {"text": ["névé", "it's 1.50", "NA"], "label": ["1", "2", "3"]},
        "answerKey": "1",
    },
    {"question": "007", "choices": {"text": ["a", "b"], "label": ["A", "B"]}, "answerKey": "B"},
]
ITEMS = [
    Item(
        prompt='Question: Which is "cold", then;\nreally?\nAnswer:',
        choices=("névé", "it's 1.50", "NA"),
        label=0,
    ),
    Item(prompt="Question: 007\nAnswer:", choices=("a", "b"), label=1),
]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def parquet(rows):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


def with_choices(spell):
    return [row | {"choices": spell(row["choices"])} for row in ROWS]


def flattened(spell):
    return [
        {"Question": row["question"], "Answer Key": row["answerKey"]}
        | {f"choices.{key}": spell(value) for key, value in row["choices"].items()}
        for row in ROWS
    ]


def as_arrays(choices):
    return "{" + ", ".join(f"{k!r}: array({v!r},\n dtype=object)" for k, v in choices.items()) + "}"


def as_records(choices):
    return [dict(zip(choices, pair, strict=True)) for pair in zip(*choices.values(), strict=True)]


FILES = {
    "plain.jsonl": lines(ROWS).encode(),
    "windows.JSONL": lines(ROWS).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "powershell.jsonl": lines(ROWS).encode("utf-16"),
    "lines.json": lines(ROWS).encode(),
    "array.json": json.dumps(ROWS, indent=2).encode(),
    "wrapped.json": json.dumps({"version": 2, "data": ROWS}).encode(),
    "choices-as-records.jsonl": lines(with_choices(as_records)).encode(),
    "plain.parquet": parquet(ROWS),
    "json-cells.csv": as_csv(with_choices(json.dumps)),
    "pandas.csv": as_csv(with_choices(repr)),
    "datasets.csv": as_csv(with_choices(as_arrays)),
    "numpy.csv": as_csv(flattened(lambda value: "[" + "\n ".join(map(repr, value)) + "]")),
    "workbook.xlsx": as_workbook(Quiz=flattened(json.dumps)),
    "flat.tsv": as_csv(flattened(json.dumps), delimiter="\t"),
    "excel.csv": b"\xef\xbb\xbfMy quiz, v2;;;\r\n;;;\r\n" + as_csv(flattened(repr), delimiter=";"),
}


def items_of(content, name):
    definition = fixtures.load_task("arc_easy")
    return render(definition, list(read_rows(content, name, definition.columns())))


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_items(name):
    assert items_of(FILES[name], name) == ITEMS


def test_numbers_in_json_stay_as_they_were_written():
    (row,) = read_rows(b'{"price": 1.50, "big": 1e3, "sure": true, "gap": NaN}', "t.jsonl", ())
    assert [row.text(name) for name in row.values] == ["1.50", "1e3", "true", ""]


def test_a_cell_is_never_evaluated():
    (row,) = read_rows(b"options,n\n\"[len('a'), 'b']\",1\n", "t.csv", ())
    with pytest.raises(FileError, match="must hold a list"):
        row.texts("options")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", lines(ROWS) + "\n{'a': 1}\n", "t.jsonl, line 4: this is not valid JSON"),
        ("t.jsonl", lines(ROWS)[:-20], "t.jsonl, line 2: this is not valid JSON"),
        ("t.jsonl", lines([ROWS[0], "text"]), "line 2: a row must be an object"),
        ("t.json", json.dumps([ROWS[0], {"q": 1}]), "row 2: there is no column 'choices.text'"),
        ("t.json", "[" * 100_000, "nests too deeply"),
        ("t.jsonl", lines([ROWS[0] | {"question": ["a"]}]), "'question' must hold text"),
        ("t.jsonl", lines([ROWS[0] | {"question": "\ud83d"}]), "line 1: the text holds U.D83D"),
        ("t.parquet", "PAR1 and no more", "not a readable Parquet file"),
        ("t.xlsx", "", "not a readable workbook"),
        ("t.ods", "", "its name must end in one of"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named_with_its_file_and_row(name, content, message):
    with pytest.raises(FileError, match=message):
        items_of(content.encode(), name)


@pytest.mark.parametrize(("length", "copies"), [(60_000, 1), (1000, 60)])
def test_parquet_that_unpacks_past_the_limit_is_refused(monkeypatch, length, copies):
    monkeypatch.setattr(data_files, "MAX_UNPACKED_BYTES", 50_000)
    with pytest.raises(FileError, match="unpacks to more than"):
        items_of(parquet([ROWS[0] | {"question": "x" * length}] * copies), "t.parquet")


@pytest.mark.parametrize("name", FILES)
def test_every_format_may_be_gzipped(name):
    assert items_of(gzip.compress(FILES[name]), f"{name}.gz") == ITEMS


@pytest.mark.parametrize("piece", [4, 5, 7, 64])
@pytest.mark.parametrize("name", [name for name in FILES if "parquet" not in name])
def test_it_does_not_matter_where_a_file_is_cut_into_pieces(monkeypatch, name, piece):
    monkeypatch.setattr(sheets, "PIECE", piece)
    monkeypatch.setattr(json_rows, "PIECE", piece)
    # A wrapper is then too long to be a row, and is read entry by entry.
    monkeypatch.setattr(json_rows, "MAX_ROW_CHARACTERS", 300 if name == "array.json" else 160)
    assert items_of(FILES[name], name) == ITEMS


def test_a_gzip_file_that_is_cut_short_or_unpacks_past_the_limit_is_refused(monkeypatch):
    zipped = gzip.compress(lines(ROWS * 10_000).encode())
    with pytest.raises(FileError, match="not a readable gzip file"):
        items_of(zipped[:-20], "t.jsonl.gz")
    monkeypatch.setattr(sheets, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(FileError, match="unpacked: it is larger than the limit of 1 MiB"):
        items_of(zipped, "t.jsonl.gz")


def test_parquet_columns_that_the_task_does_not_name_are_never_unpacked(monkeypatch):
    monkeypatch.setattr(data_files, "MAX_UNPACKED_BYTES", 50_000)
    large = "x" * 60_000
    rows = [row | {"image": large, "choices": row["choices"] | {"html": large}} for row in ROWS]
    definition = fixtures.load_task("arc_easy")
    columns = definition.columns()
    with data_files.open_rows(
        io.BytesIO(parquet(rows)), "t.parquet", columns, only=columns
    ) as read:
        assert render(definition, list(read)) == ITEMS


def test_one_long_text_on_every_row_is_unpacked_a_few_rows_at_a_time():
    text = pyarrow.DictionaryArray.from_arrays([0] * 200, ["x" * 5_000_000])
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"question": text}), file, store_schema=False)
    before = pyarrow.total_allocated_bytes()
    rows = parquet_rows.Parquet(file, "t.parquet", ["question"]).rows()
    assert len(next(rows)[1]["question"]) == 5_000_000
    assert pyarrow.total_allocated_bytes() - before < 100_000_000
