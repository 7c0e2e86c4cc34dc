"""From values to positions along an axis, with round ticks."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

Value = float | datetime

_MOST_TICKS = 6
_DAY = 86_400
# For an axis longer than so many seconds, the form that tells its three ticks apart.
_DATE_FORMS = {120 * _DAY: "%b %Y", 4 * _DAY: "%d %b", 600: "%d %b %H:%M", 0: "%H:%M:%S"}


def number(value: float) -> str:
    return f"{value:z.2f}"


def percent(value: float) -> str:
    return f"{value:z.1%}"


def count(value: float) -> str:
    """As models' sizes are spoken of: 124M, 7.6B."""
    rounded = float(f"{value:.3g}")
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e4, "k")):
        if abs(rounded) >= size:
            return f"{rounded / (1e3 if suffix == 'k' else size):g}{suffix}"
    return f"{value:g}"


@dataclass(frozen=True)
class Axis:
    """`show` writes a number as text. `include` are values that the axis must reach, such as 0."""

    label: str
    show: Callable[[float], str] = number
    log: bool = False
    include: tuple[float, ...] = ()

    def text(self, value: Value) -> str:
        return f"{value:%Y-%m-%d}" if isinstance(value, datetime) else self.show(value)


@dataclass(frozen=True)
class Tick:
    at: str
    text: str


class Scale:
    """An axis fitted to its values. Positions run from 0 to 100, or back if `downwards`."""

    def __init__(self, axis: Axis, values: Iterable[Value], *, downwards: bool = False) -> None:
        given = [*values, *axis.include]
        numbers = [_as_number(value) for value in given]
        self.axis, self._downwards = axis, downwards
        self._dates = isinstance(given[0], datetime)
        self._log = axis.log and min(numbers) > 0
        self._whole = all(isinstance(value, int) for value in given)

        low, high = self._stretch(min(numbers)), self._stretch(max(numbers))
        margin = (high - low) * 0.04 or (_DAY if self._dates else abs(high) * 0.1 or 1)
        starts_at_zero = low == 0 and not self._log
        self._low, self._high = low if starts_at_zero else low - margin, high + margin

    def position(self, value: Value) -> float:
        share = (self._stretch(_as_number(value)) - self._low) / (self._high - self._low)
        return round(100 * (1 - share if self._downwards else share), 2)

    def at(self, value: Value) -> str:
        return f"{self.position(value):g}%"

    def ticks(self) -> list[Tick]:
        if self._dates:
            return self._date_ticks()
        if self._log:
            values = _log_ticks(math.exp(self._low), math.exp(self._high))
        else:
            values = _even_ticks(self._low, self._high, 1 if self._whole else 0)
        texts = [self.axis.show(value) for value in values]
        if all(text.endswith(".0%") for text in texts):
            texts = [text.replace(".0%", "%") for text in texts]
        elif self.axis.show is number:
            texts = [f"{value:zg}" for value in values]
        return [Tick(self.at(value), text) for value, text in zip(values, texts, strict=True)]

    def _date_ticks(self) -> list[Tick]:
        span = self._high - self._low
        form = next(form for least, form in _DATE_FORMS.items() if span >= least)
        moments = [self._low + span * share for share in (0.12, 0.5, 0.88)]
        return [Tick(self.at(at), datetime.fromtimestamp(at, UTC).strftime(form)) for at in moments]

    def _stretch(self, value: float) -> float:
        return math.log(value) if self._log else value


def _as_number(value: Value) -> float:
    return value.timestamp() if isinstance(value, datetime) else value


def _even_ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    rough = max((high - low) / _MOST_TICKS, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [round(n * step, 12) for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    if high / low < 6:
        return _even_ticks(low, high)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for factors in ((1, 2, 5), (1, 3), (1,)):
        ticks = [f * 10.0**power for power in powers for f in factors]
        ticks = [tick for tick in ticks if low <= tick <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    return ticks[:: math.ceil(len(ticks) / _MOST_TICKS)]
