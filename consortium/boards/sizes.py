"""Parameter counts as people write them, and the best model for each."""

import re
from collections.abc import Iterable
from decimal import Decimal

from consortium.boards.records import Entry

_SIZE = re.compile(r"(\d{1,15}(?:\.\d{1,15})?(?:e\+?\d{1,2})?) ?([kmbt]?)")
_GROUPED = re.compile(r"\d{1,3}(([,_ ]\d{3})+|(\.\d{3}){2,})")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}
# A smaller bare number is nearly always billions or millions with the unit left out.
_SMALLEST, _LARGEST = 1000, 10**15


def parse_size(text: str) -> int:
    """7B, 1.5b, 124M, 1.24e8 or 124,439,808."""
    plain = " ".join(text.casefold().split())
    if _GROUPED.fullmatch(plain):
        plain = re.sub(r"\D", "", plain)
    if match := _SIZE.fullmatch(re.sub(r",(?=\d{1,2} ?[kmbt]$)", ".", plain)):
        size = int(Decimal(match[1]) * _UNITS[match[2]])
        if _SMALLEST <= size <= _LARGEST:
            return size
    raise ValueError(f"{text!r} is not a number of parameters; write it as 7B, 124M or 124439808")


def between(least: int | None, most: int | None) -> range:
    """A model that is shown as 70.4M is within a budget of 70.4M, though it has a little more."""
    start = least - _rounding(least, below=True) if least else 0
    most = most or _LARGEST
    return range(start, most + max(_rounding(most), 1))


def _rounding(size: int, below: bool = False) -> int:
    """Half of the third digit, for a size that has no more than pages show."""
    if len(str(size).rstrip("0")) > 3:
        return 0
    return 10 ** (len(str(size - below)) - 3) // 2


def frontier(entries: Iterable[Entry]) -> list[Entry]:
    """The best model for every size budget: each beats all that are no larger. Smallest first."""
    sized = (entry for entry in entries if entry.parameters)
    found: list[Entry] = []
    for entry in sorted(sized, key=lambda entry: (entry.parameters, -entry.ratio)):
        if not found or entry.ratio > found[-1].ratio:
            found.append(entry)
    return found
