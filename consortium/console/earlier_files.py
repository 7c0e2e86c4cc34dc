"""A command never replaces what an earlier one wrote: it moves that aside, and says where."""

import sys
from collections.abc import Iterable
from itertools import count
from pathlib import Path


def move_aside(path: Path) -> None:
    """`plan.json` becomes `plan.earlier-1.json`."""
    if path.is_file():
        aside = _first_unused(path.with_stem(f"{path.stem}.earlier-{n}") for n in count(1))
        path.rename(aside)
        print(f"Moved the earlier {path.name} to {aside}", file=sys.stderr)


def move_results_aside(folder: Path, patterns: Iterable[str]) -> None:
    """What matches goes to the same place in `earlier-1/`. Other files stay where they are."""
    if results := [path for pattern in patterns for path in folder.glob(pattern)]:
        aside = _first_unused(folder / f"earlier-{n}" for n in count(1))
        for path in results:
            (moved := aside / path.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
            path.rename(moved)
        print(f"Moved the earlier results to {aside}", file=sys.stderr)


def _first_unused(paths: Iterable[Path]) -> Path:
    return next(path for path in paths if not path.exists())
