"""Showing other people's text in a terminal."""


def printable(text: str) -> str:
    """The text on one line, with whatever a terminal would act on spelled as an escape."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
