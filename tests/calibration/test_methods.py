"""The values that links were frozen with. A method that would change them needs a new name."""

from dataclasses import astuple

import pytest

from consortium.calibration.data import METHODS, LinkData, PanelScores, Side, fit
from consortium.stats import linking

# Six models' scores on the tasks a, b, c and d. The old version has a to c, and the new b to d.
SCORES = [
    (0.31, 0.52, 0.22, 0.04),
    (0.38, 0.61, 0.24, 0.09),
    (0.47, 0.66, 0.33, 0.11),
    (0.58, 0.74, 0.37, 0.27),
    (0.66, 0.77, 0.52, 0.31),
    (0.79, 0.83, 0.58, 0.55),
]
# Two estimates and the splice, each with its interval; then the errors in both directions.
PINNED = {
    "task-regression-1": [
        *(1.715605374, 1.681118333, 1.750799894),
        *(4.255965540, 3.934546538, 4.603641741),
        *(0.622874628, 0.514927343, 0.753451545),
        *(0.008726774, 0.089798022),
    ]
}


@pytest.mark.parametrize("method", sorted({*METHODS, *PINNED, linking.METHOD}))
def test_a_method_gives_what_it_gave_when_it_was_released(method):
    panel = [
        PanelScores(
            model="a model",
            revision="a commit",
            old=dict(zip("abc", row[:3], strict=True)),
            new=dict(zip("bcd", row[1:], strict=True)),
        )
        for row in SCORES
    ]
    old, new = (Side(reference=scores, floor=0.01) for scores in (panel[0].old, panel[0].new))
    link = fit(LinkData(old=old, new=new, shared=("b", "c"), panel=panel, dropped=()), method)
    assert [
        *astuple(linking.estimate({"b": 0.7, "c": 0.45, "d": 0.2}, [link.backward]))[:3],
        *astuple(linking.estimate({"a": 0.85, "b": 0.86, "c": 0.66}, [link.forward]))[:3],
        *(link.splice.value, link.splice.low, link.splice.high),
        *(link.backward.error, link.forward.error),
    ] == pytest.approx(PINNED[method], abs=1e-6)
