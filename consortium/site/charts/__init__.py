"""Charts drawn on the server. Each function gives markup for a template to print as it is.

Positions are percentages and colours are classes, so a chart fits any width with its text at full
size, follows the colour scheme, and needs neither a script nor an inline style.
"""

from consortium.site.charts.axes import Axis, count, number, percent
from consortium.site.charts.heat import heat_map
from consortium.site.charts.planes import Point, Series, lines, scatter
from consortium.site.charts.rows import Row, bars, intervals

__all__ = [
    "Axis",
    "Point",
    "Row",
    "Series",
    "bars",
    "count",
    "heat_map",
    "intervals",
    "lines",
    "number",
    "percent",
    "scatter",
]
