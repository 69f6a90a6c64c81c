"""The equations of motion along a log, in a form that is linear in what we want to know.

Each joint of a leg in the air gives one. The feet's forces follow from the joint torques, whether or not a foot is
down, and their balance with the base's motion gives six more.
"""

import copy

import mujoco
import numpy as np
from scipy import ndimage

from analysis.identify.excerpt import Average, Excerpt, sampled
from recorder.session import Session
from twin import frames
from twin.dynamics import Rates, inverse_dynamics
from twin.kinematics import Legs
from twin.motion.trajectory import Motion
from twin.parameters import Z90, Estimate
from twin.robot import Robot

_CREEP_RADS = 0.05
"""Below this speed a joint may be stuck, and its friction anything up to the limit."""
_OFFSET_DOUBT_RAD = 0.003
"""Soft feet and links bend the legs by about this much, however well the encoders' offsets seem known."""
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
        offset = motion.calibration.get("encoder_offset_rad", Estimate.unknown(12, ""))
        self.offset_std = np.hypot(np.nan_to_num((offset.high - offset.value) / Z90, nan=0.01), _OFFSET_DOUBT_RAD)
        speed = ndimage.gaussian_filter1d(speed, 0.0015 / excerpt.dt, axis=0)
        self.direction, self.pace = np.sign(speed), np.abs(speed) / _CREEP_RADS
        self.state = motion.at(self.time)
        up = self.state.world_from_base[:, 2]
        self.soles = self._soles(self.angle)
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

        def effort(rates: Rates, bodies: np.ndarray | tuple = (), **factors: float) -> np.ndarray:
            model = copy.copy(robot.model)
            model.body_sameframe[:] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE.value
            for field, factor in factors.items():
                getattr(model, field)[bodies] *= factor
            return np.hstack(inverse_dynamics(robot, self.angle, rates, model))[..., None]

        def later(name: str) -> Rates:
            values = getattr(rates, name)
            return rates._replace(**{name: values + np.gradient(values, self.step, axis=0)})

        nominal = effort(rates)
        links = np.dstack([effort(rates, bodies, body_mass=2, body_inertia=2) for bodies in leg_bodies(robot)])
        lower = robot.link_ids.T[1:]
        centres = np.dstack([effort(rates, bodies, body_ipos=1.01) for bodies in lower])
        inertias = np.dstack([effort(rates, bodies, body_inertia=2) for bodies in lower])
        # The accelerometer and the gyro each have a filter, and so a lag, of their own.
        shifted = np.dstack([effort(later(name)) for name in ("specific_force", "angular_acceleration")])
        return {
            "scale": nominal,
            "links": links - nominal,
            "link_centres": (centres - nominal) / 0.01,
            "link_inertias": inertias - nominal,
            "imu_shift": shifted - nominal,
        }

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

    def offset_wrench(self, spare_torque: np.ndarray) -> np.ndarray:
        """[n, 6, 12]: how the feet's wrench changes per radian of error in each joint's angle."""
        nudge, columns = 1e-4, np.empty((len(self.time), 6, 4, 3))
        for kind, nudged in enumerate(np.tile(np.eye(3), 4)):
            change = _foot_maps(self._soles(self.angle + nudge * nudged))[1] - self._to_wrench
            columns[..., kind] = (change * spare_torque[:, None]).reshape(-1, 6, 4, 3).sum(-1) / nudge
        return columns.reshape(-1, 6, 12)

    def _soles(self, angle: np.ndarray) -> Legs:
        legs, up = self.robot.kinematics.legs(angle), self.state.world_from_base[:, None, 2]
        return legs._replace(foot=legs.foot - self.robot.foot_radius * up)

    def _weight(self, airborne: np.ndarray) -> np.ndarray:
        average, (low, high) = self.average, self.robot.joint_range.T
        moving = average(self.fine(self.pace > 1))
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
