"""A small task to vary, and rows for it."""

import csv
import io

import openpyxl

from consortium.spec.task import TaskDefinition
from consortium.taskdata import fixtures, task_data
from consortium.taskdata.freezing import freeze
from consortium.taskdata.readers.data_files import open_rows

FIELDS = {
    "name": "capitals",
    "title": "Capitals",
    "description": "Name the capital.",
    "authors": "The tests",
    "licence": "CC0-1.0",
    "kind": "choice",
    "prompt": "Q: {question}\nA:",
    "choices": ["{first}", "{second}", "{third}"],
    "answer": "right",
    "scoring": {"metric": "acc"},
    "schedule": "one_epoch",
}


def definition(**changes):
    return TaskDefinition.model_validate(FIELDS | changes)


def numbered_rows(count, start=0):
    choices = {"first": "red", "second": "green", "third": "blue"}
    return [
        {"question": f"Question {number}?", **choices, "right": "ABC"[number % 3]}
        for number in range(start, start + count)
    ]


def read_rows(content, name, columns):
    with open_rows(io.BytesIO(content), name, columns) as rows:
        yield from rows


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def as_workbook(**sheets):
    """Each sheet is given as rows of cells, or as mappings under a header."""
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        if rows and isinstance(rows[0], dict):
            rows = [rows[0], *(row.values() for row in rows)]
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(list(row))
    book.save(content)
    return content.getvalue()


def frozen_from(files, task=None, **options):
    """Freeze uploaded files, each given as bytes or as rows."""
    contents = {name: c if isinstance(c, bytes) else as_csv(c) for name, c in files.items()}
    protocol = fixtures.load_protocol("founding")
    return freeze(task or definition(), task_data.from_upload(contents), protocol, **options)
