import io
import json

import pyarrow
import pyarrow.parquet
import pytest

from consortium.spec import data_files, fixtures
from consortium.spec.data_files import read_rows
from consortium.spec.items import Item
from consortium.spec.rendering import render
from consortium.spec.sheets import FileError
from tests.support.task_definitions import as_csv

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
        ("t.xlsx", "", "its name must end in one of"),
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
