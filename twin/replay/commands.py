"""What the drives were told, as a function of time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recorder.errors import MissingChannel
from recorder.session import Session
from twin import frames

Gains = tuple[np.ndarray, np.ndarray]
"""The commanded kp and kd."""


@dataclass(frozen=True)
class Commands:
    """One row per change. Each holds until the next."""

    time: np.ndarray
    """When the state that led to the command was read; if the log cannot tell, when the command was sent."""
    target: np.ndarray
    kp: np.ndarray
    kd: np.ndarray
    extra_torque: np.ndarray
    """The feed-forward torque, plus kd times the target speed."""
    lack_inference: bool
    """The times are those of sending, although a policy may have read its state some time before."""

    def rows_at(self, time: np.ndarray) -> np.ndarray:
        return np.maximum(np.searchsorted(self.time, time, "right") - 1, 0)

    def steady(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Whether every joint is under position control, with unchanging gains, throughout each span."""
        first, last = self.rows_at(start), self.rows_at(end)
        changes = np.cumsum(np.diff(np.hstack([self.kp, self.kd]), axis=0, prepend=np.nan).any(1))
        return (start >= self.time[0]) & (changes[first] == changes[last]) & (self.kp[first] > 0).all(-1)

    def mean_target(self, start: np.ndarray, duration: float) -> np.ndarray:
        """The mean over each span of the target that gives the commanded torque by stiffness alone."""
        knots, integral = self._integral
        begin = start - self.time[0]
        ends = frames.interpolate(np.stack([begin, begin + duration]), knots, integral)
        return (ends[1] - ends[0]) / duration

    @cached_property
    def _integral(self) -> tuple[np.ndarray, np.ndarray]:
        held_s = 1e4  # the first and last commands reach this far beyond the log
        knots = np.concatenate([[-held_s], self.time[1:] - self.time[0], [self.time[-1] - self.time[0] + held_s]])
        target = self.target + self.extra_torque / np.where(self.kp > 0, self.kp, np.inf)
        return knots, np.vstack([np.zeros(12), np.cumsum(target * np.diff(knots)[:, None], axis=0)])


def hangs(session: Session) -> bool:
    return session.metadata.get("base") == "fixed"


def commands_of(session: Session, gains: Gains | None = None) -> Commands:
    """From a session on one clock. `gains` serve where the log has none."""
    sent = session.need("targets", "position")
    if gains is None and not session.has("targets", "kp", "kd"):
        raise MissingChannel("the session has no targets.kp and targets.kd, and no policy gives them")
    absent = dict(zip(("kp", "kd"), gains or (), strict=False)) | {"velocity": 0.0, "torque": 0.0}
    target, kp, kd, speed, torque = (
        np.broadcast_to((absent | sent.signals)[name], (len(sent), 12))
        for name in ("position", "kp", "kd", "velocity", "torque")
    )
    parts = target, kp, kd, torque + kd * speed
    changed = np.logical_or.reduce([np.diff(part, axis=0, prepend=np.nan).any(1) for part in parts])
    time = sent.time[changed]
    timed = session.has("policy", "state_time") and len(session.channels["policy"]) > 1
    if timed:
        time = _state_times(time, session.channels["policy"].time, session.channels["policy"]["state_time"])
    rising = np.diff(np.maximum.accumulate(time), prepend=-np.inf) > 0
    target, kp, kd, extra = (part[changed][rising].astype(float) for part in parts)
    scripted = hangs(session) and not session.has("policy")
    return Commands(time[rising], target, kp, kd, extra, not (timed or scripted))


def _state_times(sent: np.ndarray, step_time: np.ndarray, state_time: np.ndarray) -> np.ndarray:
    """A command belongs to the nearest policy step. One from another controller keeps its own time."""
    nearest = np.interp(sent, step_time, np.arange(len(step_time))).round().astype(int)
    own = np.abs(sent - step_time[nearest]) < np.median(np.diff(step_time)) / 2
    return np.where(own & np.isfinite(state_time[nearest]), state_time[nearest], sent)
