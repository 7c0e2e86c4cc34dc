"""The values of bylaws as people write them. Whatever `show` writes, `read` takes back."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

_QUANTITY = re.compile(r"(-?\d{0,15}\.?\d{1,20}(?:e[+-]?\d{1,2})?) ?([a-z%]*)", re.ASCII)
_THOUSANDS = re.compile(r"(?<=\d)[, _](?=\d{3}(?!\d))")
_DAYS_IN = {
    "day": Fraction(1),
    "hour": Fraction(1, 24),
    "minute": Fraction(1, 24 * 60),
    "second": Fraction(1, 24 * 3600),
}


@dataclass(frozen=True)
class Unit:
    """`parse` gives None for text that it cannot read, and `wanted` then says what it can."""

    show: Callable[[Any], str]
    parse: Callable[[str], Any]
    wanted: str

    def read(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if (parsed := self.parse(" ".join(value.lower().split()))) is None:
            raise ValueError(f"{value[:30]!r} is not {self.wanted}")
        return parsed


def _quantity(factors: dict[str, Fraction]) -> Callable[[str], float | None]:
    def parse(text: str) -> float | None:
        match = _QUANTITY.fullmatch(_THOUSANDS.sub("", text))
        factor = match and ({"": Fraction(1)} | factors).get(match[2].removesuffix("s") or match[2])
        return float(Fraction(match[1]) * factor) if match and factor else None

    return parse


def _show_days(days: float) -> str:
    fitting = (name for name, length in _DAYS_IN.items() if round(days / length, 6) >= 1)
    name = next(fitting, "second") if days else "day"
    amount = f"{float(days / _DAYS_IN[name]):g}"
    return f"{amount} {name}{'' if amount == '1' else 's'}"


def _parse_fraction(text: str) -> str | None:
    text = text.replace(" ", "")
    return text if re.fullmatch(r"[1-9][0-9]?/[1-9][0-9]?", text) else None


DAYS = Unit(
    _show_days,
    _quantity(_DAYS_IN | {"week": Fraction(7)}),
    "a length of time, such as 14 days or 36 hours",
)
SHARE = Unit(
    lambda share: f"{100 * share:g}%", _quantity({"%": Fraction(1, 100)}), "a share, such as 10%"
)
COUNT = Unit(
    "{:,}".format,
    _quantity({"m": Fraction(10**6), "b": Fraction(10**9)}),
    "a whole number, such as 12 or 1,000",
)
NO_LIMIT = "none"
LIMIT = Unit(
    lambda count: NO_LIMIT if count is None else COUNT.show(count),
    COUNT.parse,
    f"a whole number, such as 70B or 36,000,000,000, or {NO_LIMIT}",
)
FRACTION = Unit(str, _parse_fraction, "a fraction, such as 2/3")
SWITCH = Unit(
    lambda on: "yes" if on else "no",
    {"yes": True, "true": True, "no": False, "false": False}.get,
    "yes or no",
)


def read_limit(value: Any) -> Any:
    is_lifted = isinstance(value, str) and value.strip().lower() == NO_LIMIT
    return None if is_lifted else LIMIT.read(value)
