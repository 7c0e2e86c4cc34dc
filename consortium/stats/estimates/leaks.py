"""Telling whether a model does better on the selected items than a random control allows."""

import numpy as np
from scipy.special import ndtr

from consortium.stats.arrays import Floats
from consortium.stats.estimates.answers import Indices
from consortium.stats.estimates.expectations import Expectations

# The warning casts doubt on a vendor, and a preview checks every task, so it must be rare.
FALSE_ALARMS = 0.002


def looks_leaked(
    expectations: Expectations, items: Indices, control: Indices, correct: Floats
) -> bool:
    """A one-sided score test for a bonus on the selected items, allowing for their difficulty."""
    fit = expectations.given(items, correct)
    selected = (~np.isin(items, control)).astype(np.float64)
    # Answers come whole, hence the correction of a half for continuity.
    excess = (selected @ fit.residuals - 0.5) / np.sqrt(selected @ fit.precision @ selected)
    return bool(ndtr(-excess) < FALSE_ALARMS)
