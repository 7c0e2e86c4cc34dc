"""What the commands that take a table of scores share: its options, and their words about it."""

import argparse
import sys
from pathlib import Path
from typing import get_args

from consortium.spec.terminal import printable
from consortium.stats.ratios import DEFAULT_FLOOR
from consortium.stats.table_files import open_scores
from consortium.stats.tables import ScoreTable, Unit
from consortium.taskdata.readers.sheets import Sheet

TABLE = "a row per model and a column per task; or the output folder of lm-evaluation-harness"


def add_table_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", type=Path, help=TABLE)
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
    parser.add_argument(
        "--skip-incomplete", action="store_true", help="leave rows that lack a score unranked"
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


def opened(path: Path) -> Sheet:
    sheet = open_scores(path)
    for note in sheet.notes:
        print(printable(f"{sheet.name}: {note}"), file=sys.stderr)
    return sheet


def print_notes(table: ScoreTable) -> None:
    for note in table.notes:
        print(f"{table.name}: {note} It was left out.", file=sys.stderr)
