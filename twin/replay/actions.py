"""The `actions` replay: the recorded targets in the twin, in windows that each start from the measured state."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from recorder.errors import MissingChannel
from recorder.session import Session
from twin import frames
from twin.motion.trajectory import Motion
from twin.parameters import Parameters
from twin.replay.commands import Commands, hangs
from twin.robot import Robot
from twin.scene import Scene
from twin.simulators.interface import Backend
from twin.state import State

WINDOW_S = 0.25
"""A walking robot leaves an open-loop replay within a second, whatever the model."""
STEP_S = 0.0025
_GAP_S = 0.015
_SCENE_S = 20.0
"""Windows within this time share one scene and one simulator."""
_MISFIT_M = 0.02
"""A window is left out if the feet that carry load lie farther than this from the scene's ground."""


class Ground(Protocol):
    def scene(self, start: float, end: float) -> Scene: ...


@dataclass(frozen=True)
class Windows:
    """Stretches of equal length in one scene."""

    robot: Robot
    commands: Commands
    time: np.ndarray
    """[window, step], the end of each physics step."""
    dt: float
    start: State
    measured: np.ndarray
    """[window, step, 12], the joint angles without the encoders' offsets."""
    scene: Scene | None
    """None for a robot that hangs."""

    def some(self, index: slice | np.ndarray) -> "Windows":
        return replace(self, time=self.time[index], start=self.start[index], measured=self.measured[index])

    def replay(self, robots: Parameters, backend: Backend) -> np.ndarray:
        """[robot, window, step, 12]: the joint angles of each robot of a batch."""
        count, (windows, steps), dt = len(robots["friction"]), self.time.shape, self.dt
        gains = np.tile(self.commands.rows_at(self.time[:, 0]), count)
        targets = [self.commands.mean_target(self.time - dt - delay, dt) for delay in robots["action_delay_s"][:, 0]]
        scene = Scene.empty() if self.scene is None else self.scene
        with closing(backend(self.robot, scene, count * windows, dt, fixed_base=self.scene is None)) as simulator:
            each = {name: values.repeat(windows, 0) for name, values in robots.items()}
            simulator.configure(each, self.commands.kp[gains], self.commands.kd[gains])
            simulator.reset(self.start[np.tile(np.arange(windows), count)])
            return simulator.record(np.concatenate(targets)).joint_position.reshape(count, windows, steps, 12)


def tile(spans: np.ndarray, duration: float) -> np.ndarray:
    """The starts of the whole windows that fit in these [count, 2] spans."""
    return np.concatenate([start + duration * np.arange((end - start) // duration) for start, end in spans])


def replayable(session: Session, commands: Commands, starts: np.ndarray, duration: float) -> np.ndarray:
    """The windows with steady gains and no gap in the log."""
    time = session.need("joints", "position").time
    gaps = np.concatenate([[0], np.cumsum(np.diff(time) > max(_GAP_S, 2.5 * np.median(np.diff(time))))])
    first, last = np.searchsorted(time, starts, "right") - 1, np.searchsorted(time, starts + duration)
    whole = (first >= 0) & (last < len(time)) & (gaps[first] == gaps[last.clip(max=len(time) - 1)])
    return starts[whole & commands.steady(starts, starts + duration)]


def cut_windows(
    session: Session,
    robot: Robot,
    commands: Commands,
    motion: Motion | None,
    terrain: Ground | None,
    starts: np.ndarray,
) -> list[Windows]:
    """Those of the windows that can be replayed. Without a terrain, the ground is level."""
    starts = replayable(session, commands, starts, WINDOW_S)
    if hangs(session):
        return [hanging_windows(session, robot, commands, starts, WINDOW_S)] if len(starts) else []
    if motion is None:
        raise MissingChannel("the base's motion is not measured, and the session does not say that the robot hangs")
    return _ground_windows(robot, commands, motion, terrain, starts)


def hanging_windows(
    session: Session, robot: Robot, commands: Commands, starts: np.ndarray, duration: float, dt: float = STEP_S
) -> Windows:
    """The base is held still: as the accelerometer has it on average, or else level."""
    joints, time = session.need("joints", "position"), _steps(starts, duration, dt)

    def angles(when: np.ndarray) -> np.ndarray:
        return frames.interpolate(when, joints.time, joints["position"])

    up = np.array([0, 0, 1.0])
    if session.has("imu", "accel"):
        up = frames.matrix_from_rpy_deg(session.robot.imu_rpy_deg) @ np.median(session.channels["imu"]["accel"], 0)
    still, tilt = np.zeros((len(starts), 3)), Rotation.align_vectors([0, 0, 1], up)[0].as_quat()
    speed = (angles(starts + 0.01) - angles(starts - 0.01)) / 0.02
    start = State(still, np.tile(tilt, (len(starts), 1)), still, still, angles(starts), speed)
    return Windows(robot, commands, time, dt, start, angles(time), None)


def _ground_windows(
    robot: Robot, commands: Commands, motion: Motion, terrain: Ground | None, starts: np.ndarray
) -> list[Windows]:
    groups = []
    for stretch in np.unique((starts - starts[:1]) // _SCENE_S):
        begins = starts[(starts - starts[0]) // _SCENE_S == stretch]
        time = _steps(begins, WINDOW_S, STEP_S)
        path, start = motion.at(time), motion.at(begins)
        feet = path.feet(robot)
        if terrain is None:
            scene = Scene.floor(np.abs(feet[..., :2]).max() + 10)
            gaps = feet[..., 2] - robot.foot_radius
        else:
            scene = terrain.scene(begins[0], time[-1, -1]).near(feet, 0.5)
            gaps = feet[..., 2] - robot.foot_radius - scene.ground_below(feet)
        loaded = frames.interpolate(time, motion.time, motion.contact.astype(float)) == 1
        lift, misfit = np.transpose([_seat(gap[load]) for gap, load in zip(gaps, loaded, strict=True)])
        known = np.isfinite(frames.interpolate(time, motion.time, motion.velocity_std)).all((1, 2))
        kept = known & (misfit < _MISFIT_M) & ((np.abs(lift) < _MISFIT_M) | (terrain is None))
        start = replace(start, position=start.position + np.outer(lift, [0, 0, 1]))
        if kept.any():
            groups.append(Windows(robot, commands, time[kept], STEP_S, start[kept], path.joint_position[kept], scene))
    return groups


def _steps(starts: np.ndarray, duration: float, dt: float) -> np.ndarray:
    return starts[:, None] + dt * np.arange(1, round(duration / dt) + 1)


def _seat(gaps: np.ndarray) -> tuple[float, float]:
    """The lift that puts the loaded feet on the ground, and how far they then miss it.

    A millimetre of error in the map would otherwise start the window with a drop or a kick.
    """
    if not len(gaps):
        return 0.0, np.inf
    return -float(np.median(gaps)), float(np.quantile(np.abs(gaps - np.median(gaps)), 0.9))
