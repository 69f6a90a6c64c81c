"""Which moments of a session are worth a depth frame, and how they are cut into stretches of bounded size."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from twin.motion.stances import runs
from twin.motion.trajectory import Motion
from twin.state import fallen

_LONGEST_FLIGHT_S, _TUMBLE_S = 1.5, 0.3
_STRUGGLE_S, _STRUGGLE_M, _STRUGGLE_DOUBT = 1.5, 0.45, 2.5
_LEAST_PERIOD_S = 0.095
_SPACING_M, _TURN_M_PER_RAD = 0.05, 0.5
"""A new view is worth taking after this much travel, with turning counted as travel."""
_IDLE_PERIOD_S, _IDLE_VIEWS = 0.5, 5
_MOST_VIEWS, MOST_TRAVEL_M = 240, 20.0
_BEHIND_M, _AHEAD_M, _MOST_MARGIN_VIEWS = 3.5, 2.0, 70


@dataclass(frozen=True)
class Stretch:
    own: slice
    """The key times that it answers for."""
    context: slice
    """Those, and the ones before and after from which its ground was seen."""


def trusted(motion: Motion) -> tuple[Motion, np.ndarray]:
    """The motion, unknown also while the robot is down, carried or struggling; and the restarts, midway through each
    such spell or gap in the log. Its position slips then, so ground seen later does not line up with ground before."""
    time, lost = motion.time, np.isnan(motion.velocity_std.sum(1))
    for rows, least_s in ((fallen(motion.state, -np.inf), 0), (motion.contact.sum(1) == 0, _LONGEST_FLIGHT_S)):
        for first, last in runs(rows) - [0, 1]:
            if time[last] - time[first] >= least_s and not rows.all():
                lost[slice(*np.searchsorted(time, [time[first] - _TUMBLE_S, time[last] + _TUMBLE_S]))] = True
    found = [
        time[(first + last) // 2]
        for first, last in runs(lost) - [0, 1]
        if time[last] - time[first] > _TUMBLE_S and first > 0 and last < len(time) - 1
    ]
    lost |= _struggling(motion)
    return replace(motion, velocity_std=np.where(lost[:, None], np.nan, motion.velocity_std)), np.array(found)


def _struggling(motion: Motion) -> np.ndarray:
    """Scrabbling on the spot, which the legs take for progress: followed far worse than the robot's walk."""
    time, xy, doubt = motion.time, motion.state.position[:, :2], np.nan_to_num(motion.velocity_std).max(1)
    before, total = np.searchsorted(time, time - _STRUGGLE_S), np.cumsum(doubt)
    stalled = np.linalg.norm(xy - xy[before], axis=1) < _STRUGGLE_M
    lately = (total - total[before]) / np.maximum(np.arange(len(time)) - before, 1)
    walking = doubt[~stalled & (doubt > 0)]
    return stalled & (lately > _STRUGGLE_DOUBT * (np.quantile(walking, 0.25) if len(walking) else np.inf))


def key_times(motion: Motion, stamps: np.ndarray, restarts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times that cover the motion, and the depth frame at each: -1 where there is none, or no pose to go with it."""
    after = np.searchsorted(motion.time, stamps)
    known = np.append(np.isfinite(motion.velocity_std).all(1), False)
    frames = np.flatnonzero(known[after] & known[after - 1])
    spare = motion.time[np.unique((motion.time - motion.time[0]) // 0.05, return_index=True)[1]]
    around = np.concatenate([[-np.inf], stamps[frames], [np.inf]])
    place = np.searchsorted(around, spare)
    spare = spare[np.minimum(around[place] - spare, spare - around[place - 1]) > _IDLE_PERIOD_S]
    time, frame = np.concatenate([stamps[frames], spare]), np.concatenate([frames, np.full(len(spare), -1)])
    order = np.argsort(time, kind="stable")
    chosen = order[_thinned(motion, time[order], restarts)]
    return time[chosen], frame[chosen]


def _thinned(motion: Motion, candidates: np.ndarray, restarts: np.ndarray) -> np.ndarray:
    """Indices: often on the move, only a few for each standstill, and at once after a restart."""
    state, spell = motion.at(candidates), np.searchsorted(restarts, candidates)
    chosen, idle = [0], 0
    for n in range(1, len(candidates)):
        last, waited = chosen[-1], candidates[n] - candidates[chosen[-1]]
        if waited < _LEAST_PERIOD_S:
            continue
        turn = 2 * np.arccos(min(1, abs(state.quat_xyzw[n] @ state.quat_xyzw[last])))
        moved = np.linalg.norm(state.position[n] - state.position[last]) + _TURN_M_PER_RAD * turn > _SPACING_M
        if moved or spell[n] > spell[last] or (waited > _IDLE_PERIOD_S and idle < _IDLE_VIEWS):
            chosen.append(n)
            idle = 0 if moved else idle + 1
    return np.array(chosen)


def cut(position: np.ndarray, restarts: np.ndarray) -> list[Stretch]:
    """`position` is the base's at each key time. No stretch looks across a restart, which is an index into those."""
    steps = np.linalg.norm(np.diff(position, axis=0, prepend=position[:1]), axis=1)
    travel, load = np.cumsum(steps), np.cumsum(np.maximum(steps / MOST_TRAVEL_M, 1 / _MOST_VIEWS))
    stretches = []
    for begin, end in pairwise(np.unique([0, *restarts, len(position)])):
        marks = np.linspace(load[begin], load[end - 1], int(load[end - 1] - load[begin]) + 2)[1:-1]
        for first, stop in pairwise(np.unique([begin, *np.searchsorted(load, marks), end])):
            before = max(np.searchsorted(travel, travel[first] - _BEHIND_M), first - _MOST_MARGIN_VIEWS, begin)
            after = min(np.searchsorted(travel, travel[stop - 1] + _AHEAD_M, "right"), stop + _MOST_MARGIN_VIEWS, end)
            stretches.append(Stretch(slice(first, stop), slice(before, after)))
    return stretches
