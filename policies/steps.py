"""The steps that a controller took in one attempt, and what the raw channels held at each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recorder.errors import MissingChannel
from recorder.session import Channel, Depth, Session
from twin import frames
from twin.attempts import Attempt
from twin.controller import Sensors

_SENT_WITHIN = 0.6
"""Of a period: how long after its row in the log a step's target may leave."""
_USUAL_LATENCY_S = 0.03


@dataclass(frozen=True)
class Steps:
    """One row per step. What the session lacks is NaN, or None where its width is unknown."""

    time: np.ndarray
    state_time: np.ndarray
    command: np.ndarray
    target: np.ndarray
    """As sent to the drives."""
    previous_target: np.ndarray
    action: np.ndarray
    observation: np.ndarray | None
    depth_frame: np.ndarray | None
    exact: bool
    """`state_time` is that of the very state that each step read."""

    def __len__(self) -> int:
        return len(self.time)

    @property
    def period_s(self) -> float:
        return float(np.median(np.diff(self.time))) if len(self) > 1 else np.nan


def logged_steps(session: Session, attempt: Attempt) -> Steps:
    """The rows of the controller's log or, without one, the moments at which the targets changed."""
    if session.has("policy"):
        log = session.channels["policy"].between(attempt.start, attempt.end)
    else:
        targets = session.need("targets", "position").between(attempt.start, attempt.end)
        changed = np.diff(targets["position"], axis=0, prepend=np.nan).any(1)
        log = Channel(targets.time[changed], {})
    if not len(log):
        raise MissingChannel(f"attempt {attempt.index} has no policy steps")
    return _steps(session, log)


def regular_steps(session: Session, start: float, end: float, period_s: float) -> Steps:
    return _steps(session, Channel(np.arange(start, end + 1e-6, period_s), {}))


def _steps(session: Session, log: Channel) -> Steps:
    time, signals = log.time, log.signals
    state_time = signals.get("state_time", time)
    if "state_time" not in log and session.has("joints"):
        joints = session.channels["joints"].time
        state_time = np.minimum(joints[np.maximum(np.searchsorted(joints, time, "right") - 1, 0)], time)
        state_time = np.where(time - state_time < 0.05, state_time, time)
    gaps = np.diff(time, append=np.inf)
    sent = time + _SENT_WITHIN * np.minimum(gaps, np.median(gaps[:-1]) if len(log) > 1 else 0)
    before = np.append(time[0] - (1 - _SENT_WITHIN) * (sent[0] - time[0]) - 1e-6, sent[:-1])

    def latest(channel: str, signal: str, times: np.ndarray, width: int) -> np.ndarray:
        known = session.has(channel, signal)
        return session.channels[channel].latest(signal, times) if known else np.full((len(time), width), np.nan)

    action = signals.get("action")
    return Steps(
        time,
        state_time,
        signals["command"] if "command" in log else latest("operator", "command", state_time, 3),
        latest("targets", "position", sent, 12),
        latest("targets", "position", before, 12),
        action if action is not None and action.shape[1:] == (12,) else np.full((len(time), 12), np.nan),
        signals.get("observation"),
        signals["depth_frame"] if (signals.get("depth_frame", np.array(-1)) >= 0).any() else None,
        "state_time" in log,
    )


def attitude_at(session: Session, time: np.ndarray) -> np.ndarray:
    """world_from_base as the IMU reports it."""
    imu = session.need("imu", "quat_xyzw")
    world_from_imu = frames.matrix(frames.interpolate_quaternions(time, imu.time, imu["quat_xyzw"]))
    return world_from_imu @ frames.matrix_from_rpy_deg(session.robot.imu_rpy_deg).T


def sensors_at(session: Session, time: np.ndarray) -> Sensors:
    """A sample that the recording lost is interpolated. A signal that the session lacks is NaN."""

    def read(channel: str, signal: str, width: int) -> np.ndarray:
        if not session.has(channel, signal):
            return np.full((len(time), width), np.nan)
        return frames.interpolate(time, session.channels[channel].time, session.channels[channel][signal])

    gravity = -attitude_at(session, time)[:, 2] if session.has("imu", "quat_xyzw") else np.full((len(time), 3), np.nan)
    gyro = read("imu", "gyro", 3) @ frames.matrix_from_rpy_deg(session.robot.imu_rpy_deg).T
    return Sensors(gyro, gravity, read("joints", "position", 12), read("joints", "velocity", 12))


@dataclass(frozen=True)
class Intake:
    """Per step: the index of the frame last taken in, and whether this step took it in."""

    index: np.ndarray
    new: np.ndarray
    recorded: np.ndarray
    """The log names that frame, and the recording holds it."""


def logged_intake(depth: Depth, steps: Steps, every: int) -> Intake:
    """Where the log's frame number stands still for longer than `every` steps, the same frame was taken in again."""
    assert steps.depth_frame is not None
    step = np.arange(len(steps))
    changes = np.flatnonzero(np.diff(steps.depth_frame)) + 1
    since = step - np.append(changes[:1] if len(changes) else 0, changes)[np.searchsorted(changes, step, "right")]
    new = (since % every == 0) | (step == 0)
    # A camera that restarts counts from zero again, so a number is matched to the nearest frame that bears it.
    wanted = pd.DataFrame({"time": steps.state_time, "number": steps.depth_frame.astype(np.int64)}).sort_values("time")
    held = pd.DataFrame({"time": depth.time, "number": depth.number.astype(np.int64), "index": range(len(depth))})
    found = pd.merge_asof(wanted, held, on="time", by="number", direction="nearest")["index"].to_numpy(float)
    found = found[np.argsort(wanted.index)]
    recorded = np.isfinite(found)
    ages = (steps.state_time[new & recorded] - depth.time[found[new & recorded].astype(int)]).tolist()
    guess = _newest(depth, steps.state_time - min(ages or [_USUAL_LATENCY_S]))
    return _held(np.where(recorded, found, guess).astype(int), new, recorded)


def regular_intake(depth: Depth, steps: Steps, every: int) -> Intake:
    new = np.arange(len(steps)) % every == 0
    return _held(_newest(depth, steps.state_time - _USUAL_LATENCY_S), new, np.zeros_like(new))


def _newest(depth: Depth, time: np.ndarray) -> np.ndarray:
    return np.maximum(np.searchsorted(depth.time, time, "right") - 1, 0)


def _held(index: np.ndarray, new: np.ndarray, recorded: np.ndarray) -> Intake:
    last = np.flatnonzero(new)[np.cumsum(new) - 1]
    return Intake(index[last], new, recorded[last])
