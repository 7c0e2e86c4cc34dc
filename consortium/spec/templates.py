"""Text with plain `{column}` placeholders. Nothing in it is evaluated."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

_PIECE = re.compile(r"\{\{|\}\}|\{([^{}\n]+)\}|[{}]")


@lru_cache(maxsize=1024)
def _parsed(template: str) -> tuple[tuple[tuple[str, str], ...], str]:
    """Each placeholder with the text before it, and the text after the last."""
    pairs, text, end = [], "", 0
    for piece in _PIECE.finditer(template):
        text, end = text + template[end : piece.start()], piece.end()
        if piece[1] is not None:
            pairs.append((text, piece[1].strip()))
            text = ""
        elif len(piece[0]) == 1:
            raise ValueError(f"a {piece[0]} stands alone; write {piece[0] * 2} for the character")
        else:
            text += piece[0][0]
    return tuple(pairs), text + template[end:]


def fill(template: str, lookup: Callable[[str], str]) -> str:
    pairs, last = _parsed(template)
    return "".join([text + lookup(name) for text, name in pairs]) + last


def placeholders(template: str) -> list[str]:
    return [name for _, name in _parsed(template)[0]]


def unfill(template: str, text: str) -> dict[str, str] | None:
    """What was filled in, each as short as can be; or None if the text has another wording."""
    pairs, last = _parsed(template)
    if not (text.startswith(pairs[0][0]) and text.endswith(last)):
        return None
    rest, values = text.removeprefix(pairs[0][0]).removesuffix(last), {}
    for (_, name), (following, _) in pairwise(pairs):
        values[name], _, rest = rest.partition(following) if following else ("", "", rest)
    return values | {pairs[-1][1]: rest}
