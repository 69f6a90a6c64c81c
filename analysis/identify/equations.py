"""The equations of motion along a log, in a form that is linear in what we want to know.

Each joint of a leg in the air gives one. The feet's forces follow from the joint torques, whether or not a foot is
down, and their balance with the base's motion gives six more.
"""

import copy

import numpy as np
from scipy import ndimage

from analysis.identify.excerpt import Average, Excerpt, sampled
from recorder.session import Session
from twin import frames
from twin.dynamics import Rates, inverse_dynamics
from twin.kinematics import Legs
from twin.motion.trajectory import Motion
from twin.robot import Robot

_CREEP_RADS = 0.1
"""Below this speed a joint may be stuck, and its friction anything up to the limit."""
_FINE_S = 0.004
_SMOOTHING_S = 0.008
_LEAST_UPRIGHT = 0.3
_STOP_RAD = 0.03
"""This near the end of its range, a joint may rest on its stop."""


class Equations:
    """Terms are worked out every few milliseconds, at `time`, and then averaged into the regression's rows."""

    def __init__(self, session: Session, robot: Robot, excerpt: Excerpt, motion: Motion) -> None:
        self.excerpt, self.robot = excerpt, robot
        self.fine = fine = excerpt.average(_FINE_S / 2, _FINE_S)
        self.time, self.step = excerpt.time[fine.centres], excerpt.dt * fine.centres[1]
        smoothing = max(_SMOOTHING_S / self.step, 2)
        self.average = Average.over(len(self.time), smoothing, round(1.5 * smoothing))

        force, spin = _base_motion(session, excerpt, motion)
        # Rates come from the angles: those that a drive reports have passed an unknown filter.
        speed, acceleration = excerpt.rate(excerpt.position), ndimage.convolve1d(excerpt.position, [1, -2, 1], axis=0)
        self.rates = Rates(*map(fine, (force, spin, excerpt.rate(spin), speed, acceleration / excerpt.dt**2)))
        self.angle = fine(excerpt.position) - calibrated(motion, "encoder_offset_rad")
        self.direction = np.tanh(ndimage.gaussian_filter1d(speed, 0.001 / excerpt.dt, axis=0) / _CREEP_RADS)
        self.state = motion.at(self.time)
        up = self.state.world_from_base[:, 2]
        legs = robot.kinematics.legs(self.angle)
        self.soles = legs._replace(foot=legs.foot - robot.foot_radius * up[:, None])
        self.to_force, self._to_wrench = _foot_maps(self.soles)
        self.usable = fine.within(excerpt.usable & sampled(session.channels["imu"], excerpt.time))
        self.usable &= up[:, 2] > _LEAST_UPRIGHT
        self.weight = self._weight(frames.interpolate(self.time, motion.time, motion.contact.astype(float)) == 0)

    def rows(self, joint: np.ndarray, base: np.ndarray | float = 0) -> np.ndarray:
        """[row, 18, size] from a term's torque at the joints, [n, 12, size], and wrench on the base, [n, 6, size]."""
        return np.concatenate([self.average(joint), self.average(self._to_wrench @ joint + base)], 1)

    def efforts(self) -> dict[str, np.ndarray]:
        """[n, 18, size], the base's first: the model's own effort, and how each doubt about it changes that."""
        robot, rates = self.robot, self.rates

        def effort(rates: Rates, doubled: np.ndarray | list[int]) -> np.ndarray:
            model = copy.copy(robot.model)
            model.body_mass[doubled] *= 2
            model.body_inertia[doubled] *= 2
            return np.hstack(inverse_dynamics(robot, self.angle, rates, model))[..., None]

        def later(values: np.ndarray) -> np.ndarray:
            return values + np.gradient(values, self.step, axis=0)

        nominal = effort(rates, [])
        shifted = rates._replace(
            specific_force=later(rates.specific_force), angular_acceleration=later(rates.angular_acceleration)
        )
        links = np.dstack([effort(rates, bodies) for bodies in leg_bodies(robot)])
        return {"scale": nominal, "links": links - nominal, "imu_shift": effort(shifted, []) - nominal}

    def torso_wrench(self) -> np.ndarray:
        """[n, 6, 10]: per unit of added mass, first moment and inertia, about the base's origin."""
        force, spin, spin_rate = (part[..., None] for part in self.rates[:3])
        axes, columns = np.eye(3)[None], np.zeros((len(force), 6, 10))
        columns[:, :3, :1] = force
        columns[:, :3, 1:4] = np.cross(spin_rate, axes, axis=1) + np.cross(spin, np.cross(spin, axes, axis=1), axis=1)
        columns[:, 3:, 1:4] = np.cross(axes, force, axis=1)
        for column, (i, j) in enumerate(zip(*np.triu_indices(3), strict=True), 4):
            unit = np.zeros((3, 3))
            unit[i, j] = unit[j, i] = 1
            columns[:, 3:, column] = (unit @ spin_rate + np.cross(spin, unit @ spin, axis=1))[..., 0]
        return columns

    def _weight(self, airborne: np.ndarray) -> np.ndarray:
        average, (low, high) = self.average, self.robot.joint_range.T
        moving = average(self.fine(np.abs(self.direction) > np.tanh(1)))
        free = average.within((low == high) | ((self.angle > low + _STOP_RAD) & (self.angle < high - _STOP_RAD)))
        joints = average.within(airborne).repeat(3, 1) * free * moving**4
        base = (free.all(1) * moving.mean(1) ** 4)[:, None].repeat(6, 1)
        weight = np.hstack([joints, base])
        return weight * (weight > 0.05) * average.within(self.usable)[:, None]


def leg_bodies(robot: Robot) -> list[np.ndarray]:
    """The bodies of all hips, of all thighs, and of all shanks with their feet."""
    return [np.flatnonzero(np.isin(robot.model.body_weldid, links)) for links in robot.link_ids.T]


def calibrated(motion: Motion, name: str) -> np.ndarray | float:
    return np.nan_to_num(motion.calibration[name].value) if name in motion.calibration else 0.0


def _base_motion(session: Session, excerpt: Excerpt, motion: Motion) -> tuple[np.ndarray, np.ndarray]:
    """Specific force at the base's origin and angular velocity, straight from the IMU, whose impacts are unblurred."""
    imu, base_from_imu = session.need("imu", "gyro", "accel"), frames.matrix_from_rpy_deg(session.robot.imu_rpy_deg)
    spin, force = (
        frames.interpolate(excerpt.time, imu.time, imu[signal]) @ base_from_imu.T - calibrated(motion, bias)
        for signal, bias in (("gyro", "gyro_bias_rads"), ("accel", "accel_bias_ms2"))
    )
    lever = np.array(session.robot.imu_position_m)
    return force - np.cross(excerpt.rate(spin), lever) - np.cross(spin, np.cross(spin, lever)), spin


def _foot_maps(soles: Legs) -> tuple[np.ndarray, np.ndarray]:
    """From spare joint torque to the ground's force on each sole, [n, 4, 3, 3], and to their wrench, [n, 6, 12]."""
    jacobian = soles.jacobian
    to_force = -np.linalg.solve(jacobian @ jacobian.swapaxes(-1, -2) + 1e-7 * np.eye(3), jacobian)
    wrench = np.concatenate([to_force, np.cross(soles.foot[..., None], to_force, axis=-2)], -2)
    return to_force, wrench.transpose(0, 2, 1, 3).reshape(-1, 6, 12)
