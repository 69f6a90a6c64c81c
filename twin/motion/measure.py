"""The measured motion of a whole session."""

from dataclasses import replace

import numpy as np

from recorder.session import Session
from twin.motion import contact
from twin.motion import unknowns as u
from twin.motion.readings import around, read
from twin.motion.sampling import sample
from twin.motion.smoother import smooth
from twin.motion.trajectory import Motion
from twin.parameters import Estimate
from twin.robot import Robot


def measure_motion(session: Session, robot: Robot) -> Motion:
    joints, imu = session.need("joints", "position"), session.need("imu")
    period = max(0.005, float(np.median(np.diff(joints.time))))
    time = np.arange(max(joints.time[0], imu.time[0]), min(joints.time[-1], imu.time[-1]), period)
    readings = read(session, robot, time, contact.force_thresholds(session))
    smoothed = smooth(readings, u.Constants.before_any_data("gyro" in imu, "accel" in imu))
    motion = sample(readings, smoothed, around(joints, time), time - time[0])
    feet = motion.state.feet(robot)[motion.contact][:40]
    motion.state.position[:] -= [*motion.state.position[0, :2], np.median(feet[:, 2]) - robot.foot_radius]
    c = smoothed.constants
    named = {"gyro_bias_rads": u.GYRO_BIAS, "accel_bias_ms2": u.ACCEL_BIAS, "encoder_offset_rad": u.ENCODER_OFFSET}
    return replace(motion, time=time, calibration={k: Estimate.normal(c.mean[v], c.std[v]) for k, v in named.items()})
