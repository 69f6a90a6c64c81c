"""Splits a session into attempts: the stretches under one run of the policy."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from recorder.errors import InputError
from recorder.session import Channel, Session

PAUSE_S = 0.5
"""A controller that is silent for longer has stopped. Anything shorter is a stall."""
_SEEN_BEFORE_S = 0.2


@dataclass(frozen=True)
class Attempt:
    index: int
    start: float
    end: float
    """The times of its first and last step."""
    memory_known: bool
    """The policy started afresh at `start`. False where the recording joins it mid-run."""


def find_attempts(session: Session) -> list[Attempt]:
    """Needs the session on one clock. Without any sign of a policy, each unbroken stretch of data is an attempt."""
    stretches = _from_policy(session) or _from_targets(session) or _from_state(session)
    return [
        Attempt(index, float(start), float(end), bool(known)) for index, (start, end, known) in enumerate(stretches)
    ]


Stretch = tuple[float, float, bool]


def _from_policy(session: Session) -> list[Stretch]:
    if not session.has("policy"):
        return []
    log = session.channels["policy"]
    reset = log["reset"].astype(bool) if "reset" in log else np.zeros(len(log), bool)
    blank = _last_action_is_blank(log)
    fresh = reset if blank is None else reset | (blank & ~np.r_[False, blank[:-1]])
    unmarked = blank is None and not reset.any()
    return [
        (log.time[first], log.time[last], fresh[first] or (unmarked and _was_idle(session, log.time[first])))
        for first, last in _runs(_after_pause(log.time) | fresh)
    ]


def _last_action_is_blank(log: Channel) -> np.ndarray | None:
    """A policy that starts afresh observes zeros for its last action. None if it does not observe that at all."""
    if "observation" not in log or "action" not in log or len(log) < 20:
        return None
    rows = np.unique(np.linspace(1, len(log) - 1, 2000).astype(int))
    observation = log["observation"].reshape(len(log), -1)
    seen, previous = (values - values.mean(0) for values in (observation[rows], log["action"][rows - 1]))
    scale = np.outer(np.linalg.norm(previous, axis=0), np.linalg.norm(seen, axis=0))
    likeness = previous.T @ seen / np.maximum(scale, 1e-30)
    if likeness.max(1).min() < 0.95:
        return None
    return np.count_nonzero(observation[:, likeness.argmax(1)], axis=1) == 0


def _was_idle(session: Session, time: float) -> bool:
    """Whether the recording shows that no policy was running just before."""
    if not session.has("joints") or session.channels["joints"].time[0] > time - _SEEN_BEFORE_S:
        return False
    if session.has("targets", "position"):
        targets = session.channels["targets"]
        before = targets.between(time - _SEEN_BEFORE_S, time - 0.03)
        new_gains = "kp" in before and len(before) and (before["kp"][0] != targets.latest("kp", time + 0.03)).any()
        return bool(new_gains or (before["position"] == before["position"][:1]).all())
    before = session.channels["joints"].between(time - _SEEN_BEFORE_S, time)
    return "position" in before and len(before) > 1 and bool(np.ptp(before["position"], axis=0).max() < 0.02)


def _from_targets(session: Session) -> list[Stretch]:
    """Standing up and damping use other gains than the policy, whose gains are those that move the legs the longest."""
    if not session.has("targets", "position"):
        return []
    targets = session.channels["targets"]
    gains = targets["kp"] if "kp" in targets else np.ones((len(targets), 1))
    by_gains: dict[bytes, list[Stretch]] = {}
    for first, last in _runs(_after_pause(targets.time) | np.r_[True, (gains[1:] != gains[:-1]).any(1)]):
        start, end = targets.time[first], targets.time[last]
        if end - start > PAUSE_S and gains[first].any() and np.ptp(targets["position"][first : last + 1], axis=0).any():
            by_gains.setdefault(gains[first].tobytes(), []).append((start, end, _was_idle(session, start)))
    return max(by_gains.values(), key=lambda own: sum(end - start for start, end, _ in own), default=[])


def _from_state(session: Session) -> list[Stretch]:
    sources = [session.channels.get("joints"), session.channels.get("imu"), *session.channels.values(), session.depth]
    time = next((source.time for source in sources if source), None)
    if time is None:
        raise InputError("The session holds no samples.")
    runs = _runs(_after_pause(time)) or [(0, len(time) - 1)]
    return [(time[first], time[last], False) for first, last in runs]


def _after_pause(time: np.ndarray) -> np.ndarray:
    steps = np.diff(time)
    return np.r_[True, steps > max(PAUSE_S, 5 * np.median(steps))] if len(steps) else np.ones(len(time), bool)


def _runs(begins: np.ndarray) -> list[tuple[int, int]]:
    """The first and last index of each run of more than one sample."""
    edges = np.r_[np.flatnonzero(begins), len(begins)]
    return [(first, stop - 1) for first, stop in pairwise(edges) if stop - first > 1]
