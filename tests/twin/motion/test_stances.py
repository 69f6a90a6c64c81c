from itertools import groupby

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import arrays

from twin.motion.stances import find_stances


@given(arrays(bool, (30, 4)))
def test_stances_are_the_runs_of_40_ms_or_more(standing):
    expected = set()
    for leg in range(4):
        for stands, run in groupby(range(30), lambda row, leg=leg: standing[row, leg]):
            if stands and len(rows := list(run)) >= 2:
                expected.add((leg, rows[0], rows[-1] + 1))
    stances = find_stances(standing, 1.79e9 + 0.02 * np.arange(31))
    assert set(zip(*stances, strict=True)) == expected
    assert (np.diff(stances.middle) >= 0).all()
