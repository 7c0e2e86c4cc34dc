"""Opening a table of scores or answers, whatever holds it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import IO

from consortium.stats import harness_output
from consortium.taskdata.readers.data_files import GZIP, JSON_SUFFIXES, format_of, unzipped
from consortium.taskdata.readers.sheets import (
    FileError,
    Row,
    Sheet,
    column_names,
    decode,
    open_file,
    read_file,
    read_sheet,
    whole_sheet,
)
from consortium.taskdata.readers.workbooks import WORKBOOK, open_workbook

_RULE = re.compile(r"(?=.*\|)[ |]*:?-[-:| ]*")
_BAR = re.compile(r"(?<!\\)\|")


def open_scores(path: Path) -> Sheet:
    return harness_output.scores(path) if _is_from_the_harness(path) else _open_table(path)


def open_answers(path: Path) -> Sheet:
    return harness_output.answers(path) if _is_from_the_harness(path) else _open_table(path)


def _is_from_the_harness(path: Path) -> bool:
    return path.is_dir() or format_of(path.name) in JSON_SUFFIXES


def _open_table(path: Path) -> Sheet:
    name = str(path)
    with open_file(path) as file:
        if format_of(name) == WORKBOOK:
            return _first_sheet(file, name)
        content = unzipped(file, name).read() if name.endswith(GZIP) else read_file(path)
    lines = decode(content, name).split("\n")
    if rules := [at for at, line in enumerate(lines) if at and _RULE.fullmatch(line)]:
        return _markdown(lines, rules, name)
    return read_sheet(content, name)


def _first_sheet(file: IO[bytes], name: str) -> Sheet:
    with open_workbook(file, name) as (first, *rest):
        sheet = whole_sheet(name, first.names, first.header.line, list(first))
    return replace(sheet, notes=tuple(f"Sheet {each.title} is not read." for each in rest))


def _markdown(lines: list[str], rules: list[int], name: str) -> Sheet:
    """The table whose header stands over the first rule. Lines are counted from 1."""
    top = rules[0]
    names = column_names(Row(top, tuple(_cells(lines[top - 1]))), name)
    body = []
    for number, line in enumerate(lines[top + 1 :], top + 2):
        if "|" not in line:
            break
        cells = _cells(line)
        if "".join(cells[len(names) :]):
            raise FileError(name, "the row has more cells than the header.", f"line {number}")
        if not _RULE.fullmatch(line):
            body.append((number, (cells + [""] * len(names))[: len(names)]))
    if body and rules[-1] > body[-1][0]:
        raise FileError(name, "a second table starts here. Keep one.", f"line {rules[-1]}")
    return whole_sheet(name, names, top, body)


def _cells(line: str) -> list[str]:
    cells = _BAR.split(line.strip().removeprefix("|"))
    return [cell.strip().replace("\\|", "|") for cell in cells]
