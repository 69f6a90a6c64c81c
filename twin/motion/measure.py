"""The measured motion of a whole session."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from recorder.errors import MissingChannel
from recorder.session import Channel, Session
from twin import frames
from twin.motion import calibration, contact
from twin.motion import unknowns as u
from twin.motion.joining import Assembly
from twin.motion.readings import around, joint_velocity, read
from twin.motion.rotations import UP, upright
from twin.motion.sampling import sample
from twin.motion.screening import screened
from twin.motion.smoother import smooth
from twin.motion.timeline import output_times, stretches, windows
from twin.motion.trajectory import Motion
from twin.robot import Robot
from twin.state import State

_HANGING_CLEARANCE_M = 0.3
_FIRST_FOOTHOLDS_S = 0.3


def measure_motion(session: Session, robot: Robot) -> Motion:
    """`session` is on one clock. Raises MissingChannel if it has too little to follow the base."""
    joints = session.need("joints", "position")
    if session.metadata.get("base") == "fixed":
        return _hanging(session, robot, joints)
    imu, notes = screened(session.need("imu"))
    session = replace(session, channels=session.channels | {"imu": imu})
    time = output_times(joints.time)
    unbroken = stretches(time, imu.time, joints.time)
    if not unbroken:
        raise MissingChannel("the session has no unbroken stretch with both joints and imu")

    thresholds, assembly, fits = contact.force_thresholds(session), Assembly(time, joints), []
    belief = prior = u.Constants.before_any_data("gyro" in imu, "accel" in imu)
    for stretch in unbroken:
        for window in windows(time, stretch):
            readings = read(session, robot, time[window], thresholds)
            smoothed = smooth(readings, belief)
            part = sample(readings, smoothed, around(joints, time[window]), time[window])
            assembly.add(window, part, imu, robot)
            belief = smoothed.constants.loosened(prior)
            fits.append((smoothed.constants, smoothed.softness))
    motion = _from_first_footholds(assembly.motion(), robot)
    if _walks_upside_down(motion):
        raise MissingChannel("by its imu the robot walks upside down: check the sign and axes of imu.accel")
    estimates = calibration.of_constants(fits, imu) | calibration.of_noise(session, robot, motion)
    motion = replace(motion, calibration=estimates, notes=notes)
    if not session.has("mocap", "position"):
        return motion
    from twin.motion.mocap import with_mocap  # Its part of SciPy takes longer to import than a run takes to smooth.

    return with_mocap(motion, session.channels["mocap"])


def _walks_upside_down(motion: Motion) -> bool:
    """Legs that kick on a fallen robot carry no load for long, and it was upright for some of the session."""
    upright_share = np.mean(motion.state.world_from_base[:, 2, 2] > 0)
    return bool(upright_share < 0.05 and motion.contact.any(1).mean() > 0.5)


def _from_first_footholds(motion: Motion, robot: Robot) -> Motion:
    state, touching = motion.state, np.flatnonzero(motion.contact.any(1))
    ground = state.position[0, 2] - robot.standing_height(state.joint_position[0])
    if len(touching):
        first = touching[motion.time[touching] <= motion.time[touching[0]] + _FIRST_FOOTHOLDS_S]
        ground = np.median(state[first].feet(robot)[motion.contact[first], 2]) - robot.foot_radius
    return replace(motion, state=replace(state, position=state.position - [*state.position[0, :2], ground]))


def _hanging(session: Session, robot: Robot, joints: Channel) -> Motion:
    """A still base, tilted as the IMU says, with its feet clear of z = 0."""
    time, up = output_times(joints.time), UP
    base_from_imu = frames.matrix_from_rpy_deg(robot.description.imu_rpy_deg)
    if session.has("imu", "quat_xyzw"):
        up = base_from_imu @ frames.matrix(session.channels["imu"]["quat_xyzw"])[:, 2].mean(0)
    elif session.has("imu", "accel"):
        up = base_from_imu @ session.channels["imu"]["accel"].mean(0)
    zeros, never = np.zeros((len(time), 3)), np.zeros((len(time), 4), bool)
    state = State(
        zeros + UP * (np.linalg.norm(robot.kinematics.foot, axis=1).max() + _HANGING_CLEARANCE_M),
        Rotation.from_matrix(upright(up[None] + 1e-9 * UP)).as_quat().repeat(len(time), 0),
        zeros,
        zeros,
        frames.interpolate(time, joints.time, np.asarray(joints["position"], float)),
        joint_velocity(around(joints, time), time - time[0], time[1] - time[0]),
    )
    motion = Motion(time, state, zeros, never, never, {})
    return replace(motion, calibration=calibration.of_noise(session, robot, motion))
