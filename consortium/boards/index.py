"""Entries with their fields as arrays, so that a request need not touch each of thousands."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consortium.boards.records import Entry

SCORE = "score:"


def value_of(entry: Entry, column: str) -> Any:
    return (
        entry.scores[column[len(SCORE) :]] if column.startswith(SCORE) else getattr(entry, column)
    )


class Index:
    """Each array is made when it is first asked for. No filter accepts a missing value."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = np.fromiter(entries, object)
        self._orders: dict[str, NDArray[np.intp]] = {"": np.arange(len(entries))}

    @cached_property
    def names(self) -> NDArray[Any]:
        return np.array([entry.model.casefold() for entry in self.entries], object)

    @cached_property
    def licences(self) -> NDArray[Any]:
        return np.array([(entry.licence or "").casefold() for entry in self.entries], object)

    @cached_property
    def organisations(self) -> NDArray[Any]:
        return np.array([entry.organisation for entry in self.entries], object)

    @cached_property
    def sizes(self) -> NDArray[Any]:
        return np.array([entry.parameters or -1 for entry in self.entries])

    @cached_property
    def days(self) -> NDArray[Any]:
        times = (entry.published_at for entry in self.entries)
        return np.array([time and time.date() for time in times], "datetime64[D]")

    def order(self, sort: str) -> NDArray[np.intp]:
        """Missing values come last either way, and equal ones keep the board's order."""
        if sort not in self._orders:
            column = sort.removeprefix("-")
            found = (value_of(entry, column) for entry in self.entries)
            values = [each.casefold() if isinstance(each, str) else each for each in found]
            present = [place for place, value in enumerate(values) if value is not None]
            missing = [place for place, value in enumerate(values) if value is None]
            present.sort(key=values.__getitem__, reverse=sort != column)
            self._orders[sort] = np.array(present + missing, np.intp)
        return self._orders[sort]
