"""A time as pages, mail and commands write it."""

from datetime import datetime


def in_words(time: datetime) -> str:
    return f"{time:%-d %B %Y, %H:%M} UTC"
