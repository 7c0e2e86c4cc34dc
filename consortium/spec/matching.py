"""Our own ways to compare a text with an answer, for where the harness's know only ASCII."""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction

_SIGNS = str.maketrans("−–‒﹣－．٫٬／⁄", "-----..,//")
_NUMBER = re.compile(
    r"""
    (?: (?<![\dA-Za-z)\]%-]) (?P<minus>-) \\?[$€£¥₹]? )?     # in 10-5 and B-52 it is no sign
    (?P<digits>
        (?: \d{1,3} (?:,\d\d){0,8} (?:[,\u00a0\u2009\u202f]\d{3})+ (?!\d) | \d+ ) (?:\.\d+)?
        | (?<![\w.]) \.\d+
    )
    (?P<exponent> [eE][-+]?\d{1,3} (?!\d) )?
    (?: / (?P<divisor>[1-9]\d{0,17}) (?![\d/]|\.\d) )?
    """,
    re.VERBOSE,
)
_MOST_DIGITS = 1000
# A sign, a decimal point and whatever stands between two digits belong to the number.
_MARK = re.compile(r"(?P<of_a_number>(?<![\dA-Za-z])[-.](?=\.?\d)|(?<=\d)\S(?=\d))|[^\w\s]")
_MEANINGFUL = "#%&@"


def last_number(text: str) -> Fraction | None:
    """The value of a text's last number, in any digits and signs: -5, $1,029.00, 1e3, 3/4."""
    found = list(_NUMBER.finditer(text.translate(_SIGNS).replace("{,}", ",")))
    if not found or len((last := found[-1])["digits"]) > _MOST_DIGITS:
        return None
    digits = re.sub(r"[^\d.]", "", last["digits"])
    value = Fraction(Decimal((last["minus"] or "") + digits + (last["exponent"] or "")))
    return value / int(last["divisor"] or 1)


def unicode_form(text: str) -> str:
    """A text in NFKC, without case, extra spaces, invisible characters or punctuation.

    One that is nothing but punctuation keeps it, so that it never matches an empty text.
    """
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    folded = "".join(c for c in folded.translate(_SIGNS) if unicodedata.category(c) != "Cf")
    return " ".join(_MARK.sub(_unless_punctuation, folded).split() or folded.split())


def _unless_punctuation(found: re.Match[str]) -> str:
    kept = found["of_a_number"] or found[0] in _MEANINGFUL
    return found[0] if kept or not unicodedata.category(found[0]).startswith("P") else ""
