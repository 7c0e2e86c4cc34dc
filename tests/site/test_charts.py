import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from consortium.site import charts
from consortium.site.charts import Axis, Point, Row, Series
from consortium.site.charts.axes import Scale

HOSTILE = '<script>"x"</script>'


def every_chart(text):
    axis, points = Axis(text), [Point(1, 0.5, text, 0.4, 0.6, marked=True), Point(2, 0.7)]
    return [
        charts.lines(text, [Series(text, points), Series(text, points)], axis, axis),
        charts.scatter(text, [Series(text, points)], axis, axis),
        charts.intervals(text, [Row(text, 2, 1, 3, url=text)], axis, baseline=1),
        charts.bars(text, [text], {text: [0.5], "other": [None]}, axis),
        charts.heat_map(text, [text, "other"], [[1, -0.2], [-0.2, None]]),
    ]


def test_every_chart_has_its_table_and_keeps_text_as_text():
    for chart in every_chart(HOSTILE):
        assert "<table" in chart
        assert "&lt;script&gt;" in chart
        assert "<script" not in chart
        assert "style=" not in chart


def test_a_chart_of_nothing_says_so():
    axis = Axis("Ratio")
    empty = (
        charts.lines("Curve", [Series("a", [])], axis, axis),
        charts.intervals("Ratios", [], axis),
        charts.bars("Scores", ["a"], {"direct": [None]}, axis),
    )
    assert all("Not enough data" in chart for chart in empty)


@given(st.lists(st.integers(-(10**9), 10**13), min_size=1), st.integers(0, 6), st.booleans())
def test_values_and_ticks_lie_on_the_axis_in_order(numbers, places, log):
    values = sorted(number / 10**places for number in numbers)
    scale = Scale(Axis("x", log=log), values)
    positions = [scale.position(value) for value in values]
    ticks = [float(tick.at.rstrip("%")) for tick in scale.ticks()]
    assert positions == sorted(positions)
    assert 1 <= len(ticks) <= 7
    assert all(0 <= at <= 100 for at in positions + ticks)


@pytest.mark.parametrize(
    ("axis", "values", "texts"),
    [
        (Axis("Score", charts.percent), [0, 0.81], ["0%", "20%", "40%", "60%", "80%"]),
        (Axis("Step", charts.count), [0, 2], ["0", "1", "2"]),
        (Axis("Size", charts.count, log=True), [7e7, 1.4e10], ["100M", "300M", "1B", "3B", "10B"]),
    ],
)
def test_ticks_are_round(axis, values, texts):
    assert [tick.text for tick in Scale(axis, values).ticks()] == texts


def test_an_axis_can_be_of_dates():
    points = [Point(datetime(year, 1, 1, tzinfo=UTC), year) for year in (2024, 2026)]
    chart = charts.lines("Progress", [Series("Best", points)], Axis("Date"), Axis("Index"))
    assert re.search(r">(Dec 2024|Jan 2025)<", chart)
    assert "2026-01-01" in chart


@given(st.integers(5, 10**8))
def test_no_two_ticks_of_a_date_axis_read_the_same(seconds):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    scale = Scale(Axis("Date"), [start, start + timedelta(seconds=seconds)])
    assert len({tick.text for tick in scale.ticks()}) == 3
