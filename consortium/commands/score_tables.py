"""What `score` and `calibrate` share: the options for a table of scores, and how they print."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from consortium.stats.ratios import DEFAULT_FLOOR
from consortium.stats.tables import ScoreTable, Unit


def add_table_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, help="a CSV file: a row per model, a column per task")
    parser.add_argument(
        "--reference", required=True, metavar="ROW", help="the model whose ratio is 1"
    )
    parser.add_argument(
        "--unit", choices=get_args(Unit), help="of the scores (default: told from their size)"
    )
    parser.add_argument(
        "--floor",
        type=fraction,
        default=DEFAULT_FLOOR,
        help="lower scores count as this fraction (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def names(text: str) -> list[str]:
    if not (found := [name.strip() for name in text.split(",") if name.strip()]):
        raise argparse.ArgumentTypeError("name at least one task")
    return found


def fraction(text: str) -> float:
    if not 0 < (value := float(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return value


def print_notes(table: ScoreTable) -> None:
    for note in table.notes:
        print(f"{table.name}: {note} It was left out.", file=sys.stderr)


def print_columns(rows: Sequence[dict[str, str]], left: Sequence[str]) -> None:
    """Rows under their keys as headings. Columns are set to the right, but for those named."""
    lines = [{heading: heading for heading in rows[0]}, *rows]
    widths = {heading: max(len(line[heading]) for line in lines) for heading in rows[0]}
    for line in lines:
        cells = (
            f"{cell:{'<' if heading in left else '>'}{widths[heading]}}"
            for heading, cell in line.items()
        )
        print("  ".join(cells).rstrip())
