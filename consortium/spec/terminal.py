"""Showing other people's text in a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """The text on one line, with whatever a terminal would act on spelled as an escape."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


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
