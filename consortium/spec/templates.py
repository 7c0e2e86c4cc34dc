"""Text with plain `{column}` placeholders. Nothing in it is evaluated."""

import re
from collections.abc import Callable

_PIECE = re.compile(r"\{\{|\}\}|\{([^{}\n]+)\}|[{}]")


def fill(template: str, lookup: Callable[[str], str]) -> str:
    def replacement(piece: re.Match[str]) -> str:
        if piece[1] is not None:
            return lookup(piece[1].strip())
        if len(piece[0]) == 1:
            raise ValueError(f"a {piece[0]} stands alone; write {piece[0] * 2} for the character")
        return piece[0][0]

    return _PIECE.sub(replacement, template)


def placeholders(template: str) -> list[str]:
    names: list[str] = []

    def note(name: str) -> str:
        names.append(name)
        return ""

    fill(template, note)
    return names
