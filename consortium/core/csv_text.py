"""CSV that people open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain


def write(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(chain([header], rows))
    return text.getvalue()


def inert(value: object) -> object:
    """A spreadsheet would run text that begins as a formula does."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
