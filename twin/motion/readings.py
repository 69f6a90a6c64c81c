"""One window of a session, resampled for the smoother."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from recorder.session import Channel, Session
from twin import frames
from twin.dynamics import Rates
from twin.motion import contact
from twin.motion.blows import lost_to_clipping
from twin.motion.inertial import Inertial, Steps, integral
from twin.robot import Robot

KNOT_RATE_HZ = 100
_MARGIN_S = 0.05
_PUSH_MEMORY_S = 0.3
_SENSORS_SILENT_S = 0.25
"""Foot sensors that say nothing for this long are not used in that window."""


@dataclass(frozen=True)
class Readings:
    """Times count from the window's start. Arrays have one row per knot."""

    robot: Robot
    knots: np.ndarray
    inertial: Inertial
    steps: Steps
    joint_position: np.ndarray
    angular_velocity: np.ndarray
    specific_force: np.ndarray
    loaded: np.ndarray | None
    """[knots, 4] by foot sensors or torques; None if the log has neither."""
    resting: np.ndarray
    """Nothing moves, so the feet stand even if the robot lies on its belly."""
    joints_known: np.ndarray

    @property
    def dt(self) -> np.ndarray:
        return np.diff(self.knots)


def around(channel: Channel, time: np.ndarray) -> Channel:
    """The samples that span these times, on a clock that starts with them."""
    first, last = np.searchsorted(channel.time, [time[0] - _MARGIN_S, time[-1] + _MARGIN_S])
    part = channel.rows(slice(max(first - 1, 0), last + 1))
    return Channel(part.time - time[0], {name: np.asarray(rows, float) for name, rows in part.signals.items()})


def slope(time: np.ndarray, known_time: np.ndarray, values: np.ndarray, width: float) -> np.ndarray:
    """The mean rate of change over `width` seconds around each time."""
    ends = np.clip(time + np.array([[-width], [width]]) / 2, known_time[0], known_time[-1])
    before, after = frames.interpolate(ends, known_time, values)
    return (after - before) / np.maximum(ends[1] - ends[0], 1e-9)[:, None]


def averaged(time: np.ndarray, known_time: np.ndarray, values: np.ndarray, width: float) -> np.ndarray:
    """The mean over `width` seconds around each time, or the sample there if samples are that far apart."""
    if width < 1.5 * np.median(np.diff(known_time)):
        return frames.interpolate(time, known_time, values)
    return slope(time, known_time, integral(values, known_time), width)


def joint_velocity(joints: Channel, time: np.ndarray, width: float) -> np.ndarray:
    if "velocity" in joints:
        return averaged(time, joints.time, joints["velocity"], width)
    return slope(time, joints.time, joints["position"], 2 * width)


def in_gap(time: np.ndarray, known_time: np.ndarray, longest_s: float) -> np.ndarray:
    """Whether each time falls between two samples that are farther apart than this, and than the log's habit."""
    after = np.clip(np.searchsorted(known_time, time), 1, len(known_time) - 1)
    before, after = known_time[after - 1], known_time[after]
    usual = np.median(np.diff(known_time))
    return (after - before > max(longest_s, 2.5 * usual)) & (np.minimum(time - before, after - time) > usual / 2)


def read(session: Session, robot: Robot, time: np.ndarray, force_threshold: np.ndarray | None) -> Readings:
    imu, joints = around(session.channels["imu"], time), around(session.channels["joints"], time)
    span = time[-1] - time[0]
    stride = max(1, round((len(time) - 1) / span / KNOT_RATE_HZ))
    knots = np.append(time[:-stride:stride], time[-1]) - time[0]
    width = span / (len(knots) - 1)
    inertial = Inertial(imu, robot.description)
    gyro = averaged(knots, imu.time, inertial.gyro, width)
    position = frames.interpolate(knots, joints.time, joints["position"])
    force = frames.unrotate(inertial.drifting_from_base(knots), averaged(knots, imu.time, inertial.force, width))
    loaded = armature = None
    if "torque" in joints and joints["torque"].any():
        speed = joint_velocity(joints, knots, width)
        rates = Rates(force, gyro, np.gradient(gyro, knots, axis=0), speed, np.gradient(speed, knots, axis=0))
        torque = averaged(knots, joints.time, joints["torque"], width)
        loaded, pushed, armature = contact.load_by_torque(robot, position, rates, torque)
        if not inertial.has_accel:
            # Only the fast part: the slow part is payload, motor strength, or support that is not from the feet.
            pushed -= gaussian_filter1d(pushed, _PUSH_MEMORY_S / width, axis=0)
            inertial.add_push(frames.interpolate(imu.time, knots, pushed))
    if inertial.has_accel:
        inertial.add_lost(lost_to_clipping(robot, imu, joints, armature if inertial.has_gyro else None))
    if force_threshold is not None:
        sensors = around(session.channels["foot_force"], time)
        if np.diff(sensors.time.clip(0, span), prepend=0, append=span).max() < _SENSORS_SILENT_S:
            loaded = frames.interpolate(knots, sensors.time, contact.force_size(sensors["force"])) > force_threshold
    resting, known = contact.at_rest(position, gyro, force, width), ~in_gap(knots, joints.time, width)
    return Readings(robot, knots, inertial, inertial.steps(knots), position, gyro, force, loaded, resting, known)
