"""The part of a log that the fit reads, on an even grid, and the windows that are kept from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse

from recorder.errors import MissingChannel
from recorder.session import Channel, Session
from twin import frames
from twin.replay.actions import WINDOW_S
from twin.replay.commands import Commands
from twin.robot import Robot

MAX_FIT_S = 45.0
"""Past this, model error and not noise limits the fit, and the liveliest pieces are enough."""
SLOWEST_S = 0.0105
"""The longest sample period at which the regressions hold."""
_PIECE_S = 3.0
_FINEST_S = 0.001
_GAIN_SETTLING_S = 0.1
_HOLD_OUT_EVERY = 5
Spans = np.ndarray
"""[count, 2]: start and end, in order."""


@dataclass(frozen=True)
class Average:
    """Gaussian windows over evenly spaced samples. An equation that holds at each sample holds for their means."""

    centres: np.ndarray
    matrix: sparse.csr_array

    @classmethod
    def over(cls, count: int, sigma: float, stride: int) -> "Average":
        """`sigma` and `stride` are in samples."""
        offsets = np.arange(-int(3 * sigma), int(3 * sigma) + 1)
        kernel = np.exp(-0.5 * (offsets / sigma) ** 2)
        centres = np.arange(0, count, stride)
        rows, columns = np.arange(len(centres)).repeat(len(offsets)), (centres[:, None] + offsets).clip(0, count - 1)
        values = np.tile(kernel / kernel.sum(), len(centres))
        return cls(centres, sparse.csr_array((values, (rows, columns.ravel())), shape=(len(centres), count)))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (self.matrix @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    def within(self, mask: np.ndarray) -> np.ndarray:
        return self((~mask).astype(float)) == 0


@dataclass(frozen=True)
class Excerpt:
    """Pieces of the log, joined. `usable` is false at the joins, in gaps and in the held-out windows."""

    time: np.ndarray
    dt: float
    usable: np.ndarray
    position: np.ndarray
    velocity: np.ndarray
    """As the drives report it, if they do."""
    torque: np.ndarray | None
    logged_commands: Commands | None

    @property
    def commands(self) -> Commands:
        if self.logged_commands is None:
            raise MissingChannel("the session has neither joints.torque nor targets with their gains")
        return self.logged_commands

    @cached_property
    def kp(self) -> np.ndarray:
        return self.commands.kp[self.commands.rows_at(self.time)]

    @cached_property
    def kd(self) -> np.ndarray:
        return self.commands.kd[self.commands.rows_at(self.time)]

    def rate(self, values: np.ndarray) -> np.ndarray:
        return np.gradient(values, self.dt, axis=0)

    def average(self, sigma_s: float, stride_s: float) -> Average:
        return Average.over(len(self.time), sigma_s / self.dt, max(1, round(stride_s / self.dt)))

    def target(self, delay_s: float) -> np.ndarray:
        return self.commands.mean_target(self.time - delay_s - self.dt / 2, self.dt)


def take_excerpt(session: Session, commands: Commands | None, pieces: Spans, held_out: Spans) -> Excerpt:
    joints = session.need("joints", "position")
    dt = max(sample_period(joints), _FINEST_S)
    # Each grid starts on a sample, so that a regular log is read as it is and not blurred.
    starts = joints.time[np.searchsorted(joints.time, pieces[:, 0]).clip(max=len(joints) - 1)]
    time = np.concatenate(
        [start + np.arange(0, end - start, dt) for start, end in zip(starts, pieces[:, 1], strict=True)]
    )
    position = frames.interpolate(time, joints.time, joints["position"])
    velocity, torque = (
        frames.interpolate(time, joints.time, joints[name]) if name in joints and joints[name].any() else None
        for name in ("velocity", "torque")
    )
    usable = sampled(joints, time) & ~inside(time, held_out)
    if commands is not None:
        usable &= commands.steady(time - _GAIN_SETTLING_S, time)
    usable &= np.abs(np.diff(time, prepend=-np.inf) - dt) < dt / 100
    return Excerpt(
        time=time,
        dt=dt,
        usable=ndimage.binary_erosion(usable, iterations=2),
        position=position,
        velocity=np.gradient(position, dt, axis=0) if velocity is None else velocity,
        torque=torque,
        logged_commands=commands,
    )


def sample_period(channel: Channel) -> float:
    steps = np.diff(channel.time)
    return float(steps[steps < 1.5 * np.median(steps)].mean())


def sampled(channel: Channel, time: np.ndarray) -> np.ndarray:
    """Whether each time lies between two samples with no gap to speak of."""
    after = np.searchsorted(channel.time, time).clip(1, len(channel) - 1)
    near = channel.time[after] - channel.time[after - 1] < 3.5 * sample_period(channel)
    return near & (time >= channel.time[0]) & (time <= channel.time[-1])


def inside(time: np.ndarray, spans: Spans) -> np.ndarray:
    return np.searchsorted(spans.ravel(), time, "right") % 2 == 1


def pace(joints: Channel, robot: Robot, spans: Spans) -> np.ndarray:
    """[span, 2]: the joints' typical and highest speed in each span, over their limit."""
    paces = np.zeros((len(spans), 2))
    for index, (start, end) in enumerate(spans):
        time = np.arange(start, end, 0.01)
        speed = np.abs(np.diff(frames.interpolate(time, joints.time, joints["position"]), axis=0)) / 0.01
        paces[index] = np.mean(speed / robot.speed_limit), np.max(speed / robot.speed_limit)
    return paces


def liveliest(joints: Channel, robot: Robot, spans: Spans) -> Spans:
    """Brisk walking shows the masses and friction; the fastest moments show the motors' limits."""
    if np.diff(spans).sum() <= MAX_FIT_S:
        return spans
    edges = [np.linspace(start, end, int(np.ceil((end - start) / _PIECE_S)) + 1) for start, end in spans]
    pieces = np.vstack([np.column_stack([edge[:-1], edge[1:]]) for edge in edges])
    typical, highest = np.argsort(np.argsort(-pace(joints, robot, pieces), axis=0), axis=0).T
    best = np.argsort(np.minimum(typical, 2 * highest), kind="stable")
    return pieces[np.sort(best[np.cumsum(np.diff(pieces[best])) <= MAX_FIT_S])]


def hold_out(joints: Channel, robot: Robot, starts: np.ndarray) -> Spans:
    """Every fifth window, but none of the fastest tenth: a motor's limit may show in those alone."""
    spans = starts[:, None] + [0, WINDOW_S]
    highest = pace(joints, robot, spans)[:, 1]
    return spans[(np.arange(len(spans)) % _HOLD_OUT_EVERY == 2) & (highest <= np.quantile(highest, 0.9))]
