"""Runs of true flags, and the stances that they make."""

from typing import NamedTuple

import numpy as np

_LEAST_STANCE_S = 0.0399
"""Clear of a whole number of samples, so that rounding decides nothing."""


class Stances(NamedTuple):
    """In order of time. Each lasts from its `first` row to its `last`."""

    leg: np.ndarray
    first: np.ndarray
    last: np.ndarray

    @property
    def middle(self) -> np.ndarray:
        """The surest row of each."""
        return (self.first + self.last) // 2


def runs(flags: np.ndarray) -> np.ndarray:
    """[n, 2]: where each run of True starts and stops, as a slice does."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def throughout(flags: np.ndarray) -> np.ndarray:
    """For each interval between two rows: whether the flag holds at both ends."""
    return flags[1:] & flags[:-1]


def find_stances(standing: np.ndarray, time: np.ndarray) -> Stances:
    """`standing` is [intervals, 4], for the intervals between these times."""
    spans = [runs(foot) for foot in standing.T]
    leg, (first, last) = np.repeat(np.arange(4), [len(one) for one in spans]), np.concatenate(spans).T
    order = np.argsort(first + last, kind="stable")
    order = order[(time[last] - time[first])[order] >= _LEAST_STANCE_S]
    return Stances(leg[order], first[order], last[order])
